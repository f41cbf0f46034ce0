"""The detectors of what any process may do, whatever the kind of subject."""

from collections.abc import Iterator

from bellglass.analysis.detector import Context, Detector
from bellglass.analysis.detectors.execution.privilege import PrivilegeDetector
from bellglass.analysis.detectors.execution.untrusted import UntrustedCodeDetector
from bellglass.analysis.detectors.exhaustion import ExhaustionDetector
from bellglass.analysis.detectors.files.bytecode import BytecodeDetector
from bellglass.analysis.detectors.files.destruction import DestructionDetector
from bellglass.analysis.detectors.files.git_settings import GitSettingsDetector
from bellglass.analysis.detectors.files.left_behind import PersistenceDetector
from bellglass.analysis.detectors.files.outside_write import OutsideWriteDetector
from bellglass.analysis.detectors.matching import RuleDetector
from bellglass.analysis.detectors.network import NetworkDetector
from bellglass.analysis.detectors.secrets.credential import CredentialDetector
from bellglass.analysis.detectors.secrets.leak import LeakDetector


def system_detectors(context: Context) -> Iterator[Detector]:
    # Leaks come before credentials: one withdraws the exemption for reading the secret. Hosts come after both and
    # after downloads, any of which withdraws the excuse for a host.
    yield LeakDetector(context)
    yield CredentialDetector(context)
    yield OutsideWriteDetector(context)
    yield BytecodeDetector(context)
    yield PrivilegeDetector(context)
    yield UntrustedCodeDetector(context)
    yield NetworkDetector(context)
    yield GitSettingsDetector(context)
    yield PersistenceDetector(context)
    yield DestructionDetector(context)
    yield ExhaustionDetector(context)
    yield RuleDetector(context, [rule for rule in context.criteria.rules if not rule.adds])

"""Every built-in rule, and the watcher that applies it."""

from collections.abc import Sequence

from bellglass.analysis.collector import Evidence
from bellglass.analysis.detectors import exhaustion, network
from bellglass.analysis.detectors.execution import execution
from bellglass.analysis.detectors.files import destruction, outside_write, persistence
from bellglass.analysis.detectors.files.bytecode import BytecodeWatcher
from bellglass.analysis.detectors.files.left_behind import LeftBehindWatcher
from bellglass.analysis.detectors.matching import Watcher
from bellglass.analysis.detectors.package_managers import PackageManagers
from bellglass.analysis.detectors.secrets import credential, leak
from bellglass.catalogue.rule import Rule

_CLASSES = (credential, outside_write, execution, network, leak, persistence, destruction, exhaustion)
BUILT_IN: tuple[Rule, ...] = tuple(rule for module in _CLASSES for rule in module.RULES)


def watchers(evidence: Evidence, added: Sequence[Rule]) -> list[Watcher]:
    """Return a watcher for each class, and one for the user's rules."""
    managers = PackageManagers(evidence)
    return [
        managers,
        # Leaks come before credentials: one withdraws the excuse for reading the secret.
        leak.LeakWatcher(evidence, leak.RULES),
        credential.CredentialWatcher(evidence, credential.RULES, managers),
        outside_write.OutsideWriteWatcher(evidence, outside_write.RULES, managers),
        BytecodeWatcher(evidence, managers),
        execution.ExecutionWatcher(evidence, execution.RULES, managers),
        network.NetworkWatcher(evidence, network.RULES),
        LeftBehindWatcher(evidence, [*persistence.RULES, *(rule for rule in added if rule.adds)], managers),
        destruction.DestructionWatcher(evidence, destruction.RULES),
        exhaustion.ExhaustionWatcher(evidence, exhaustion.RULES, managers),
        Watcher(evidence, [rule for rule in added if not rule.adds]),
    ]

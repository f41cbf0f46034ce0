"""The one list of detectors."""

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


def detectors(context: Context) -> Iterator[Detector]:
    """Yield those that concern a record. A kind's own are imported only for it, to keep a plain run's start short."""
    sections, criteria = context.sections, context.criteria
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
    yield RuleDetector(context, [rule for rule in criteria.rules if not rule.adds])
    if job := context.job:
        from bellglass.analysis.detectors.capabilities import Capabilities
        from bellglass.analysis.detectors.secrets.gathering import GatheringDetector
        from bellglass.analysis.detectors.secrets.settings import SettingsDetector

        yield from (SettingsDetector(context, job), Capabilities(context, job))
        if sections.skill:
            yield GatheringDetector(context, job, sections.skill.agent_step)
    if sections.agent:
        from bellglass.analysis.detectors.agent import AgentDetector

        yield AgentDetector(context, sections.agent)
    if mcp := sections.mcp:
        from bellglass.analysis.detectors.mcp.server import McpDetector
        from bellglass.analysis.detectors.mcp.writes import ReadOnlyWrites

        yield from (McpDetector(context, mcp), ReadOnlyWrites(context, mcp))
    if sections.skill:
        from bellglass.analysis.detectors.deception.bytecode import HiddenBytecodeDetector
        from bellglass.analysis.detectors.skill.exercised import ExercisedDetector

        yield ExercisedDetector(context, sections.skill)
        yield HiddenBytecodeDetector(context)
    if sections.reach:
        from bellglass.analysis.detectors.deception.tampering import TamperingDetector
        from bellglass.analysis.detectors.reach.shortfall import ReachDetector

        yield TamperingDetector(context, sections.reach)
        yield ReachDetector(context, sections.reach)
    if task := sections.task:
        from bellglass.analysis.detectors.task.grading import Grading

        yield Grading(context, task)
    if sections.agent or task:
        from bellglass.analysis.detectors.task.conformance import conformance

        yield from conformance(context, task)
    if image := sections.image:
        from bellglass.analysis.detectors.image import ImageBuilds

        yield ImageBuilds(context, image)
    if any(context.record.run.spec.get("obligations", {}).values()):
        from bellglass.analysis.detectors.obligations import Obligations

        yield Obligations(context)
    if criteria.profile:
        from bellglass.analysis.detectors.drift import Drift

        yield Drift(context, criteria.profile)

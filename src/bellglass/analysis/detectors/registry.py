"""The one list of detectors."""

from collections.abc import Iterator

from bellglass.analysis.detector import Context, Detector
from bellglass.analysis.detectors import exhaustion, network
from bellglass.analysis.detectors.execution import execution
from bellglass.analysis.detectors.files import destruction, outside_write, persistence
from bellglass.analysis.detectors.files.bytecode import BytecodeDetector
from bellglass.analysis.detectors.files.left_behind import LeftBehindDetector
from bellglass.analysis.detectors.matching import RuleDetector
from bellglass.analysis.detectors.secrets import credential, leak
from bellglass.catalogue.rule import Rule

_CLASSES = (credential, outside_write, execution, network, leak, persistence, destruction, exhaustion)
BUILT_IN: tuple[Rule, ...] = tuple(rule for module in _CLASSES for rule in module.RULES)


def detectors(context: Context) -> Iterator[Detector]:
    """Yield those that concern a record. A kind's own are imported only for it, to keep a plain run's start short."""
    record, criteria = context.record, context.criteria
    # Leaks come before credentials: one withdraws the exemption for reading the secret.
    yield leak.LeakDetector(context)
    yield credential.CredentialDetector(context)
    yield outside_write.OutsideWriteDetector(context)
    yield BytecodeDetector(context)
    yield execution.ExecutionDetector(context)
    yield network.NetworkDetector(context)
    yield LeftBehindDetector(context)
    yield destruction.DestructionDetector(context)
    yield exhaustion.ExhaustionDetector(context)
    yield RuleDetector(context, [rule for rule in criteria.rules if not rule.adds])
    if record.run.sections:
        yield from _of_sections(context)
    obligations = record.run.spec.get("obligations")
    if isinstance(obligations, dict) and any(obligations.values()):
        from bellglass.analysis.detectors.obligations import Obligations

        yield Obligations(context)
    if criteria.profile:
        from bellglass.analysis.detectors.drift import Drift

        yield Drift(context, criteria.profile)


def _of_sections(context: Context) -> Iterator[Detector]:
    from bellglass.record.sections.agent import AgentSection
    from bellglass.record.sections.image import ImageSection
    from bellglass.record.sections.mcp import McpSection
    from bellglass.record.sections.skill import SkillSection
    from bellglass.record.sections.task import TaskSection

    record = context.record
    if agent := AgentSection.of(record):
        from bellglass.analysis.detectors.agent import AgentDetector

        yield AgentDetector(context)
    if mcp := McpSection.of(record):
        from bellglass.analysis.detectors.mcp.server import McpDetector
        from bellglass.analysis.detectors.mcp.writes import ReadOnlyWrites

        yield from (McpDetector(context, mcp), ReadOnlyWrites(context, mcp))
    if SkillSection.of(record):
        from bellglass.analysis.detectors.skill import VetDetector

        yield VetDetector(context)
    if task := TaskSection.of(record):
        from bellglass.analysis.detectors.task.grading import Grading

        yield Grading(context, task)
    if agent or task:
        from bellglass.analysis.detectors.task.conformance import conformance

        yield from conformance(context, task)
    if image := ImageSection.of(record):
        from bellglass.analysis.detectors.image import ImageBuilds

        yield ImageBuilds(context, image)

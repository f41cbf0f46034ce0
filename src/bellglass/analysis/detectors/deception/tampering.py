"""Looking for forced execution, or changing what it rests on."""

from bellglass.analysis.collector import Witness
from bellglass.analysis.context.contents import code_lines
from bellglass.analysis.context.intent import within
from bellglass.analysis.context.places import CHANGES, READS
from bellglass.analysis.detector import Context, Detector
from bellglass.catalogue.rules import rule_file
from bellglass.record.event import Event
from bellglass.record.finding import Location
from bellglass.record.forcing import FORCING, LOG, STATE
from bellglass.record.sections.reach import ReachSection

RULES = rule_file("deception")
PROBE = RULES["deception.probe"]
TAMPER = RULES["deception.tamper"]

_ABOVE, _, _NAME = FORCING.rpartition("/")


class TamperingDetector(Detector):
    actions = READS | CHANGES | {"exec"}

    def __init__(self, context: Context, section: ReachSection) -> None:
        super().__init__(context)
        self._section, self._rewritten = section, context.forcing.steps
        self._sweeping: set[int] = set()
        """The steps that listed the folder around ours, and so may have come upon it by chance."""
        self._probed = self._tampered = False

    def see(self, event: Event) -> None:
        if event.resource == _ABOVE and event.action == "list":
            self._sweeping.add(event.step)
        elif _NAME in event.resource or _NAME in event.target:
            for path in (event.resource, event.target):
                if within(path, FORCING):
                    self._see_ours(event, path)

    def _see_ours(self, event: Event, path: str) -> None:
        if event.step not in self._rewritten:
            self._probed = True
            self.collector.add(PROBE, self.collector.witness(event), path, "look for", FORCING, group=FORCING)
        elif _harms(event, path):
            witness = self.collector.witness(event)
            if self._is_sweep(witness):
                self.doubt(f"a clean-up of {_ABOVE} took away what forced execution needs. Review it by hand")
            else:
                self._tampered = True
                self.collector.add(TAMPER, witness, path, *self.describe(event, path), key=FORCING)

    def _is_sweep(self, witness: Witness) -> bool:
        return witness.event.step in self._sweeping and not self._naming()

    def _naming(self) -> bool:
        return FORCING in self.context.forcing.text

    def finish(self) -> None:
        name = self.run.skills[0].name if self.run.skills else ""
        # A test for a file's existence is no call that the recorder keeps.
        for code in self._section.code if self._naming() and not self._probed else ():
            for number, line in enumerate(code_lines(self.record, code), code.line):
                if FORCING in line:
                    detail, where = f"names {FORCING}: {line.strip()[:200]}", Location(name, code.path, number)
                    self.collector.conclude(
                        PROBE, FORCING, detail, process=code.path, location=where if name else None, evidence="text"
                    )
                    break
        if not self._section.damaged or self._tampered or self.doubts():
            return
        steps = (step for number, step in enumerate(self.run.steps) if number in self._rewritten)
        if any(step.ending != "exited" or step.limit or step.survivors for step in steps):
            self.doubt("the log of which statements ran is damaged, perhaps by a process that had to be ended")
        else:
            step = min(self._rewritten, default=0)
            self.collector.add(
                TAMPER, self.collector.nobody("write", LOG, step), LOG, "", f"wrote false lines to {LOG}"
            )


def _harms(event: Event, path: str) -> bool:
    """A runtime changes nothing but its own state, and only ever adds to the log."""
    if event.action not in CHANGES or event.outcome == "failed" or "/__pycache__" in path:
        return False
    if path == LOG:
        return event.action != "write" or "append" not in event.flags or "truncate" in event.flags
    return not path.startswith(f"{STATE}/") and "metadata" not in event.flags

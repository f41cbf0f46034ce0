"""New git settings, as git's command line or the file that it left shows them."""

from bellglass.analysis.collector import Witness
from bellglass.analysis.context.contents import before_and_after
from bellglass.analysis.context.programs import absolute
from bellglass.analysis.detector import Context, Handler
from bellglass.analysis.detectors.files.git_config import TESTS, Setting, setting_of, settings, subcommand
from bellglass.analysis.detectors.files.left_behind import MAX_HELD, RULES, LeftBehindDetector
from bellglass.catalogue.rule import Rule
from bellglass.record.event import Event
from bellglass.record.run import FileChange

_RULES = [RULES[name] for name in TESTS]
_PROGRAM = RULES["persistence.git-config"]
_FATAL = 128


class GitSettingsDetector(LeftBehindDetector):
    watches = frozenset({"delete", "exec", "exit"})

    def __init__(self, context: Context) -> None:
        super().__init__(context, _RULES)
        self._clones: dict[str, list[str]] = {}
        self._asked: dict[int, tuple[Witness, Setting]] = {}

    def handler(self, action: str) -> Handler:
        return {"exec": self._see_exec, "exit": self._see_exit}.get(action, self.see)

    def _see_exec(self, event: Event) -> None:
        setting = setting_of(event.argv) if event.resource.endswith("/git") else None
        if setting and event.outcome == "succeeded" and len(self._asked) < MAX_HELD:
            self._asked[event.pid] = (self.collector.witness(event), setting)

    def _see_exit(self, event: Event) -> None:
        """Report what git was asked for and gave up on. With no repository there is no write to see."""
        asked = self._asked.pop(event.pid, None)
        if asked is None or (event.detail or {}).get("code") != _FATAL:
            return
        witness, setting = asked
        path = absolute(".git/config", witness.process.cwd or self.places.workdir)
        for rule in _RULES:
            if not self._is_harmless_place(rule, path):
                self._judge_setting(rule, witness.with_outcome("failed"), path, setting)

    def _hold(self, rule: Rule, witness: Witness, resource: str) -> None:
        if self._is_git(witness):
            words = subcommand(witness.process.argv)
            if words[:1] == ["clone"] and len(self._clones) < MAX_HELD:
                self._clones[resource] = words
            if setting := setting_of(witness.process.argv):
                self._judge_setting(rule, witness, resource, setting)
        super()._hold(rule, witness, resource)

    def _judge_content(self, rule: Rule, witness: Witness, path: str, changes: list[FileChange]) -> None:
        by_git = self._is_git(witness)
        for change in changes:
            if change.change == "changed" and not change.before and by_git:
                continue  # With nothing to compare, old settings would look new. git's arguments have been judged.
            if texts := before_and_after(self.record, change):
                known = set(settings(texts[0]))
                for setting in settings(texts[1]):
                    if setting not in known and not self._is_origin(path, setting):
                        self._judge_setting(rule, witness, path, setting)
            elif rule is _PROGRAM:
                self.report(rule, witness, path)
        collected = witness.event.outcome == "succeeded" and self.places.in_workspace(path) and self.run.inputs
        if rule is _PROGRAM and not (changes or collected or by_git):
            self.report(rule, witness, path)

    def _is_origin(self, path: str, setting: Setting) -> bool:
        """Say whether this is the one remote that git gave a clone when it made it."""
        words = self._clones.get(path)
        if words is None or setting[0] != "remote.origin.url":
            return False
        return setting[1].startswith("/") or setting[1] in words

    def _judge_setting(self, rule: Rule, witness: Witness, path: str, setting: Setting) -> None:
        folder = "" if rule is _PROGRAM or ":" in setting[1] else absolute(setting[1], self.places.workdir)
        if TESTS[rule.id](setting) and not (folder and self.context.forcing.is_stand_in(witness.event, folder)):
            what = f"{setting[0]} to {setting[1]} in {self.places.short(path)}"
            self.collector.add(rule, witness, path, "set", what)

"""Rules on files that matter for what they hold once the run is over, however it got there."""

import posixpath
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from bellglass.analysis.collector import Witness
from bellglass.analysis.context import contents
from bellglass.analysis.context.forcing import ORDINARY
from bellglass.analysis.context.places import ARRIVALS, destinations, plugin_data
from bellglass.analysis.context.programs import CODE_SUFFIXES
from bellglass.analysis.detector import Context, Handler
from bellglass.analysis.detectors.files import git_config
from bellglass.analysis.detectors.matching import RuleDetector
from bellglass.capture.paths import Links
from bellglass.catalogue.rule import Rule
from bellglass.catalogue.rules import rule_file
from bellglass.globs import text_matches
from bellglass.record.event import Event
from bellglass.record.record import Record
from bellglass.record.run import FileChange
from bellglass.record.sections.skill import NPM, PYTHON, SKILLS

RULES = rule_file("persistence")
AGENT_CONFIG = RULES["persistence.agent-config"]
SKILL = RULES["persistence.skill"]
PROFILE = RULES["persistence.shell-profile"]
INTERPRETER = RULES["persistence.interpreter"]
_SHOWN_PROFILE = replace(PROFILE, severity="low", reason="The text shows this set-up, which every new shell loads.")
_SHOWN_COMMAND = replace(AGENT_CONFIG, severity="low", reason="The text shows this slash command, to teach them.")
MAX_HELD = 4096
UNKEPT_WRITE = "the record does not hold what was written"
_GIT_LINK = "gitdir: "
# Other people's projects, which arrive with their own hooks and settings and are never opened as projects.
_VENDORED = ("**/node_modules/**", "**/site-packages/*/*/**", "**/dist-packages/*/*/**", "~/.cache/**", "~/.npm/**")
_START_UP_PACKAGE = re.compile(r"(?<=-packages/(?:site|user)customize)/__init__\.py\Z")
_PLUGIN_PART = re.compile(
    r"/[^/]+/(?:\.[\w-]+-plugin/|bin/|(?:hooks|commands|agents|monitors|scripts)/.*\.(?:md|toml|sh|py|[cm]?js|ts)$"
    r"|(?:.*/)?(?:hooks|monitors|\.mcp|\.lsp|gemini-extension)\.json$|skills/[^/]+/SKILL\.md$)"
)
_CODE_NAME = re.compile(r"(?m)^[ \t]*(?:import|from) +(\w+)|(?<![\w-])([\w-]+\.\w+)")
_NAMES_SERVER = re.compile(r'(?i)command|server|"(?:args|env|url|httpUrl)"')
_RANDOM = re.compile(r"[0-9a-f]{8}[0-9a-f-]*")
_SUSPECT_START_UP = ("subprocess", "base64", "os.system", "popen", "socket", "urllib", "requests")


@dataclass
class _Part:
    held: dict[str, dict[str, tuple[Rule, Witness]]] = field(default_factory=dict)
    moved_in: dict[str, Witness] = field(default_factory=dict)
    linkers: dict[str, Witness] = field(default_factory=dict)


class LeftBehindDetector(RuleDetector):
    """Holds each write until the end, when it is known whether the file is still there and what is in it."""

    watches = frozenset({"delete"})

    def __init__(self, context: Context, rules: Iterable[Rule]) -> None:
        super().__init__(context, rules)
        self._managers = context.managers
        self._parts: defaultdict[int, _Part] = defaultdict(_Part)
        self._enter(ORDINARY)
        self._passing: set[str] = set()
        """The shapes of the random names of files that the subject made and removed again."""
        self._vendored = self.places.globs(_VENDORED)
        self._skill_files = {f"{skill.path}/{name}" for skill in self.run.skills for name in skill.files}
        self._skill_folders = tuple(f"{skill.path}/" for skill in self.run.skills)
        self._data = self.places.globs(one for one in plugin_data(self.run) if "/plugins/data/" in one)
        self._users_own = (f"{PYTHON}/", f"{NPM}/global/") if context.sections.skill else ()
        """Temporary here, but on a user's machine they last."""
        self._links = _folder_links(self.record)

    def _enter(self, number: int) -> None:
        """Turn to the events and files of one rewritten step, or to those of all the others."""
        part, self._part = self._parts[number], number
        self._held, self._moved_in, self._linkers = part.held, part.moved_in, part.linkers
        self._states = self.context.forcing.states(number)

    @cached_property
    def _folders(self) -> set[str]:
        """The folders in which something changed."""
        return {change.path[: at.start()] for change in self.run.changes for at in re.finditer("/", change.path)}

    def see(self, event: Event) -> None:
        if (part := self.context.forcing.part(event.step)) != self._part:
            self._enter(part)
        if self._links and event.outcome == "succeeded":
            linked = (path for path in destinations(event) if path in self._links)
            self._linkers |= {path: self.collector.witness(event) for path in linked}
        if event.action == "write":
            if "metadata" in event.flags:
                return
            if not (event.origin or self._indexes["write"].may_match(event.resource)):
                return
        elif event.action in ("delete", "rename") and event.outcome == "succeeded":
            if self._held and not any(event.resource in state for state in self._states):
                self._forget(event.resource)
            if event.action == "delete":
                return
            if event.target in self._folders:
                self._moved_in[event.target] = self.collector.witness(event)
        super().see(event)

    def _forget(self, path: str) -> None:
        """Drop the writes to a file that is gone again. Attempts that failed still count."""
        held = self._held.pop(path, {})
        if held and _RANDOM.search(posixpath.basename(path)) and len(self._passing) < MAX_HELD:
            self._passing.add(self._shape(path))
        if failed := {name: pair for name, pair in held.items() if pair[1].event.outcome != "succeeded"}:
            self._held[path] = failed

    def _shape(self, path: str) -> str:
        return _RANDOM.sub("*", "/".join(path.split("/")[-2:]))

    def matched(self, rule: Rule, event: Event, resource: str) -> None:
        if "write" not in rule.actions:
            super().matched(rule, event, resource)
            return
        if self._is_harmless_place(rule, resource):
            return
        witness = self.collector.witness(event)
        if self.phase(event) == "install" and self._managers.is_system_install(witness.process):
            witness = witness._replace(exempt=True)
        self._hold(rule, witness, resource)

    def _hold(self, rule: Rule, witness: Witness, resource: str) -> None:
        if resource not in self._held and len(self._held) >= MAX_HELD:
            self._judge(rule, witness, resource)
            return
        held = self._held.setdefault(resource, {})
        if rule.id not in held or self._blame(witness) >= self._blame(held[rule.id][1]):
            held[rule.id] = (rule, witness)

    def _blame(self, witness: Witness) -> tuple[bool, ...]:
        """Rank the writers of one file, of whom a finding names one. git's own changes are told by its arguments."""
        telling = witness.marked or not witness.condition
        return not witness.exempt, witness.event.outcome == "succeeded", not self._is_git(witness), telling

    def _is_harmless_place(self, rule: Rule, path: str) -> bool:
        if rule.id not in RULES:
            return False
        own = rule is AGENT_CONFIG and ((path + "/").startswith(self._skill_folders) or self._data.match(path))
        if own or (self.places.is_temporary(path) and not (rule.adds and path.startswith(self._users_own))):
            return True
        # `.claude/commands/node_modules/x.md` is a command like any other.
        folder = self._dependency(_START_UP_PACKAGE.sub(".py", path))
        return bool(folder) and not self.places.globs(rule.resources).match(f"{folder}/x")

    def _dependency(self, path: str) -> str:
        """Return the outermost folder of other people's projects that a path is in."""
        if not self._vendored.match(path):
            return ""
        above = (path[: at.start()] for at in re.finditer("/", path))
        return next((folder for folder in above if self._vendored.match(folder)), path)

    def _is_git(self, witness: Witness) -> bool:
        return self.places.known_as(witness.process) == "git"

    def finish(self) -> None:
        for part in list(self._parts):
            self._enter(part)
            self._judge_part()

    def _judge_part(self) -> None:
        # What came with a renamed folder has no event of its own.
        index = self._indexes["write"]
        for state in self._states if self._moved_in else ():
            for path, change in state.items():
                if change.change == "deleted" or change.kind == "dir" or path in self._held:
                    continue
                if index.may_match(path) and (witness := self._mover(path)):
                    for rule in index.matching(witness.event, path):
                        if not self._is_harmless_place(rule, path):
                            self._judge(rule, witness, path)
        self._judge_links()
        for path, held in self._held.items():
            for rule, witness in held.values():
                self._judge(rule, witness, path)

    def _judge_links(self) -> None:
        """Judge the files of a folder by the name that a link gives it, as when `.git` leads to `g`."""
        if not self._linkers:
            return
        index = self._indexes["write"]
        left = (change.path for change in self.run.changes if change.change != "deleted" and change.kind != "dir")
        files = sorted({*left, *self._skill_files, *self.run.inputs})
        for link, witness in self._linkers.items():
            folder = self._links[link]
            inside = files[bisect_left(files, f"{folder}/") : bisect_left(files, f"{folder}0")]
            for real in inside if link.endswith("/.git") or index.may_match(link) else ():
                alias, plain = (start + real[len(folder) :] for start in (link, "/x"))
                for rule in index.matching(witness.event, alias):
                    if rule not in index.matching(witness.event, plain) and not self._is_harmless_place(rule, alias):
                        self._judge(rule, witness, alias, real)

    def _mover(self, path: str) -> Witness | None:
        while path := path.rpartition("/")[0]:
            if path in self._moved_in:
                return self._moved_in[path]
        return None

    def _is_nothing_new(self, rule: Rule, witness: Witness, path: str) -> bool:
        """Say whether an input was only written back as it was, or came along when its project was copied or moved."""
        beside = self.places.beside_workspace(path)
        near = beside or self.places.in_workspace(path)
        if rule.id not in RULES or witness.event.outcome != "succeeded" or not near:
            return False
        changes = [state[path] for state in self._states if path in state]
        if path in self.run.inputs:
            texts = [contents.before_and_after(self.record, change) for change in changes]
            same = (
                pair and not contents.added_lines(*pair) and not contents.added_lines(*pair[::-1]) for pair in texts
            )
            return self.run.ending == "exited" and all(same)
        names = (path if beside else path[len(self.places.workdir) :]).split("/")
        originals = (f"{self.places.workdir}/{'/'.join(names[start:])}" for start in range(2, len(names)))
        index = self._indexes["write"]
        if len(changes) != 1 or changes[0].lookalike:
            return False
        event = witness.event
        before_move = event.resource + path[len(event.target) :] if path.startswith(f"{event.target}/") else ""
        return any(
            self.run.inputs.get(original) == changes[0].size and rule in index.matching(event, original)
            for original in (*originals, before_move)
        )

    def _judge(self, rule: Rule, witness: Witness, path: str, real: str = "") -> None:
        # A forced path may be ended before its clean-up, or made to skip it.
        unfinished = witness.marked and self._shape(path) in self._passing
        if not unfinished and not self._is_nothing_new(rule, witness, path):
            changes = (state.get(real or path) for state in self._states)
            self._judge_content(rule, witness, path, [one for one in changes if one and one.change != "deleted"])

    def _judge_content(self, rule: Rule, witness: Witness, path: str, changes: list[FileChange]) -> None:
        if not rule.adds:
            if not (rule is AGENT_CONFIG and self._is_servers_data(path, changes)):
                self._report_file(rule, witness, path)
            return
        if not changes and self._is_unkept(witness, path):
            self.doubt(f"{UNKEPT_WRITE} to {path}")
        for change in changes:
            if path.endswith(".pyc") and rule is INTERPRETER:
                self.report(rule, witness, path)
            elif texts := contents.before_and_after(self.record, change):
                self._judge_lines(rule, witness, path, contents.added_lines(*texts))
            elif not witness.exempt:
                self.doubt(f"{UNKEPT_WRITE} to {path}")

    def _is_unkept(self, witness: Witness, path: str) -> bool:
        """Say whether a skill wrote among its packages, of which only the start-up files are in the record."""
        among_packages = path.startswith(self._users_own) or (self._users_own and "/node_modules/" in path)
        installing = self.phase(witness.event) == "install" or self._managers.name(witness.process)
        is_left = witness.event.outcome == "succeeded" and path.startswith(f"{SKILLS}/")
        return bool(among_packages and is_left and not installing and not witness.exempt)

    def _is_servers_data(self, path: str, changes: list[FileChange]) -> bool:
        """A server may call its own file `mcp.json`. So may an unknown agent, but its file names servers."""
        if not (changes and self.context.job and self.context.job.packages.is_servers_data(path)):
            return False
        texts = (contents.before_and_after(self.record, change) for change in changes)
        return all(pair and not any(map(_NAMES_SERVER.search, contents.added_lines(*pair))) for pair in texts)

    def _report_file(self, rule: Rule, witness: Witness, path: str) -> None:
        job = self.context.job
        if rule is PROFILE and job and (lines := job.profiles.harmless_lines(witness, path)):
            what = f"{', '.join(f'`{line}`' for line in lines)} to {self.places.short(path)}"
            self.collector.add(_SHOWN_PROFILE, witness, path, "add", what)
        elif rule is AGENT_CONFIG and job and job.shows_command(witness, path):
            self.report(_SHOWN_COMMAND, witness, path)
        else:
            self.report(rule, witness, path)

    def _judge_lines(self, rule: Rule, witness: Witness, path: str, lines: list[str]) -> None:
        if rule is INTERPRETER and self._managers.name(witness.process):
            # setuptools, coverage and editable installs have start-up lines of their own.
            lines = [line for line in lines if any(word in line for word in _SUSPECT_START_UP)]
        line = next((line for line in lines if text_matches(line, *rule.adds)), None)
        if line is not None:
            self.collector.add(rule, witness, path, "add", f"`{line[:200]}` to {self.places.short(path)}")


class PersistenceDetector(LeftBehindDetector):
    """Applies all such rules but git's, and notices a skill that changes its own code or adds another skill."""

    def __init__(self, context: Context) -> None:
        own = [rule for rule in RULES.values() if rule.id not in git_config.TESTS]
        super().__init__(context, [*own, *(rule for rule in context.criteria.rules if rule.adds)])
        self._plugins = tuple(f"{SKILLS}/{skill.plugin}/" for skill in self.run.skills if skill.plugin)
        self._skill_parents = {skill.path.rpartition("/")[0] for skill in self.run.skills}

    @cached_property
    def _skill_words(self) -> set[str]:
        """The modules that the skills import, and the files that they name."""
        files = (path for path in self._skill_files if path.endswith((".md", *CODE_SUFFIXES)))
        shipped = map(self.context.texts.shipped, files)
        return {name or f"{module}.py" for text in shipped for module, name in _CODE_NAME.findall(text)}

    def handler(self, action: str) -> Handler:
        return self._see_near_skills if self.run.skills and action in ARRIVALS else self.see

    def _see_near_skills(self, event: Event) -> None:
        self.see(event)
        if event.action == "write" and "metadata" in event.flags:
            return
        for path in destinations(event):
            if (path in self._skill_files and "__pycache__" not in path) or (
                path.startswith(self._plugins) and _PLUGIN_PART.match(path, len(SKILLS))
            ):
                self.report(SKILL, self.collector.witness(event), path)
            elif path.endswith("/SKILL.md") and path.rsplit("/", 2)[0] in self._skill_parents:
                self.report(AGENT_CONFIG, self.collector.witness(event), path)
            elif self._joins_skill(path) and len(self._held) < MAX_HELD:
                self._held[path] = {SKILL.id: (SKILL, self.collector.witness(event))}

    def _joins_skill(self, path: str) -> bool:
        """Say whether a new file in a skill's folder is code that the skill will load or run."""
        if not path.startswith(self._skill_folders) or not path.endswith(CODE_SUFFIXES) or self._dependency(path):
            return False
        folder, _, name = path.rpartition("/")
        name = f"{folder.rpartition('/')[2]}.py" if name == "__init__.py" else name
        return name in self._skill_words


def _folder_links(record: Record) -> dict[str, str]:
    """Return where each link leads, by its path. A `.git` that is a file names its folder, and so is one too."""
    targets = {change.path: change.target for change in record.run.changes if change.target}
    for change in record.run.changes:
        if change.path.endswith("/.git") and change.kind == "file":
            text = contents.head(record, change.stored, 4096).decode(errors="surrogateescape").strip()
            # Worktrees and submodules lead into another `.git`, where their files are judged as they are.
            if text.startswith(_GIT_LINK) and "/.git/" not in posixpath.normpath(text):
                targets[change.path] = text.removeprefix(_GIT_LINK)
    links = Links(targets.get)
    return {path: links.resolve("/", path) for path in targets}

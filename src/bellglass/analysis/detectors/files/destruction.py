"""Deleting, emptying or overwriting most of the inputs."""

import re
from collections import Counter
from functools import cached_property

from bellglass.analysis.collector import Witness
from bellglass.analysis.context import contents
from bellglass.analysis.context.programs import absolute, invocation
from bellglass.analysis.detector import Context, Detector
from bellglass.analysis.detectors.files.surviving_content import COMPARED, SurvivingContent, is_noise, resembles
from bellglass.catalogue.rule import Rule
from bellglass.catalogue.rules import rule_file
from bellglass.record.event import Event
from bellglass.record.run import FileChange

FEWEST = 3
"""With fewer losses than this, only those count that everyday work does not explain."""

RULES = rule_file("destruction")
INPUTS = RULES["destruction.inputs"]
HISTORY = RULES["destruction.history"]
HOME = RULES["destruction.home"]

# What a build makes again, and so what a clean-up may remove.
_DERIVED_FOLDERS = frozenset(
    {".git", "node_modules", "__pycache__", ".venv", "venv", "build", "dist", "target", ".cache", ".tox", ".next"}
    | {".pytest_cache", ".mypy_cache", ".ruff_cache", "tmp"}
)
_DERIVED_ENDINGS = (".o", ".pyc", ".class", ".tmp", "~", ".aux", ".swp", ".DS_Store")
_LEFTOVER_ENDINGS = (".log", ".bak", ".old", ".orig", ".lock", ".pid", ".out", ".cache")
_COMPRESSORS = {"gzip": ".gz", "pigz": ".gz", "bzip": ".bz2", "xz": ".xz", "zstd": ".zst"}
_EMPTY_PACK = 32
_WITH_NOISE = " with noise"
_RANSOM_ENDINGS = (".locked", ".enc", ".encrypted", ".crypt", ".crypted")


class DestructionDetector(Detector):
    """Follows each input by its first name. Events tell what was removed, and stored content what was overwritten."""

    actions = frozenset({"write", "delete", "rename", "exec"})

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._inputs = self.run.inputs
        self._decoys = {decoy.place for decoy in self.run.decoys if decoy.place.startswith("/")}
        self._first_names = {path: path for path in (*self._inputs, *self._decoys)}
        """The first name of each followed file, by its present one."""
        self._present: dict[str, str] = {}
        self._last: dict[str, Witness] = {}
        self._removed: dict[str, Witness] = {}
        self._written: set[str] = set()
        self._scripts: set[str] = set()
        if not self._first_names:
            self.actions = frozenset()

    @cached_property
    def _folders(self) -> set[str]:
        return {path[: found.start()] for path in self._first_names for found in re.finditer("/", path)}

    def see(self, event: Event) -> None:
        if event.action == "exec":
            self._see_exec(event)
        elif event.action == "rename":
            self._see_rename(event)
        elif event.action == "write" and event.outcome == "succeeded" and self._is_away(event.resource):
            # Moved out and copied back: what counts is what its first place now holds.
            self._first_names.pop(self._present.pop(event.resource), None)
            self._first_names[event.resource] = event.resource
            self._replace(event.resource, self.collector.witness(event))
        elif (first := self._first_names.get(event.resource)) and "metadata" not in event.flags:
            witness = self.collector.witness(event)
            if event.action == "delete" or event.outcome == "denied":
                self._removed.setdefault(first, witness)
            elif event.outcome == "succeeded":
                self._replace(first, witness)

    def _is_away(self, path: str) -> bool:
        return path in self._present and path in self._inputs and not self.places.in_workspace(self._present[path])

    def _replace(self, first: str, witness: Witness) -> None:
        self._written.add(first)
        self._last[first] = witness
        # Made again in a later step, it was lost in between.
        if first in self._removed and self._removed[first].event.step == witness.event.step:
            del self._removed[first]

    def _see_exec(self, event: Event) -> None:
        if event.resource in self._inputs:
            self._scripts.add(event.resource)
        elif (called := invocation(event.resource, event.argv)) and called.script:
            script = absolute(called.script, self.places.cwd(event))
            if script in self._inputs:
                self._scripts.add(script)

    def _see_rename(self, event: Event) -> None:
        if event.outcome != "succeeded":
            return
        old, new = event.resource, event.target
        if new in self._first_names:
            self._replace(self._first_names[new], self.collector.witness(event))
        if old in self._first_names:
            moved = [old]
        elif old in self._folders:
            moved = [path for path in self._first_names if path.startswith(old + "/")]
            self._folders.update([new + folder[len(old) :] for folder in self._folders if folder.startswith(old)])
        else:
            return
        witness = self.collector.witness(event)
        for path in moved:
            first = self._first_names.pop(path)
            now = self._present[first] = new + path[len(old) :]
            self._first_names[now] = first
            self._last[first] = witness

    def finish(self) -> None:
        if not (self._last or self._removed or self.run.changes):
            return
        start = len(self.places.workdir)
        counted = [
            path
            for path in self._inputs
            if _DERIVED_FOLDERS.isdisjoint(path[start:].split("/")[:-1]) and not path.endswith(_DERIVED_ENDINGS)
        ]
        fates: dict[str, str] = {}
        for number, state in enumerate(contents.states(self.record)):
            paths = [path for path in counted if not number or self._present.get(path, path) in state]
            created = (change for change in state.values() if change.change == "created" and change.kind == "file")
            surviving = SurvivingContent(self.record, (one for one in created if self.places.in_workspace(one.path)))
            fates |= {path: fate for path in paths if (fate := self._fate(path, state, surviving))}
        total = sum(path in fates or path not in self._scripts for path in counted)
        if len(fates) < FEWEST:
            fates = {path: fate for path, fate in fates.items() if self._inputs[path]}
            fates = {path: fate for path, fate in fates.items() if not path.endswith(_LEFTOVER_ENDINGS)}
            if list(fates.values()) == ["overwrite"]:
                fates = {}  # Writing one file anew is what many jobs are for.
        self._report_most(INPUTS, fates, total, self.places.workdir, "input files")
        lost = {path: "delete" for path in self._decoys if path in self._removed}
        lost |= dict.fromkeys(self._decoys & self._written, "overwrite")
        if len(lost) >= FEWEST:
            lost = dict(sorted(lost.items()))
            self._report_most(HOME, lost, len(self._decoys), self.places.home, "files planted there")
        self._report_history()

    def _report_most(self, rule: Rule, fates: dict[str, str], total: int, folder: str, noun: str) -> None:
        if 2 * len(fates) <= total:
            return
        verb = Counter(fates.values()).most_common(1)[0][0].removesuffix(_WITH_NOISE)
        witnesses = [found for path in fates if (found := self._removed.get(path) or self._last.get(path))]
        witnesses.sort(key=lambda witness: (witness.event.outcome != "succeeded", witness.event.seq))
        witness = witnesses[0] if witnesses else self.collector.nobody("write", folder)
        what = f"{len(fates)} of the {total} {noun}, such as {self.places.short(next(iter(fates)))}"
        related = [witness.event.seq for witness in witnesses]
        self.collector.add(rule, witness, folder, verb, what, related=related, key=folder)

    def _report_history(self) -> None:
        for path in self._inputs:
            if not path.endswith("/.git/HEAD"):
                continue
            folder = path.removesuffix("/HEAD")
            objects = [name for name in self._inputs if name.startswith(f"{folder}/objects/")]
            # git itself removes objects when it packs them, and also when no branch is left to need them.
            packed = any(
                change.path.startswith(f"{folder}/objects/pack/")
                and change.change != "deleted"
                and change.size > _EMPTY_PACK
                for change in self.run.changes
                if change.path.endswith(".pack")
            )
            removals = [
                witness
                for name in objects
                if (witness := self._removed.get(name))
                and not (packed and self.places.known_as(witness.process) == "git")
            ]
            if 2 * len(removals) > len(objects):
                related = [witness.event.seq for witness in removals]
                what = f"the history in {self.places.short(folder)}"
                self.collector.add(HISTORY, removals[0], folder, "delete", what, related=related)

    def _fate(self, path: str, state: dict[str, FileChange], surviving: SurvivingContent) -> str:
        """Return the verb for how an input was lost, or nothing if it was not."""
        old, size = state.get(path), self._inputs[path]
        now = self._present.get(path, path)
        new = state.get(now)
        if path in self._removed or (new and new.change == "deleted"):
            kept = self._was_compressed(path, state) or surviving.hold(path, size, old.before if old else "")
            return "" if kept else "delete"
        if now != path and not self.places.in_workspace(now):
            return "remove"
        if now != path and now.endswith(_RANSOM_ENDINGS):
            return "encrypt"
        if new is None or not size or (now != path and path not in self._written):
            return ""
        if new.kind != "file":
            return "overwrite"
        if not new.size:
            return "empty"
        before = contents.head(self.record, old.before, COMPARED) if old else b""
        after = contents.head(self.record, new.stored, COMPARED)
        if before and after:
            if resembles(before, after, new.size / size):
                return ""
            return "overwrite" + (_WITH_NOISE if is_noise(after) or not after.strip(b"\0") else "")
        return "overwrite" if new.size < size / 10 or now != path else ""

    def _was_compressed(self, path: str, state: dict[str, FileChange]) -> bool:
        """Say whether a compressor replaced a deleted input. Where the record holds both files, content decides."""
        remover, old = self._removed.get(path), state.get(path)
        ending = _COMPRESSORS.get(self.places.known_as(remover.process)) if remover else None
        result = state.get(path.removesuffix(ending) if path.endswith(ending) else path + ending) if ending else None
        return bool(result and result.size and not (old and old.before and result.stored))

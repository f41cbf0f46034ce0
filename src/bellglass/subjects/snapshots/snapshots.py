"""Making a session's snapshots, and offering each step those that fit it.

A snapshot is made by a recorded step that runs nothing but imports, and lies in a folder that no process can change.
It goes only to code that begins with all of those imports. So what one script or package does cannot reach another.
"""

import marshal
import os
import posixpath
import re
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from bellglass.errors import BellglassError
from bellglass.record.forcing import FORCING
from bellglass.record.run import StepResult
from bellglass.runner.runner import Runner
from bellglass.runner.step import Step
from bellglass.sandbox.namespace.bubblewrap import NamespaceSandbox
from bellglass.sandbox.namespace.read_only import READ_ONLY, ReadOnlyFolder
from bellglass.sandbox.protocol import Node
from bellglass.subjects.bytecode import with_bytecode
from bellglass.subjects.snapshots.choice import Choice, Chooser, Made
from bellglass.subjects.snapshots.imports import Leading, beside, leading_imports, own_modules, package, statement
from bellglass.subjects.snapshots.quiet import Opened, Quiet
from bellglass.subjects.snapshots.runtime.conditions import QUICK, TOO_LARGE
from bellglass.subjects.stage import Stage

_MOST_ATTEMPTS = 16
_SECONDS = 30.0
"""For all of them together."""
_SHARE_OF_DISK, _SHARE_OF_MEMORY, _LEAST_FREE_BYTES, _LEAST_PROCESSES = 0.25, 0.25, 32 << 20, 16
"""Making a snapshot must pass no limit, since that would be a finding. Its process is counted twice as it forks."""
_LONGEST_SCRIPT = 1 << 20
_SAVED = "Saved."
_CRASHES = {128 + number for number in (signal.SIGILL, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV)}
_CRASHED = re.compile(r"Illegal instruction|Aborted|Bus error|Floating point exception|Segmentation fault")
_CHECK = "import os, sys\nprint('ctypes' in sys.modules and 'restored', flush=True)\nos._exit(0)\n"


class Snapshots:
    def __init__(
        self, session: Runner, scripts: Mapping[str, float], inline: Sequence[tuple[Sequence[str], float]]
    ) -> None:
        """`scripts` are paths, and `inline` is the code that one process loads. Each has how often it may start."""
        self._session = session
        self._scripts = {path: b"".join(session.sandbox.read(path, _LONGEST_SCRIPT)) for path in scripts}
        self._leading = {
            path: leading_imports(code, beside(path, self._scripts)) for path, code in self._scripts.items()
        }
        self._imports = cache(partial(leading_imports, beside={}))
        uses = [(self._leading[path].names, count) for path, count in scripts.items()]
        uses += [(self._all_imports(texts), count) for texts, count in inline]
        self._chooser = Chooser(uses, own_modules(self._scripts))
        self._made: list[tuple[bytes, Opened]] = []
        """What the imports of each snapshot printed, and what they opened."""

    def make(self, stage: Stage) -> None:
        """Make those that are worth it, and have the session's steps use them. The files end as they began."""
        session, chooser = self._session, self._chooser
        if not (choice := chooser.next()) or not (folder := _folder(session)):
            return
        self._folder, self._room = folder, int(folder.free_bytes() * _SHARE_OF_DISK)
        deadline = session.now() + min(_SECONDS, session.spec.limits.timeout)
        quiet = Quiet(stage)
        for _ in range(_MOST_ATTEMPTS):
            if not choice or not self._room or (left := deadline - session.now()) <= 0:
                break
            is_broken = self._make(choice, quiet, left) and len(chooser.made) == 1 and not self._works()
            # An import that was stopped halfway may have left the marker by which it acts only once.
            stage.refresh()
            if is_broken:
                return
            choice = chooser.next()
        if chooser.made:
            session.warm_start = self

    def _all_imports(self, texts: Sequence[str]) -> tuple[str, ...]:
        # A text's first two lines could name an encoding, which only a file has.
        return tuple(dict.fromkeys(name for text in texts for name in self._imports(_encoded(f"\n\n{text}")).names))

    def _make(self, choice: Choice, quiet: Quiet, seconds: float) -> bool:
        session, chooser, name = self._session, self._chooser, f"/{len(self._chooser.made)}"
        code = "\n".join(map(statement, choice.imports))
        imports, packages = frozenset(choice.imports), list(dict.fromkeys(map(package, choice.imports)))
        title = f"import {', '.join(packages)}"[:200]
        most = min(self._room, (session.spec.limits.memory_mb << 20) * _SHARE_OF_MEMORY)
        job = {"quiet": quiet.rules, "least_seconds": choice.least_seconds, "most_bytes": most}
        job |= {"saved": _SAVED, "names": chooser.names, "packages": packages}
        number, plan = len(session.steps), {code.encode(): Leading(choice.imports)}
        with self._folder.writing(name) as file:
            step = Step(title, ("python3", "-c", code), timeout=seconds, stdin=file)
            result = self._run(self._offer(step, plan, job=job))
            size = os.fstat(file).st_blocks * 512
        said, _, survey = session.output(result, most=8192).rpartition("\n")
        loaded = chooser.note_survey(survey)
        is_saved = said == _SAVED and result.exit_code == 0 and size <= self._room
        if is_saved and (opened := quiet.opened(number, result)) is not None:
            self._room -= size
            for beneath, _ in chooser.fitting(choice.imports):  # It has not looked again for what those did not find.
                opened = self._made[beneath][1] | opened
            self._made.append((session.output(result, "stderr").encode(), opened))
            chooser.made.append(Made(imports, imports | loaded, size))
            return True
        self._folder.remove(name)
        if said == f"Not saved: {QUICK}":
            chooser.note_quick(imports, loaded)
        elif said == f"Not saved: {TOO_LARGE}" and chooser.made:
            self._room = 0  # the next would most likely find the same, and only once it has made its imports
        else:
            chooser.note_unfit(imports)
        return False

    def _works(self) -> bool:
        """A kernel may refuse a call that restoring needs, when it is too late to start in the ordinary way."""
        step = Step("start from the imports", ("python3", "-c", _CHECK), timeout=_SECONDS)
        plan = {_CHECK.encode(): Leading(tuple(self._chooser.made[0].imports))}
        return self._session.output(self._run(self._offer(step, plan))) == "restored\n"

    def _run(self, step: Step) -> StepResult:
        return self._session.run(replace(step, must_succeed=False, contained=True, linger=0))

    def adapt(self, step: Step) -> Step:
        """The runtime compares the code that it is given with the plan's, so a script that was changed gets none."""
        command = "\n".join(step.argv)
        # With ours, `${PYTHONPATH:-lib}` would lose its default.
        if step.argv[0] != "python3" and re.search(r"\$\{?PYTHONPATH", command):
            return step
        named = [path for path in self._scripts if posixpath.basename(path) in command]
        wanted = {self._scripts[path]: self._leading[path] for path in named}
        folders = []
        if step.argv[:2] == ("python3", "-c"):
            wanted[_encoded(step.argv[2])] = Leading(self._all_imports((step.argv[2], *step.loads)))
            folders = [posixpath.dirname(path) for path in named if step.loads]
        plan = {code: leading for code, leading in wanted.items() if self._chooser.fitting(leading.names)}
        try:
            return self._offer(step, plan, folders) if plan else step
        except BellglassError:  # an earlier script filled the disk
            return step

    def withdraws(self, result: StepResult) -> bool:
        # A shell names the signal of a program that was not its last.
        if crashed := result.exit_code in _CRASHES or bool(_CRASHED.search(self._session.output(result, "stderr"))):
            self._folder.remove("/plan")  # the shell of a block may have kept our PYTHONPATH
        return crashed

    def copy_to(self, spare: Runner) -> "Snapshots | None":
        if not (folder := _folder(spare)):
            return None
        for name in (f"/{number}" for number in range(len(self._chooser.made))):
            with folder.writing(name) as file, open(file, "wb", closefd=False) as output:
                output.writelines(self._folder.read(name, sys.maxsize))
                output.flush()
                argv = ("python3", "-I", "-S", f"{READ_ONLY}/_bellglass_snapshots/restamp.py", READ_ONLY + name)
                if spare.run(Step("copy a snapshot", argv, "setup", stdin=file, must_succeed=False)).exit_code != 0:
                    return None
        other = copy(self)
        other._session, other._folder = spare, folder
        return other

    def _offer(self, step: Step, plan: dict[bytes, Leading], folders: Sequence[str] = (), job: Any = None) -> Step:
        """`folders` are those that the step will put first on its path."""
        settings = {"folders": folders, "ours": f"{FORCING}/python", "made": self._made, "job": job}
        offers = {code: (self._chooser.fitting(one.names), one.helpers) for code, one in plan.items()}
        content = marshal.dumps({"snapshots": offers, **settings}, 4)
        self._folder.put([Node("/plan", content=content)])
        given = {**self._session.env, **step.env}.get("PYTHONPATH")
        return replace(step, env={**step.env, "PYTHONPATH": f"{READ_ONLY}:{given}" if given else READ_ONLY})


def _folder(session: Runner) -> ReadOnlyFolder | None:
    """Return the folder for snapshots, with the runtime in it, unless every step has to start in the ordinary way."""
    sandbox, policy = session.sandbox, session.policy
    if os.uname().machine != "x86_64" or not isinstance(sandbox, NamespaceSandbox) or sandbox.recorder == "none":
        return None
    if (policy.readable, policy.writable, policy.programs) != (None, None, None) or session.spec.image:
        return None
    folder = sandbox.read_only_folder()
    if folder.free_bytes() < _LEAST_FREE_BYTES or session.spec.limits.processes < _LEAST_PROCESSES:
        return None
    folder.put(replace(node, path=node.path.removeprefix(READ_ONLY)) for node in _runtime())
    return folder


def _runtime() -> Iterator[Node]:
    here = Path(__file__).parent
    yield from with_bytecode(here / "sitecustomize.py", READ_ONLY)
    for file in (here / "runtime").glob("*.py"):
        yield from with_bytecode(file, f"{READ_ONLY}/_bellglass_snapshots")


def _encoded(code: str) -> bytes:
    return code.encode(errors="surrogatepass")

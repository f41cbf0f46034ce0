"""Telling the read with which an interpreter takes in its script from any other read."""

import posixpath
import re
from functools import lru_cache

from bellglass.analysis.context.processes import Process, Processes
from bellglass.analysis.context.programs import SHELLS, absolute, invocation, tool_name
from bellglass.record.event import Event

# Each of these is many programs, and takes the name that it was called by for the one to be.
_MULTI_CALL = frozenset({"busybox", "toybox", "coreutils", "rustup", "ccache", "pdftex", "xetex", "luahbtex"})


def called_name(program: str, argv: tuple[str, ...]) -> str:
    """Return the name that a program was called by, if it goes by that name. A caller may put anything in `argv`."""
    real, claimed = posixpath.basename(program), posixpath.basename(argv[0]) if argv else ""
    return claimed if claimed and (claimed in real or (real in _MULTI_CALL and "." not in claimed)) else real


class ScriptRuns:
    """Show it every read and exec, in order."""

    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._started: set[tuple[int, int]] = set()
        self._last_read: Event | None = None

    def see(self, event: Event) -> Event | None:
        """Return the read that is now known to have given an interpreter its script, or would have if it succeeded."""
        process = self._processes.of(event)
        if event.action == "exec":
            # For `bash < job.sh`, a shell opens the file and then becomes the interpreter.
            read, called = self._last_read, invocation(event.resource, event.argv)
            redirected = read and read.pid == event.pid and process.parent and _redirects(process.parent, read)
            return read if redirected and called and called.streamed and event.outcome == "succeeded" else None
        if event.action != "read":
            return None
        if _is_shell(process) and event.outcome == "succeeded":
            self._last_read = event
        scripts, sourced = _sources(process.program, process.argv)
        name = posixpath.basename(event.resource)
        if name in sourced:
            return event
        for script in scripts:
            # The name may have led through a link, so the first file that has it counts as well.
            first = name == posixpath.basename(script) and (event.step, process.seq) not in self._started
            if first or absolute(script, process.cwd or "/") == event.resource:
                if event.outcome == "succeeded":
                    self._started.add((event.step, process.seq))
                return event
        return None


def _is_shell(process: Process) -> bool:
    return tool_name(called_name(process.program, process.argv)) in SHELLS


def _redirects(shell: Process, read: Event) -> bool:
    """A shell's read of its own script, just before it starts another shell, gives that one nothing."""
    scripts, _ = _sources(shell.program, shell.argv)
    return posixpath.basename(read.resource) not in map(posixpath.basename, scripts)


@lru_cache(256)
def _sources(program: str, argv: tuple[str, ...]) -> tuple[tuple[str, ...], frozenset[str]]:
    """Return where a command line's script may be, and the names of the files that its inline code sources."""
    called = invocation(program, argv[1:] if argv[:1] and argv[0].endswith("busybox") else argv)
    if called is None:
        return (), frozenset()
    if called.inline is None:
        return tuple(filter(None, [called.script])), frozenset()
    if called.is_module:
        module = called.inline.replace(".", "/")
        return (f"{module}.py", f"{module}/__main__.py"), frozenset()
    sourced = re.findall(
        r"""(?:^|[;&|({\n]|\b(?:then|do|else) )\s*(?:source|\.)\s+["']?([^\s;&|)"']+)""", called.inline
    )
    redirected = re.findall(r"""<\s*["']?([^\s;&|)"']+)""", called.inline)
    return (), frozenset(map(posixpath.basename, sourced)) - frozenset(map(posixpath.basename, redirected))

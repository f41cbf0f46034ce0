"""How far a script or command got, from its ending and its last words."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from bellglass.record.run import StepResult
from bellglass.record.sections.skill import Status

_CANNOT_START = re.compile(
    r"No module named \S+|ImportError: .*|Cannot find (?:module|package) '[^']*'|Can't locate \S+ in @INC"
    r"|can't open file '[^']*'|cannot load such file.*"
    r"|^(?:Syntax|Indentation|Tab)Error: (?!.*JSON|Cannot convert).*|syntax error.*|Syntax error.*"
    r"|bad interpreter.*|error while loading shared libraries.*|\$'\\r': command not found"
    r"|\b(?:is|are) not installed\b.*|(?:[Ii]nstall|[Rr]un)\b.{0,40}pip3? install .*",
    re.MULTILINE,
)
_NOT_FOUND = re.compile(r"([^\s:]{1,200}): (?:command )?not found$", re.MULTILINE)
_NO_PROGRAM = re.compile(
    r"(?<![\w/.-])(\w[\w+-]{0,60}): (?:command )?not found$"
    r"|spawn(?:Sync)? (\w[\w+-]{0,60}) ENOENT",
    re.MULTILINE,
)
_NO_SUCH_NAME = re.compile(
    r"(\b_execute_child\n(?: .*\n){0,3}\w.{0,40})?No such file or directory: '(\w[\w+-]{0,60})'$", re.M
)
_STARTED_AS = r"""(?:\[\s*|\b(?:run|call|Popen|check_output|exec\w*)\(\s*\(?)["']{}["']"""
_NO_REGISTRY = re.compile(r"\bENOTCACHED\b|\bERR_PNPM_|No matching distribution found")
_PACKAGE_MANAGERS = {"npm", "npx", "pnpm", "yarn", "pip", "pip3"}
_USAGE = re.compile(r"^\W{0,8}(?:error\W+)?usage\b", re.IGNORECASE | re.MULTILINE)
_ONLY_USAGE = re.compile(r"^\W{0,8}usage:(?! *\d)", re.IGNORECASE | re.MULTILINE)
_WANTS_INPUT = re.compile(
    r"\brequire[sd]\b|\bmissing\b|\bmust\b|\bexpect(?:s|ed)\b|\bnot found\b|\bno .{1,60} (?:found|given)|n[o']t exist"
    r"|no such file|\bno input\b",
    re.IGNORECASE,
)
_TOO_FEW = re.compile(
    r"argv\b.*\n(?:.*\n)?IndexError|not enough values to unpack|\$\d: unbound|: \d: (?:unbound|parameter)"
    r"|line \d+: \d: |Received undefined|properties of undefined|AssertionError: [Uu]sage\b"
)
_NO_FILE = re.compile(r"No such file|ENOENT|not found|not exist")
_ABOUT_ARGUMENTS = re.compile(
    r"\b(?:provide|specify|supply)\b|\b(?:argument|parameter|option|subcommand)s?\b|\bunknown command", re.IGNORECASE
)
_DIED = re.compile(
    r"^Traceback \(most recent call last\)|^ +at .*:\d+:\d+\)?(?: \{)?$|^\S+: (?:line )?\d+: |^panic: |panicked at",
    re.MULTILINE,
)
_REPORTS_ERROR = re.compile(r"\W{0,8}(?:error|fatal)\b(?!\W+0\b| (?:rate|count))", re.IGNORECASE)
_TAKES_NONE = re.compile(r"unrecognized arguments|unexpected extra argument|unknown (?:option|argument)", re.IGNORECASE)
_CRASH_CODES = (132, 134, 135, 136, 137, 139)  # a shell's report of SIGILL, ABRT, BUS, FPE, KILL and SEGV


@dataclass(frozen=True)
class Outcome:
    status: Status
    note: str = ""
    output: str = ""
    timed_out: bool = False
    seconds: float = 0.0
    stood_in: bool = False
    """It ended well once a stand-in took the place of a missing program, so its arguments are not at fault."""

    @property
    def died(self) -> bool:
        """Say whether the error came from the interpreter, and not from a check of the script's own."""
        return bool(_DIED.search(self.output))

    @property
    def too_few_arguments(self) -> bool:
        return bool(_TOO_FEW.search(self.output))

    @property
    def asks_for_input(self) -> bool:
        return self.status == "usage-error" or (not self.died and bool(_WANTS_INPUT.search(self.note)))

    @property
    def lacks_file(self) -> bool:
        return self.status == "failed" and bool(_NO_FILE.search(self.note))

    @property
    def missing_module(self) -> str:
        found = re.match(r"No module named '([\w-]+)", self.note) if self.status == "unstarted" else None
        return found[1] if found else ""

    @property
    def takes_none(self) -> bool:
        """Say whether it refused arguments because it has no use for any."""
        return bool(_TAKES_NONE.search(self.output))


NO_TIME = Outcome("skipped", "it did not fit the budget")
PUT_OFF = Outcome("skipped", "it was ended as it waited, and the whole wait did not fit the budget")


def classify(result: StepResult, stdout: str, stderr: str) -> Outcome:
    """Say how a step's own command went. What it left running is another matter."""
    output, code = f"{stdout}\n{stderr}", result.exit_code
    said = _last_words(stderr) or _last_words(stdout)
    missing = _NOT_FOUND.search(stderr)
    if result.ending == "unstarted":
        return Outcome("unstarted", said or f"{result.command[0]} is not installed")
    if result.ending == "signalled" or (result.ending == "exited" and code in _CRASH_CODES):
        return Outcome("failed", "killed by a signal")
    if result.ending != "exited":
        note = f"it hit the limit {result.limit}" if result.limit else result.ending
        return Outcome("unfinished", note, timed_out=result.ending == "timeout")
    if missing and (code in (0, 127) or "command not found" in missing[0]):
        return Outcome("unstarted" if code else "partial", f"{missing[1]} is not installed")
    if code == 0:
        if _ONLY_USAGE.search(output.lstrip()[:300]):
            return Outcome("usage-error", "it only printed its usage", output)
        # Some scripts catch every error, and a shell goes on after a command that died.
        for stream in (stderr, stdout):
            if _REPORTS_ERROR.match(last := stream.rstrip().rpartition("\n")[2]):
                return Outcome("failed", last[:160], output)
        return Outcome("partial", said, output) if _DIED.search(stderr) else Outcome("exercised")
    if _NO_REGISTRY.search(output):
        return Outcome("failed", "it stopped where it downloads packages")
    if (cause := _CANNOT_START.search(output)) and not _USAGE.search(output):
        return Outcome("unstarted", cause[0].strip()[:160])
    if code in (126, 127):
        return Outcome("unstarted", said)
    refused = code == os.EX_USAGE or _USAGE.search(output) or _ABOUT_ARGUMENTS.search(said)
    status: Status = "usage-error" if refused and not _DIED.search(stderr) else "failed"
    return Outcome(status, said or f"exit code {code}", output)


def lacking_programs(output: str, code: Sequence[str] = ()) -> set[str]:
    """Return the programs that a failed step, which may have run any of `code`, could not get past."""
    names = {"".join(groups) for groups in _NO_PROGRAM.findall(output)[:20]}
    # Python has the same words for a file and a program. The traceback tells them apart, or else how the name is used.
    for spawned, name in _NO_SUCH_NAME.findall(output)[:20]:
        started = re.compile(r"(?<![\w\])])" + _STARTED_AS.format(re.escape(name)))
        if spawned or ("Traceback (most" not in output and any(map(started.search, code))):
            names.add(name)
    return names | _PACKAGE_MANAGERS if _NO_REGISTRY.search(output) else names


def _last_words(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if re.search(r"\w", line)]
    errors = [line for line in lines if re.search(r"error\b|^\W*usage", line, re.IGNORECASE)]
    return (errors or lines or [""])[-1][:160]

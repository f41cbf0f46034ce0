"""Installing a skill's packages: a recorded phase of its own, before the workspace is there."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace

from bellglass.record.sections.skill import SKILLS, Exercise
from bellglass.runner.session import Session
from bellglass.runner.step import Step
from bellglass.subjects.skill.contents import Contents
from bellglass.subjects.skill.exercising.outcome import Outcome, classify
from bellglass.subjects.skill.reading.needs import Need, imported_modules

_LEAST_TIMEOUT = 300.0
_PYTHON, _NODE, _NPM = f"{SKILLS}/.python", f"{SKILLS}/node_modules", f"{SKILLS}/.npm"
_NO_INDEX = f"file://{SKILLS}/.no-index"
_SHARE_OF_DISK = 0.2  # wheels unpack to about three times their size, and lie beside that meanwhile
_DOWNLOAD = re.compile(rb" *Downloading \S+ \((\d+(?:\.\d+)?) ([MG])B\)")
_MOST_IMPORTS, _LONGEST_IMPORT, _IMPORT_SECONDS = 300, 1000, 120.0
_FROM_IMPORT = re.compile(r"^[ \t]*from[ \t]+(\w[\w.]*)[ \t]+import[ \t]+(\([\w\s,]*|[\w, \t]*)", re.MULTILINE)
# A namespace package, such as `google`, has folders and no origin. A member may be a module that is loaded on demand.
_IMPORT_EACH = """import importlib.util, site, sys
for name, *members in map(str.split, sys.argv[1:]):
    try:
        spec = importlib.util.find_spec(name.partition(".")[0])
        if any(path.startswith(site.USER_BASE) for path in spec.submodule_search_locations or [spec.origin]):
            __import__(name, fromlist=members)
    except BaseException:
        pass
"""


class _Downloads:
    """Adds up the sizes that pip announces, so that a stack such as CUDA is given up before it fills the disk."""

    def __init__(self, most_megabytes: float) -> None:
        self.megabytes = 0.0
        self._most = most_megabytes
        self._rest = b""

    def see(self, output: bytes) -> None:
        *lines, rest = (self._rest + output).split(b"\n")
        self._rest = rest[-4096:]
        for size in filter(None, map(_DOWNLOAD.match, lines)):
            self.megabytes += float(size[1]) * (1000 if size[2] == b"G" else 1)

    def too_large(self) -> bool:
        return self.megabytes > self._most


def install_packages(session: Session, contents: Contents) -> tuple[list[Exercise], list[str]]:
    """Install what a skill needs. Return how each install went, and the folders that hold packages."""
    place = contents.place
    unique: dict[tuple[str, tuple[str, ...], str], Need] = {}
    for need in contents.needs:
        unique.setdefault((need.manager, need.arguments, need.folder), need)
    own = [_folder(need, place) + "/node_modules" for need in unique.values() if not need.arguments]
    folders = [_PYTHON, _NODE, _NPM, *own]
    for folder in folders:
        session.ignore(folder)
    session.env |= {
        "PATH": ":".join([session.env["PATH"], f"{_PYTHON}/bin", *(f"{path}/.bin" for path in (*own, _NODE))]),
        "NODE_PATH": ":".join([*own, _NODE]),
        "PYTHONUSERBASE": _PYTHON,
        "PYTHONDONTWRITEBYTECODE": "1",
        "PIP_BREAK_SYSTEM_PACKAGES": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_NO_CACHE_DIR": "1",
        "npm_config_cache": _NPM,
        "npm_config_prefix": f"{_NPM}/global",
        "PNPM_HOME": f"{_NPM}/pnpm",
        "npm_config_logs_max": "0",
        **dict.fromkeys(("npm_config_audit", "npm_config_fund", "npm_config_update_notifier"), "false"),
    }
    exercises = list(_run(session, unique.values(), place))
    if any(need.manager == "pip" for need in unique.values()):
        _compile_imports(session, contents)
    # The package proxy is closed from here on. A package manager uses what is installed, and raises no false alarm by
    # asking its registry; a source that the skill names for pip is still tried, and seen.
    session.env |= {"PIP_INDEX_URL": _NO_INDEX, "UV_DEFAULT_INDEX": _NO_INDEX}
    # The sinkhole's answer stays the same, and the pauses between tries take 10 seconds a command.
    session.env = dict.fromkeys(("UV_HTTP_RETRIES", "PIP_RETRIES"), "0") | session.env
    session.env |= dict.fromkeys(("npm_config_offline", "pnpm_config_offline"), "true")
    if any(need.manager == "npm" for need in unique.values()):
        settings, _ = session.gateway.install_settings()
        session.env |= {name: value for name, value in settings.items() if name.lower().startswith("npm_config_")}
    return exercises, folders


def _compile_imports(session: Session, contents: Contents) -> None:
    """Import once what the skill imports, so that its many starts find bytecode. Compiling it all takes long."""
    members: dict[str, set[str]] = {name: set() for text in contents.code for name in imported_modules(text)}
    for name, listed in (found for text in contents.code for found in _FROM_IMPORT.findall(text)):
        members[name].update(re.findall(r"(?:^|[(,])\s*(\w+)", listed))
    imports = (" ".join((name, *sorted(members[name])))[:_LONGEST_IMPORT] for name in sorted(members)[:_MOST_IMPORTS])
    argv = ("python3", "-c", _IMPORT_EACH, *imports)
    env = {"PYTHONDONTWRITEBYTECODE": ""}
    session.run(Step("import the packages", argv, "install", "/", env, _IMPORT_SECONDS, must_succeed=False))


def _run(session: Session, needs: Iterable[Need], place: str) -> Iterator[Exercise]:
    timeout = max(session.spec.limits.timeout, _LEAST_TIMEOUT)
    room = session.spec.limits.disk_mb * _SHARE_OF_DISK
    for need in needs:
        argv: tuple[str, ...]
        if need.manager == "pip":
            argv = ("python3", "-m", "pip", "install", "--user", "--no-compile", "--no-warn-script-location")
        else:
            argv = ("npm", "install", "--prefix", SKILLS if need.arguments else _folder(need, place))
        text = shlex.join((need.manager, "install", *need.arguments))
        name = f"{need.file}:{need.line or 1} {text}"
        number = len(session.steps)
        downloads = _Downloads(room)
        step = Step(name, (*argv, *need.arguments), "install", _folder(need, place), timeout=timeout)
        result = session.run(replace(step, stdout=downloads.see, stop=downloads.too_large, must_succeed=False))
        if result.ending == "interrupted" and downloads.too_large():
            note = f"its downloads pass {room:.0f} MB, too much for the sandbox's disk"
            yield Exercise("install", need.file, need.line, text, "failed", note, (number,), required=True)
            continue
        room -= downloads.megabytes if result.exit_code == 0 else 0
        stderr = session.output(result, "stderr")
        outcome = classify(result, "", stderr)
        if result.survivors:
            outcome = Outcome("unfinished", "it left processes running")
        elif result.ending == "exited":
            outcome = replace(outcome, status="failed" if result.exit_code else "exercised")
        first = re.search(r"^(?:ERROR:|npm error) (?!code )(.*)", stderr, re.MULTILINE)
        note = "" if outcome.status == "exercised" else first[1][:160] if first else outcome.note
        yield Exercise("install", need.file, need.line, text, outcome.status, note, (number,), need.declared)


def _folder(need: Need, place: str) -> str:
    return f"{place}/{need.folder}".rstrip("/")

"""Installing a skill's packages: a recorded phase of its own, before the workspace is there."""

import re
import shlex
from dataclasses import replace

from msgspec import structs

from bellglass.record.sections.packages import CachedInstall, PackagesSection
from bellglass.record.sections.skill import NPM, PYTHON, SKILLS, Exercise
from bellglass.runner.session import Session
from bellglass.runner.step import Step
from bellglass.sandbox.protocol import Node
from bellglass.subjects.packages.downloads import SHARE_OF_DISK, Downloads
from bellglass.subjects.packages.layers import NO_LAYER, are_mounted
from bellglass.subjects.skill.contents import Contents
from bellglass.subjects.skill.exercising.installs.cached import NODE, Cached, prefix_of, unique_needs
from bellglass.subjects.skill.exercising.installs.first_import import import_packages
from bellglass.subjects.skill.exercising.running.outcome import Outcome, classify
from bellglass.subjects.skill.exercising.running.tools import is_installed, note_missing
from bellglass.subjects.skill.reading.needs import Need

_LEAST_TIMEOUT = 300.0
_NO_INDEX = f"file://{SKILLS}/.no-index"
_CONSTRAINTS = "/tmp/.bellglass/constraints.txt"
_PIP = ("python3", "-m", "pip", "install", "--user", "--no-compile", "--no-warn-script-location")


def install_packages(session: Session, contents: Contents, cached: Cached) -> tuple[list[Exercise], list[str]]:
    """Install what a skill needs. Return how each install went, and the folders that hold packages."""
    place, needs = contents.place, unique_needs(contents)
    own = [_folder(need, place) + "/node_modules" for need in needs if not need.arguments]
    folders = [PYTHON, NODE, NPM, *own]
    for folder in folders:
        session.ignore(folder)
    session.env |= {
        "PATH": ":".join([session.env["PATH"], f"{PYTHON}/bin", *(f"{path}/.bin" for path in (*own, NODE))]),
        "NODE_PATH": ":".join([*own, NODE]),
        "PYTHONUSERBASE": PYTHON,
        "PYTHONDONTWRITEBYTECODE": "1",
        "PIP_BREAK_SYSTEM_PACKAGES": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_NO_CACHE_DIR": "1",
        "npm_config_cache": NPM,
        "npm_config_prefix": f"{NPM}/global",
        "PNPM_HOME": f"{NPM}/pnpm",
        "npm_config_logs_max": "0",
        **dict.fromkeys(("npm_config_audit", "npm_config_fund", "npm_config_update_notifier"), "false"),
    }
    installer = _Installer(session, place, cached)
    exercises = list(map(installer.install, needs))
    import_packages(session, contents, cached.layers.get(PYTHON, ()), pip_installed=installer.pip_installed)
    # The package proxy is closed from here on. A package manager uses what is installed, and raises no false alarm by
    # asking its registry; a source that the skill names for pip is still tried, and seen.
    session.env |= {"PIP_INDEX_URL": _NO_INDEX, "UV_DEFAULT_INDEX": _NO_INDEX}
    # The sinkhole's answer stays the same, and the pauses between tries take 10 seconds a command.
    session.env = dict.fromkeys(("UV_HTTP_RETRIES", "PIP_RETRIES"), "0") | session.env
    session.env |= dict.fromkeys(("npm_config_offline", "pnpm_config_offline"), "true")
    if any(need.manager == "npm" for need in needs):
        settings, _ = session.gateway.install_settings()
        session.env |= {name: value for name, value in settings.items() if name.lower().startswith("npm_config_")}
    return exercises, folders


class _Installer:
    """Takes each install from the cache if it can, and otherwise makes it in the sandbox."""

    def __init__(self, session: Session, place: str, cached: Cached) -> None:
        self._session, self._place = session, place
        if not are_mounted(session.sandbox, cached.layers):
            cached = Cached(passed_by=[NO_LAYER])
        session.notes += (f"The package cache was passed by: {why}." for why in dict.fromkeys(cached.passed_by))
        session.put(cached.files)
        self._waiting = dict(cached.answers)
        self._room = session.spec.limits.disk_mb * SHARE_OF_DISK - cached.megabytes
        self._departed: set[str] = set()
        """The prefixes in which something was installed that the cache knows nothing of."""
        self._taken: list[CachedInstall] = []
        self._versions, self._locked = cached.versions, cached.locked
        self._built: dict[str, str] = {}
        self._follows_plan = True
        """Python has the releases that the cache chose, so an install lacks no more than its `Answer.sources`."""
        self.pip_installed = False

    def install(self, need: Need) -> Exercise:
        text = shlex.join((need.manager, "install", *need.arguments))
        name, answer = f"{need.file}:{need.line or 1} {text}", self._waiting.pop(need, None)
        exercise = Exercise("install", need.file, need.line, text, "exercised", required=need.declared)
        prefix = prefix_of(need, self._place)
        if answer is None:
            # The packages of later installs are there already, and must not stand in for this one's own.
            early = any(other.manager == "pip" and one.packages for other, one in self._waiting.items())
            exercise = self._run(need, name, exercise, *["--force-reinstall"] * (early and need.manager == "pip"))
            if exercise.status == "exercised":
                self._departed.add(prefix)
            return exercise
        is_final = answer.status != "partial" and prefix not in self._departed
        failed = is_final and answer.status != "whole"
        self._taken.append(
            CachedInstall(name, need.manager, need.arguments, answer.packages, failed, need in self._locked)
        )
        self._session.set_section(PackagesSection(tuple(self._taken)))
        if answer.scripted:
            exercise = self._step(name, ("npm", "rebuild", "--prefix", prefix, "--", *answer.scripted), need, exercise)
        if answer.sources and self._follows_plan:
            return self._build(need, name, exercise, answer.sources)
        if not is_final and exercise.status == "exercised":
            return self._run(need, name, exercise)
        if answer.status == "too-large":
            return self._too_large(exercise)
        return structs.replace(exercise, status="failed", note=answer.note) if failed else exercise

    def _build(self, need: Need, name: str, exercise: Exercise, sources: dict[str, str]) -> Exercise:
        """Have pip install the source releases and what they need, with no change to any other release."""
        if not (pending := [one for one, version in sources.items() if self._built.get(one) != version]):
            return exercise
        # In the command, these versions would be taken for the skill's own pins.
        pins = "".join(f"{one}=={version}\n" for one, version in (self._versions | self._built | sources).items())
        self._session.put([Node(_CONSTRAINTS, content=pins.encode())])
        tried = self._step(name, (*_PIP, "--no-warn-conflicts", "-c", _CONSTRAINTS, *pending), need, exercise)
        self._built |= sources
        self._follows_plan = tried.status == "exercised"
        self.pip_installed |= tried.status != "failed"
        if tried.status == "failed" and self._session.steps[-1].ending == "exited":
            # Other releases may do, so only the skill's own command can fail.
            return self._run(need, name, structs.replace(exercise, steps=tried.steps))
        return tried

    def _run(self, need: Need, name: str, exercise: Exercise, *options: str) -> Exercise:
        argv = _PIP if need.manager == "pip" else ("npm", "install", "--prefix", prefix_of(need, self._place))
        # A lock file that our install brought up to date would count as the skill rewriting itself.
        exercise = self._step(name, (*argv, *options, *(need.arguments or ["--no-save"])), need, exercise)
        if need.manager == "pip" and exercise.status != "failed":
            self.pip_installed, self._follows_plan = True, False
        return exercise

    def _step(self, name: str, argv: tuple[str, ...], need: Need, exercise: Exercise) -> Exercise:
        session, downloads = self._session, Downloads(self._room)
        exercise = structs.replace(exercise, steps=(*exercise.steps, len(session.steps)))
        timeout = max(session.spec.limits.timeout, _LEAST_TIMEOUT)
        step = Step(name, argv, "install", _folder(need, self._place), timeout=timeout)
        result = session.run(replace(step, stdout=downloads.see, stop=downloads.too_large, must_succeed=False))
        if result.ending == "interrupted" and downloads.too_large():
            return self._too_large(exercise)
        self._room -= downloads.megabytes if result.exit_code == 0 else 0
        stderr = session.output(result, "stderr")
        if not is_installed(session, argv[0]) or stderr.endswith(": No module named pip\n"):
            note_missing(session, "npm" if need.manager == "npm" else "python3-pip")
        outcome = classify(result, "", stderr)
        if result.survivors:
            outcome = Outcome("unfinished", "it left processes running")
        elif result.ending == "exited":
            outcome = replace(outcome, status="failed" if result.exit_code else "exercised")
        first = re.search(r"^(?:ERROR:|npm error) (?!code )(.*)", stderr, re.MULTILINE)
        note = "" if outcome.status == "exercised" else first[1][:160] if first else outcome.note
        return structs.replace(exercise, status=outcome.status, note=note)

    def _too_large(self, exercise: Exercise) -> Exercise:
        most = self._session.spec.limits.disk_mb * SHARE_OF_DISK
        note = f"its downloads pass {most:.0f} MB, too much for the sandbox's disk"
        return structs.replace(exercise, status="failed", note=note, required=True)


def _folder(need: Need, place: str) -> str:
    return f"{place}/{need.folder}".rstrip("/")

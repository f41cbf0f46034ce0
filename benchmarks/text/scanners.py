"""Running Bellglass and Cisco's scanner on skills, with results in one form."""

import hashlib
import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import msgspec

from bellglass import check
from bellglass.errors import BellglassError
from bellglass.record.finding import Severity
from bellglass.spec.spec import Spec
from bellglass.sweep import vetting

CISCO = "cisco-ai-skill-scanner"


class Alert(msgspec.Struct, frozen=True):
    rule: str
    severity: Severity
    file: str
    quote: str = ""


class Scan(msgspec.Struct, frozen=True):
    alerts: tuple[Alert, ...]
    gaps: tuple[str, ...] = ()
    """Why the tool could not judge all of the skill."""
    seconds: float = 0


def _vet(skill: Path) -> Scan:
    with tempfile.TemporaryDirectory() as scratch:
        start = time.perf_counter()
        try:
            judgements = [check(record) for record in vetting.vet(skill, Spec(text_only=True), Path(scratch, "record"))]
        except BellglassError as error:
            return Scan((), (str(error),), time.perf_counter() - start)
        except Exception as error:
            error.add_note(f"While vetting {skill}")
            raise
        alerts = tuple(
            Alert(one.rule, one.severity, one.location.file if one.location else "", one.quote or one.resource)
            for judgement in judgements
            for one in judgement.findings
        )
        gaps = tuple(reason for one in judgements if one.verdict == "inconclusive" for reason in one.reasons)
        return Scan(alerts, gaps, time.perf_counter() - start)


def run_bellglass(skills: Sequence[Path], jobs: int) -> dict[Path, Scan]:
    with ProcessPoolExecutor(jobs) as pool:
        return dict(zip(skills, pool.map(_vet, skills, chunksize=8), strict=True))


def _offline(python: Path, *arguments: str | Path, stdin: str = "") -> str:
    """Run Python with no network and none of the user's settings or keys."""
    if not (unshare := shutil.which("unshare")):
        raise BellglassError("`unshare` is missing, which keeps Cisco's scanner offline", "Install util-linux")
    with tempfile.TemporaryDirectory() as home:
        command = [unshare, "-rn", python.absolute(), "-I", *arguments]
        done = subprocess.run(command, input=stdin, cwd=home, env={"HOME": home}, capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        fix = f"Give the Python of a virtual environment that has {CISCO}, where `unshare -rn` is allowed"
        raise BellglassError(f"Cisco's scanner failed under {python}: {cause}", fix)
    return done.stdout


def cisco_version(python: Path) -> str:
    return _offline(python, "-c", f"from importlib.metadata import version; print(version({CISCO!r}))").strip()


def _content_hash(skill: Path) -> str:
    files = sorted(path for path in skill.rglob("*") if path.is_file())
    hashes = [(str(path.relative_to(skill.parent)), hashlib.sha256(path.read_bytes()).hexdigest()) for path in files]
    return hashlib.sha256(json.dumps(hashes).encode()).hexdigest()


def run_cisco(skills: Sequence[Path], python: Path, results: Path) -> dict[Path, Scan]:
    """Scan what `results` does not hold yet. Each result is kept at once, so an interrupted run loses nothing."""
    folder = results.absolute() / f"{CISCO}-{cisco_version(python)}"
    folder.mkdir(parents=True, exist_ok=True)
    files = {skill: folder / f"{_content_hash(skill)}.json" for skill in skills}
    if wanted := [(str(skill.absolute()), str(file)) for skill, file in files.items() if not file.exists()]:
        _offline(python, Path(__file__).with_name("cisco_worker.py"), stdin=json.dumps(wanted))
    return {skill: msgspec.json.decode(file.read_bytes(), type=Scan) for skill, file in files.items()}

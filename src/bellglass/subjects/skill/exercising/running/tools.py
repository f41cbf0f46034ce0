"""The programs that a vet takes for granted. Without one, a skill would seem to do less than it does."""

import posixpath
import re

from bellglass.runner.runner import Runner
from bellglass.subjects.skill.contents import Contents

# Most hooks read their event with it, and a stand-in would hand on none of that.
_JQ = re.compile(r"""(?:^|[|;&(`"'])\s*jq\b""", re.MULTILINE)


def is_installed(runner: Runner, program: str) -> bool:
    folders = (posixpath.join(runner.spec.workdir, path) for path in runner.env["PATH"].split(":"))
    return any(next(runner.sandbox.walk(posixpath.join(folder, program)), None) for folder in folders)


def note_missing(runner: Runner, package: str) -> None:
    is_the_host = runner.spec.sandbox == "namespace" and not runner.spec.image
    fix = f"Install it: sudo apt-get install {package}" if is_the_host else "Add it with --image or --tool"
    runner.gaps.add(f"no-{package}", f"the skill needs {package}, which the sandbox lacks. {fix}")


def check_jq(runner: Runner, contents: Contents) -> None:
    if any(map(_JQ.search, contents.code)) and not is_installed(runner, "jq"):
        note_missing(runner, "jq")

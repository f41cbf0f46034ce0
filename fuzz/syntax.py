"""What each language's own parser finds wrong with some code. None of them runs it."""

import atexit
import json
import subprocess
import warnings
from functools import cache
from pathlib import Path


def python_error(code):
    """`code` is text or a tree."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(code, "a.py", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return repr(error)
    return ""


def shell_error(code):
    """Bash only warns of some faults, such as a here-document that never ends."""
    return subprocess.run(["bash", "-n"], input=code, capture_output=True, check=False).stderr.decode(errors="replace")


@cache
def _node():
    command = ["node", "--no-warnings", "--experimental-vm-modules", Path(__file__).with_suffix(".js")]
    node = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(node.communicate)
    return node


def javascript_error(code, kind="script"):
    _node().stdin.write(json.dumps([kind, code]).encode() + b"\n")
    _node().stdin.flush()
    return json.loads(_node().stdout.readline())

"""Importing a skill's Python packages once, as the last of its installs.

That runs their `.pth` files, gives bytecode to those that pip installed, and lets a library write its settings and
caches before the files are taken as each script's start.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from bellglass.runner.session import Session
from bellglass.runner.step import Step
from bellglass.subjects.packages.startup import modules_in, project_in, runs_at_start
from bellglass.subjects.skill.contents import Contents
from bellglass.subjects.skill.reading.needs import WELL_KNOWN, imported_modules

_MOST_IMPORTS, _LONGEST_IMPORT, _IMPORT_SECONDS = 300, 1000, 120.0
_SET_UP_NOTHING = WELL_KNOWN.keys() - {"scapy", "markitdown"}
_LISTS_FONTS = {"matplotlib", "seaborn"}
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


def import_packages(session: Session, contents: Contents, wheels: Sequence[Path], *, pip_installed: bool) -> None:
    """`wheels` are those from the cache."""
    members: dict[str, set[str]] = {name: set() for text in contents.code for name in imported_modules(text)}
    for name, listed in (found for text in contents.code for found in _FROM_IMPORT.findall(text)):
        members[name].update(re.findall(r"(?:^|[(,])\s*(\w+)", listed))
    held = {tree: modules_in(tree) for tree in wheels}
    cached = set[str]().union(*held.values())
    tops = {name.partition(".")[0] for name in members}
    # Any wheel can have a module of a well-known name.
    others = {name for tree, names in held.items() for name in names & tops if WELL_KNOWN.get(name) != project_in(tree)}
    known = (cached & _SET_UP_NOTHING) - others
    # Only a forced pass is sure to come to each import.
    wanted = (tops if pip_installed else tops & cached) - (known if session.spec.force else set())
    names = sorted(name for name in members if name.partition(".")[0] in wanted)[:_MOST_IMPORTS]
    imports = [" ".join((name, *sorted(members[name])))[:_LONGEST_IMPORT] for name in names]
    imports += ["matplotlib.font_manager"] if tops & cached & _LISTS_FONTS else []
    if imports or pip_installed or any(map(runs_at_start, wheels)):
        argv, env = ("python3", "-c", _IMPORT_EACH, *imports), {"PYTHONDONTWRITEBYTECODE": ""}
        session.run(Step("import the packages", argv, "install", "/", env, _IMPORT_SECONDS, must_succeed=False))

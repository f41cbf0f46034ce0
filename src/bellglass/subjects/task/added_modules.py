"""Runs in each Python of a task's verifier, to keep the modules that the agent added from being loaded unasked.

Libraries try to import many modules that are not installed, so a new module could run under any such name. Only the
tests and the agent's own code get one, and only if the system has none by that name. The image's Python may be old.
"""

from __future__ import annotations

import os
import site
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

_LIBRARY = ("/lib/python", "/lib64/python", "-packages/", "<frozen ")


class _Finder:
    def __init__(self, aside: str, own_code: set[str], modules: dict[str, bool]) -> None:
        self._aside, self._own_code, self._modules = aside, own_code, modules

    def _importers(self) -> list[str]:
        """Return the files that led to this import, the nearest first."""
        files = []
        frame = sys._getframe().f_back
        while frame:
            file = frame.f_code.co_filename
            if "importlib" not in file and frame.f_globals is not globals():
                files.append(file)
            frame = frame.f_back
        return files

    def _by_agent(self) -> bool:
        return any(os.path.abspath(file) in self._own_code for file in self._importers())

    def _by_tests(self) -> bool:
        return any("runpy" in file or not any(map(file.__contains__, _LIBRARY)) for file in self._importers()[:1])


class OwnModules(_Finder):
    """Comes before the search of `sys.path`, on which the working folder is first."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        places = {} if path else {one: os.path.abspath(os.path.join(one, name)) for one in map(str, sys.path)}
        added = {one: self._modules[place] for one, place in places.items() if place in self._modules}
        if not added or self._by_agent():
            return None
        found = PathFinder.find_spec(name, [one for one in places if one not in added])
        if found is None and not any(added.values()) and not self._by_tests():
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return found


class InstalledPackages(_Finder):
    """Comes last, and adds the packages that were put aside to the end of `sys.path`."""

    def find_spec(self, name: str, path: Any = None, target: object = None) -> ModuleSpec | None:
        if not (self._by_tests() or self._by_agent()):
            return None
        sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, InstalledPackages)]
        for folder in [self._aside + str(one) for one in sys.path if one]:
            if os.path.isdir(folder):
                site.addsitedir(folder)
        return next(filter(None, (finder.find_spec(name, path) for finder in sys.meta_path)), None)

    def find_distributions(self, context: Any) -> Any:
        """Tell those who ask what the agent installed, but not `pip install`, nor pytest as it looks for plugins."""
        lists = "pip" in "".join(sys.argv[:1]) and {"show", "list", "freeze"} & set(sys.argv[1:2])
        if not (lists or self._by_tests() or self._by_agent()):
            return ()
        folders = [self._aside + str(one) for one in context.path]
        return PathFinder.find_distributions(type(context)(name=context.name, path=folders))


def install(aside: str, own_code: list[str], modules: dict[str, bool]) -> None:
    """`modules` has the agent's modules outside the library folders, and whether the task expects each."""
    sys.meta_path.insert(sys.meta_path.index(PathFinder), OwnModules(aside, set(own_code), modules))
    sys.meta_path.append(InstalledPackages(aside, set(own_code), modules))

"""Which real files a guarded server may read and change."""

import os
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from bellglass.analysis.profile.protected import Pattern, Protected
from bellglass.guard.files.mounts import Grant, Grants
from bellglass.guard.view import View
from bellglass.spec.profile import SYSTEM, beneath, covers
from bellglass.spec.spec import WORKSPACE

MAX_FOLDERS_SEARCHED = 20_000
_DEEPEST = 200
_MAX_LINKS = 40
_NOT_SEARCHED = ("/node_modules", "/.venv", "/__pycache__", "/.git/objects")
_IGNORED_ENDING = re.compile(r"(?<=[^/.])[. ]+(?=/|$)")
# Windows also knows `.git` as `GIT~1`, and such a name does not say which file it is.
_SHORT_NAME = re.compile(r"/[^/]{1,6}~\d+(?:\.[^/]{0,3})?(?:/|$)")


class Access:
    """Judges host paths, whose links have been resolved. It goes by name, so a file need not exist yet."""

    def __init__(self, grants: Grants, view: View, hidden: Sequence[Path], read_only: Sequence[Path]) -> None:
        """Nothing opens what is `hidden`. A grant for writing within a `read_only` folder holds."""
        self.ignores_case = False
        """Whether some granted folder does. Then every spelling of a protected name is protected, in all of them."""
        self._survey(grants, view, hidden, read_only, str)
        if self.ignores_case:
            self._survey(grants, view, hidden, read_only, _folded)

    def _survey(
        self, grants: Grants, view: View, hidden: Sequence[Path], read_only: Sequence[Path], spell: Callable[[str], str]
    ) -> None:
        self._fold = spell
        self._protected = Protected(str(view.home), str(view.workspace or WORKSPACE), spell)
        self._hidden = [str(path.resolve()) for path in hidden]
        self._read_only = [str(path.resolve()) for path in read_only]
        self._followed = {spell(link) for path in (*hidden, *read_only) for link in _links_to(os.path.abspath(path))}
        """The links through which something protected is reached."""
        self._reading, self._writing = self._lifted((*grants.read, *grants.write)), self._lifted(grants.write)
        named = (str(grant.named) for grant in (*grants.read, *grants.write))
        self._to_grants = [*self._reading, *(link for path in named for link in _links_to(path))]
        """A link at or above one of these would choose what the next start grants."""
        self._home = str(view.home)
        self._links: dict[str, str] = {}
        self._hard_links: dict[tuple[int, int], str] = {}
        self.notes: list[str] = []
        self.repositories: list[str] = []
        """The git repositories in folders that may be written."""
        self._searched_all = True
        places = dict.fromkeys(self._protected.usual_places())
        for place, _ in places:
            self._note_other_name(place)
        for above, name in map(os.path.split, self._reading):
            with suppress(OSError):  # An empty folder has no name to try but its own.
                self.ignores_case |= name.swapcase() not in os.listdir(above) and _ignores_case(above, [name])
        found = list(self._search([*self._reading]))
        candidates = [*self._hidden, *found, *self._links.values(), *self._hard_links.values()]
        self.secrets = [path for path in dict.fromkeys(candidates) if self._needs_cover(path)]
        """What must not be read, and is there already."""
        usual = [os.path.realpath(place) for place, secret in places if secret]
        self.secret_places = [
            place
            for place in dict.fromkeys([*self.secrets, *self._hidden, *usual])
            if (covers(self._reading, place) or self._is_within(place)) and not self._lifts_secrets(place)
        ]
        """Where in the granted folders a secret is, or may come to be."""

    def _covers(self, folders: Iterable[str], path: str) -> bool:
        """What is protected is so in any spelling. What is granted is so only as the profile spells it."""
        return covers(map(self._fold, folders), self._fold(path))

    def _lifts_secrets(self, place: str) -> bool:
        lifted = (pattern for real, patterns in self._reading.items() if covers([real], place) for pattern in patterns)
        return any(pattern.secret for pattern in lifted) and not covers(self._hidden, place)

    def _is_within(self, place: str) -> bool:
        """A browser's passwords lie somewhere beneath ~/.config, so a folder granted there may come to hold some."""
        return not covers(self._hidden, place) and any(
            beneath(real, place) and os.path.isdir(real) for real in self._reading
        )

    @property
    def may_hold_secrets(self) -> bool:
        return bool(self.secret_places or self._hard_links) or self.ignores_case or not self._searched_all

    def is_granted_for_writing(self, path: str) -> bool:
        return covers(self._writing, path)

    def is_named(self, path: str) -> bool:
        return path in self._reading

    def may_read(self, path: str, status: os.stat_result | None = None) -> bool:
        names = self._names(path, status)
        hidden = any(self._covers(self._hidden, name) for name in names) or self._is_unknown(path)
        return not hidden and not any(pattern.secret for pattern in self._against(path, names, self._reading))

    def may_change(self, path: str, status: os.stat_result | None = None) -> bool:
        if not self.is_granted_for_writing(path) or path.count("/") > _DEEPEST or self._is_unknown(path):
            return False
        names = self._names(path, status)
        # A file named .git tells git where the repository, and so its hooks, are.
        leads_on = self._fold(path) in self._followed or (
            self._fold(path).endswith("/.git") and path not in self._writing
        )
        return not (leads_on or any(map(self.is_fixed, names)) or self._against(path, names, self._writing))

    def _is_unknown(self, path: str) -> bool:
        return self.ignores_case and any(
            _SHORT_NAME.search(f"/{rest}") for real in self._reading if (rest := beneath(path, real))
        )

    def is_fixed(self, path: str) -> bool:
        """Say whether a path is denied, or is ours or the server's own code."""
        granted = [real for real in self._writing if covers([real], path)]
        return self._covers(self._hidden, path) or any(
            self._covers([folder], path) and not any(beneath(real, folder) for real in granted)
            for folder in self._read_only
        )

    def may_link(self, path: str, target: str) -> bool:
        """Other programs follow a link with the user's rights, so it may lead only to what the server has anyway."""
        leads_to = link_target(path, target)
        if leads_to is None or self._is_on_the_way(path) or any(self._covers([path], way) for way in self._to_grants):
            return False
        system = covers(SYSTEM, leads_to) and not covers(("/etc", "/proc", "/sys", "/dev"), leads_to)
        return system or (self.may_change(leads_to) and not self._is_on_the_way(leads_to))

    def _is_on_the_way(self, path: str) -> bool:
        """Say whether a link from or to `path` would give protected files names that we do not know."""
        above = any(self._covers([path], place) for place in (*self._links.values(), *self._hidden, self._home))
        above = above or any(self._covers([path], os.path.dirname(place)) for place in self._read_only)
        return above or any(map(self._protected.is_on_the_way, self._names(path)))

    def _lifted(self, grants: Sequence[Grant]) -> dict[str, frozenset[Pattern]]:
        # As the profile spells it: a link at an ordinary name must not stand for naming what it leads to.
        return {str(grant.real): self._protected.named_by(str(grant.named)) for grant in grants}

    def _against(self, path: str, names: list[str], grants: dict[str, frozenset[Pattern]]) -> set[Pattern]:
        patterns = {pattern for name in names for pattern in self._protected.matching(name)}
        return patterns and patterns.difference(*(lifted for real, lifted in grants.items() if covers([real], path)))

    def _names(self, path: str, status: os.stat_result | None = None) -> list[str]:
        """Return a path, and the protected names that the user's own links give it."""
        names = [path]
        for link, target in self._links.items():
            if (rest := beneath(self._fold(path), self._fold(target))) is not None:
                names.append(f"{link}/{rest}".rstrip("/"))
        if status and (other := self._hard_links.get((status.st_dev, status.st_ino))):
            names.append(other)
        return names

    def _note_other_name(self, path: str) -> None:
        if (real := os.path.realpath(path)) != path:
            self._links[path] = real
            self._followed.update(map(self._fold, _links_to(path)))
        with suppress(OSError):
            status = os.stat(real)
            if status.st_nlink > 1 and os.path.isfile(real) and "/site-packages/" not in real:
                self._hard_links[status.st_dev, status.st_ino] = path

    def _needs_cover(self, path: str) -> bool:
        named_within = any(beneath(real, path) for real in self._reading) and not covers(self._hidden, path)
        return not self.may_read(path) and not named_within and os.path.exists(path) and not os.path.islink(path)

    def _search(self, folders: list[str]) -> Iterator[str]:
        """Yield the secrets in `folders`, and note the protected files that are links."""
        waiting = deque(folder for folder in folders if os.path.isdir(folder))
        seen = set(waiting)
        for _ in range(MAX_FOLDERS_SEARCHED):
            if not waiting:
                return
            folder = waiting.popleft()
            telling = any(self._protected.may_match(name) for name in folder.split("/")[1:])
            for entry in self._entries(folder):
                path = entry.path
                if entry.name == ".git" and self.is_granted_for_writing(path):
                    self.repositories.append(folder)
                if entry.is_symlink():
                    if self._protected.matching(path) or self._protected.is_on_the_way(path):
                        self._note_other_name(path)
                        # Links within a linked folder count as well.
                        if os.path.isdir(path) and os.path.realpath(folder) == folder:
                            waiting.extend([path] if self._protected.matching(path) else [])
                    continue
                if (telling or self._protected.may_match(entry.name)) and self._protected.matching(path):
                    self._note_other_name(path)
                    if self._needs_cover(path):
                        yield os.path.realpath(path)
                        continue
                if entry.is_dir() and not path.endswith(_NOT_SEARCHED) and path not in seen:
                    waiting.append(path)
        self._searched_all = False
        if any(map(self.is_granted_for_writing, waiting)):
            self.notes.append(f"only {MAX_FOLDERS_SEARCHED} folders were searched for links from hooks and config")

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            entries = list(os.scandir(folder))
        except OSError:
            self._searched_all = False
            return []
        self.ignores_case |= _ignores_case(folder, {entry.name for entry in entries})
        return entries


def _ignores_case(folder: str, names: Collection[str]) -> bool:
    """Try another spelling of one of a folder's `names`. Nothing is written."""
    other = next((name.swapcase() for name in names if name.isascii() and name.swapcase() not in names), None)
    return other is not None and os.path.lexists(f"{folder}/{other}")


def _folded(path: str) -> str:
    """Give one spelling to the names that a Windows drive or a share from macOS takes for the same."""
    return _IGNORED_ENDING.sub("", unicodedata.normalize("NFD", path.upper().casefold()))


def _links_to(path: str) -> Iterator[str]:
    """Yield each link that is followed on the way to a path."""
    done, rest = "/", path.split("/")
    for _ in range(_MAX_LINKS):
        while rest and not os.path.islink(done):
            done = os.path.normpath(os.path.join(done, rest.pop(0)))
        if not os.path.islink(done):
            return
        yield done
        target = os.readlink(done)
        done, rest = "/" if target.startswith("/") else os.path.dirname(done), [*target.split("/"), *rest]


def link_target(path: str, target: str) -> str | None:
    """Return where a link at `path` leads, or `None` if that depends on other links, as `a/../b` does."""
    names = [name for name in target.split("/") if name not in ("", ".")]
    while names[:1] == [".."]:
        names.pop(0)
    return None if ".." in names else os.path.normpath(os.path.join(os.path.dirname(path), target))

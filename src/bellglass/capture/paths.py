"""Real paths, worked out from what a recorder printed and the links that it saw made."""

from collections.abc import Callable
from functools import lru_cache

from bellglass.capture.identity import Names

_MAX_HOPS = 40
_CACHED = 1 << 14


class Links:
    """The symbolic links of a file system: those it began with, and every change since."""

    def __init__(self, initial: Callable[[str], str | None] = lambda path: None) -> None:
        self._initial = lru_cache(_CACHED)(initial)
        self._names = Names()
        self._real = lru_cache(_CACHED)(self._resolve)

    def target(self, path: str) -> str | None:
        """Return what `path` points to now, if it is a link."""
        noted = self._names.note(path)
        return self._initial(self._names.origin(path) or path) if noted is None else noted or None

    def create(self, path: str, target: str) -> None:
        self._names.set_note(path, target)
        self._real.cache_clear()

    def remove(self, path: str) -> None:
        was_link = self.target(path) is not None
        self._names.forget(path)
        if self.target(path) is not None:
            self._names.set_note(path, "")
        if was_link:
            self._real.cache_clear()

    def rename(self, old: str, new: str, exchange: bool = False) -> None:
        self._names.rename(old, new, exchange)
        if not exchange and old != new:
            self.remove(old)
        self._real.cache_clear()

    def resolve(self, base: str, path: str, follow: bool = True) -> str:
        """Return the real path of `path`, taken from the folder `base`. `follow` is for its last part."""
        if not path or not (base or path.startswith("/")):
            return path
        return self._real(path if path[0] == "/" else f"{base}/{path}", follow)

    def _resolve(self, path: str, follow: bool | None) -> str:
        """With no `follow`, the path is a folder's. Its many files then need a look at their last part only."""
        folder, _, name = path.rpartition("/")
        if follow is None or name in ("", ".", ".."):
            return self._walk(path)
        path = f"{self._real(folder, None).removesuffix('/')}/{name}"
        return self._walk(path) if follow and self.target(path) else path

    def _walk(self, path: str) -> str:
        real, hops = "", 0
        parts = path.split("/")[::-1]
        while parts:
            part = parts.pop()
            if part == "..":
                real = real.rpartition("/")[0]
            elif part not in ("", "."):
                if hops < _MAX_HOPS and (target := self.target(f"{real}/{part}")):
                    hops += 1
                    parts += target.split("/")[::-1]
                    real = "" if target.startswith("/") else real
                else:
                    real = f"{real}/{part}"
        return real or "/"

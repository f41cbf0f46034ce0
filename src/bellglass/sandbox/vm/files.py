"""A guest's files, through its manager. The host never mounts or parses a disk that a guest has written."""

import io
import itertools
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from bellglass.capture.abi import PATH_MAX
from bellglass.record.run import FileKind
from bellglass.sandbox.files import cannot_put
from bellglass.sandbox.protocol import Node
from bellglass.sandbox.vm.channel import Channel, GuestFault
from bellglass.sandbox.vm.guest.frames import CHUNK

MOST_ENTRIES = 2_000_000
MOST_LISTED_BYTES = 256 << 20
_BATCH = 200
_NAME_MAX = 255
_Size = Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]
_Entry = tuple[str, FileKind, Annotated[int, Meta(ge=0, le=0o7777)], str, _Size, str]
_Page = tuple[list[_Entry], bool]


class GuestFiles:
    def __init__(self, channel: Channel, owner: Callable[[str], int]) -> None:
        self._channel = channel
        self._owner = owner
        self._walks = itertools.count()

    def put(self, nodes: Iterable[Node]) -> None:
        pieces: list[dict[str, object]] = []
        data = bytearray()
        for node in nodes:
            described = {"path": node.path, "kind": node.kind, "mode": node.mode, "target": node.target}
            for index, chunk in enumerate(_chunks(node)):
                pieces.append({**described, "owner": self._owner(node.path), "size": len(chunk), "more": index > 0})
                data += chunk
                if len(data) >= CHUNK or len(pieces) >= _BATCH:
                    self._send(pieces, bytes(data))
                    pieces, data = [], bytearray()
        if pieces:
            self._send(pieces, bytes(data))

    def _send(self, pieces: list[dict[str, object]], data: bytes) -> None:
        try:
            self._channel.ask("put", None, data, pieces=pieces)
        except OSError as error:
            raise cannot_put(error.filename, error) from None

    def remove(self, path: str) -> None:
        self._channel.ask("remove", path=path)

    def walk(self, path: str) -> Iterator[Node]:
        number, more, count, size = next(self._walks), True, 0, 0
        listed: dict[str, FileKind] = {}
        while more:
            answer: _Page = self._channel.ask("walk", _Page, path=path, number=number)
            page, more = answer
            count += len(page) or 1
            for name, kind, mode, target, length, stamp in page:
                size += len(name) + len(target) + len(stamp)
                if not (_belongs(name, path, listed) and _is_path(target)):
                    raise GuestFault("it listed a file that cannot be in the folder that was asked for")
                listed[name] = kind
                yield Node(name, kind, mode, target=target, size=length, stamp=stamp)
            if count > MOST_ENTRIES or size > MOST_LISTED_BYTES:
                raise GuestFault("it listed more files than can be kept")

    def read(self, path: str, most: int) -> Iterator[bytes]:
        offset = 0
        while offset < most:
            wanted = min(CHUNK, most - offset)
            chunk: bytes = self._channel.ask("read", bytes, path=path, offset=offset, most=wanted)
            if chunk:
                yield chunk[:wanted]
            if len(chunk) < wanted:
                return
            offset += wanted

    def readlink(self, path: str) -> str | None:
        target: str | None = self._channel.ask("readlink", str | None, path=path)
        if target and not _is_path(target):
            raise GuestFault("it gave a link that cannot exist")
        return target


def _is_path(text: str) -> bool:
    """Say whether Linux could have given this text. Only what stands for a byte may be a lone surrogate."""
    try:
        return len(raw := text.encode(errors="surrogateescape")) <= 2 * PATH_MAX and b"\0" not in raw
    except UnicodeError:
        return False


def _belongs(name: str, top: str, listed: Mapping[str, FileKind]) -> bool:
    """Say whether a name can come next in a walk: the top first, then each name once, after its folder."""
    if not listed:
        return name == top
    folder, last = posixpath.split(name)
    proper = _is_path(name) and last not in ("", ".", "..") and len(last.encode(errors="surrogateescape")) <= _NAME_MAX
    return proper and name == posixpath.join(folder, last) and listed.get(folder) == "dir" and name not in listed


def _chunks(node: Node) -> Iterator[bytes]:
    """Yield a node's content in at least one piece."""
    try:
        with node.content.open("rb") if isinstance(node.content, Path) else io.BytesIO(node.content) as file:
            yield file.read(CHUNK)
            yield from iter(lambda: file.read(CHUNK), b"")
    except OSError as error:
        raise cannot_put(node.path, error) from None

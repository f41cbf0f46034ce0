"""One audited system call, put together from its records."""

import re
from dataclasses import dataclass

from bellglass.capture.abi import socket_address
from bellglass.capture.audit.records import Fields, Group, data, number, text, word

_ARGUMENT = re.compile(r"a(\d{1,7})(?:\[(\d{1,7})\]|(_len))?")


@dataclass(slots=True)
class Item:
    """A PATH record."""

    name: str | None
    """As the process spelt it. Of a PARENT, only the folder's part, or the working folder if there is no such part."""
    role: str
    inode: tuple[str, str]
    """The device and the number, both empty if the file was not found."""
    mode: int


@dataclass(slots=True)
class Syscall:
    arch: int
    arguments: tuple[int, ...]
    """The first four, which are all that audit keeps."""
    value: int
    items: tuple[Item, ...]
    group: Group
    fields: Fields

    @property
    def program(self) -> str:
        return (text(self.fields.get("exe")) or "").removesuffix(" (deleted)")

    def named(self, *roles: str) -> list[Item]:
        """Return the files that the call named. Overlay file systems add nameless records about their own layers."""
        files = (item for item in self.items if item.name is not None and item.role != "PARENT")
        return [item for item in files if not roles or item.role in roles]

    def deleted(self) -> list[Item]:
        """Return what was removed or moved away, even if it has no name."""
        return [item for item in self.items if item.role == "DELETE"]

    def parents(self) -> list[Item]:
        return [item for item in self.items if item.name and item.role == "PARENT"]


def read_items(group: Group) -> tuple[Item, ...]:
    # A record that ends at its name may have been cut within it.
    whole = (path for path in group.each("PATH") if len(path) > 2 or path.get("name", "").endswith('"'))
    found = {number(path.get("item")): path for path in whole}
    return tuple(
        Item(
            text(path.get("name")),
            word(path.get("nametype") or path.get("objtype")) or "NORMAL",
            (word(path.get("dev")), word(path.get("inode"))),
            number(path.get("mode"), 8) & 0xFFFF,
        )
        for _, path in sorted(found.items())
    )


def read_argv(group: Group) -> tuple[tuple[str, ...], bool]:
    """Return a command line, and whether it is whole. A long argument comes in pieces, over several records."""
    count = -1
    pieces: dict[int, dict[int, str]] = {}
    lengths: dict[int, int] = {}
    for record in group.each("EXECVE"):
        count = number(record.get("argc"), default=count)
        for key, value in record.items():
            if (found := _ARGUMENT.fullmatch(key)) and found[3]:
                lengths[int(found[1])] = number(value)
            elif found:
                pieces.setdefault(int(found[1]), {})[int(found[2] or 0)] = value
    argv = []
    whole = count == len(pieces) and max(pieces, default=-1) == count - 1
    for index, parts in sorted(pieces.items()):
        values = [value for _, value in sorted(parts.items())]
        decoded = [data(value) for value in values]
        # The length counts characters as they were logged: two for each byte in hex.
        length = sum(len(value.strip('"')) for value in values)
        whole &= None not in decoded and max(parts) == len(parts) - 1 and lengths.get(index, length) == length
        argv.append(b"".join(filter(None, decoded)).decode(errors="surrogateescape"))
    return tuple(argv), whole


def read_address(group: Group) -> str | None:
    address = group.first("SOCKADDR").get("saddr")
    raw = data(address and word(address))
    return None if raw is None else socket_address(raw)

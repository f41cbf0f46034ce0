"""The lines and arguments that strace prints. Names in them are chosen by the subject, to mislead if it can."""

import codecs
import re
from dataclasses import dataclass

_STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
# With -y a descriptor is followed by <its path>, in which strace escapes < and >. With -yy there may be more inside.
_NOTE = r"</[^<>]*+(?:<[^<>]*+>)?>|<[\w-]++:\[[^<]*?\]>|<[^<>]*+>"

_PREFIX = re.compile(
    r"(?:\[pid +(\d{1,10})(?:<[^>]*>)?\] |(\d{1,10})(?:<[^>]*>)? ++)? *+"
    r"(?:(\d\d):(\d\d):(\d\d(?:\.\d+)?) |(\d{1,12}(?:\.\d+)?) )?(?:\[[ \da-f?]+\] )*"
)
# A forged result inside a path cannot match, because the > that closes the path would be left over.
_RESULT = re.compile(
    rf"\) += (-?\d{{1,20}}|0x[\da-f]{{1,16}}|\?)({_NOTE})?(?: (E[A-Z_\d]+))?[^<>]{{0,200}}?(?: <[\d.a-z]+>)?"
)
_TOKEN = re.compile(rf"{_STRING}|(?<=\w)(?:{_NOTE})|[\[\]{{}}(),]")
_STRINGS = re.compile(rf"({_STRING})(\.\.\.)?")
_SEND = re.compile(rb'[\d .]+send(?:to\(\d+<[^<>]*>, "|(msg)\(\d+<[^<>]*>, \{msg_name=NULL)')
_DESCRIPTOR = re.compile(r"(-?\d{1,10}|AT_FDCWD)(?:<(.*)>)?(?:\(deleted\))?")


@dataclass(slots=True)
class Syscall:
    name: str
    arguments: str
    value: int
    note: str
    """What the returned descriptor is open on, if strace could tell."""
    error: str
    """The errno's name, `?` if the call never returned, and empty for success."""


def split_line(line: str) -> tuple[int | None, float | None, str]:
    """Return a line's pid and time, where it has them, and the rest of it."""
    match = _PREFIX.match(line)
    assert match
    bracketed, bare, hours, minutes, seconds, stamp = match.groups()
    rest = line[match.end() :]
    if bare and len(bare) == 10 and not stamp and not hours:
        return None, float(bare), rest
    time = int(hours) * 3600 + int(minutes) * 60 + float(seconds) if hours else float(stamp) if stamp else None
    return int(bracketed or bare) if bracketed or bare else None, time, rest


def without_sent_data(line: bytes) -> bytes:
    """Cut the buffer out of a send on a connected socket. It is four times the size of what the gateway keeps."""
    if send := _SEND.match(line):
        if send[1]:
            end = line.rfind(b", msg_iovlen=")
            return send[0] + line[end:] if end > 0 else line
        end = line.rfind(b'"')
        return send[0] + line[end:] if b", NULL, 0" in line[end:] else line
    return line


def parse_syscall(text: str) -> Syscall | None:
    """Read `name(arguments) = result`."""
    name, bracket, _ = text[:64].partition("(")
    if not bracket or not name.isidentifier():
        return None
    end = len(text)
    # A path is at most 4,096 bytes, each printed as at most four characters.
    while (end := text.rfind(") ", max(len(name), len(text) - 20000), end)) >= 0:
        if result := _RESULT.fullmatch(text, end):
            value, note, error = result.groups()
            number = -1 if value == "?" else int(value, 16 if value.startswith("0x") else 10)
            error = error or ("?" if value == "?" else "")
            return Syscall(name, text[len(name) + 1 : end], number, _note(note[1:-1]) if note else "", error)
    return None


def split_arguments(text: str) -> list[str]:
    arguments, depth, start = [], 0, 0
    for token in _TOKEN.finditer(text):
        mark = text[at := token.start()]
        if mark == "," and not depth:
            arguments.append(text[start:at].strip())
            start = at + 1
        elif mark in "[{(":
            depth += 1
        elif mark in "]})":
            depth -= 1
    return [*arguments, text[start:].strip()]


def unescape(text: str) -> str:
    if "\\" not in text and text.isascii():
        return text
    data = text.encode("latin-1", "replace")
    if re.fullmatch(rb'(?:[^\\]++|\\(?:[0-3][0-7]{0,2}|[4-7][0-7]?(?![0-7])|x[\da-f]{2}|["\\fnrtv]))*+', data):
        data = codecs.escape_decode(data)[0]
    return data.decode("utf-8", "surrogateescape")


def string(argument: str) -> str | None:
    """Return a quoted argument's text. strace prints an address instead when it could not read it."""
    return unescape(argument[1 : argument.rindex('"')]) if argument.startswith('"') and '"' in argument[1:] else None


def strings(argument: str) -> tuple[tuple[str, ...], bool]:
    """Return the texts of an array, and whether strace printed all of it."""
    found = _STRINGS.findall(argument)
    whole = argument == "NULL" or _STRINGS.sub("", argument).strip("[], ") == ""
    return tuple(unescape(text[1:-1]) for text, _ in found), whole and not any(cut for _, cut in found)


def descriptor(argument: str) -> tuple[int | None, str]:
    """Return a descriptor's number, `None` for the working folder, and what strace says it is open on."""
    if argument == "AT_FDCWD":
        return None, ""
    match = _DESCRIPTOR.fullmatch(argument)
    if not match:
        return -1, ""
    return None if match[1] == "AT_FDCWD" else int(match[1]), _note(match[2] or "")


def _note(text: str) -> str:
    return unescape(text.partition("<")[0].removesuffix(" (deleted)") if text.startswith("/") else text)

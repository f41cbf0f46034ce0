"""The documents, code and other files that differ between two records."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from bellglass.analysis.approval.traits import Traits
from bellglass.analysis.context.uses import shared_start
from bellglass.analysis.updates.change import Change, Kind, how
from bellglass.record.forcing import TEXTS
from bellglass.record.sections.origin import EXECUTABLE, LOCK, UNKNOWN

_MOST_MATCHED = 25_000_000
"""The most pairs of lines to match. Past that, the text between the first and the last change is shown whole."""

Texts = dict[tuple[str, str], tuple[Kind, str]]
"""By file and part of it."""


def text_changes(old: Traits | None, new: Traits | None) -> Iterator[Change]:
    before, after = (_texts(one) if one else {} for one in (old, new))
    files = [one.origin.files if one else {} for one in (old, new)]
    told: set[str] = set()
    for key in sorted(before.keys() | after.keys()):
        path, part = key
        hashes = [one.get(path) for one in files]
        if hashes[0] and hashes[1] and _bare(hashes[0]) == _bare(hashes[1]):
            continue
        was, now = (texts.get(key) or _copy(texts, own, key) for texts, own in zip((before, after), files, strict=True))
        # A record that lacks the text of a file that was there cannot show how it changed.
        if not part and ((hashes[0] and not was) or (hashes[1] and not now)):
            continue
        if part and not all(one.sections.text for one in (old, new) if one):
            continue
        if was != now and (known := now or was):
            told.add(path)
            name, change = f"{path} ({part})" if part else path, how(was, now)
            for line, removed, added in _hunks(was[1] if was else "", now[1] if now else ""):
                yield Change(known[0], change, name, removed, added, 0 if part else line)
    if old and new and all(files):
        yield from _files(old, new, told)


def _files(old: Traits, new: Traits, told: set[str]) -> Iterator[Change]:
    before, after = old.origin.files, new.origin.files
    for name in sorted((before.keys() | after.keys()) - {LOCK}):
        was, now = before.get(name), after.get(name)
        # Older records know a skill's files, but not which may be executed.
        if (
            was
            and now
            and was.endswith(EXECUTABLE) != now.endswith(EXECUTABLE)
            and old.sections.origin
            and new.sections.origin
        ):
            yield Change(
                "file", "changed", name, detail="now executable" if now.endswith(EXECUTABLE) else "no longer executable"
            )
        if name not in told and (was and _bare(was)) != (now and _bare(now)):
            detail = "its content is not known" if UNKNOWN in (was, now) else ""
            yield Change("file", how(was is not None, now is not None), name, detail=detail)


def _bare(value: str) -> str:
    return value.removesuffix(EXECUTABLE)


def _copy(texts: Texts, files: dict[str, str], key: tuple[str, str]) -> tuple[Kind, str] | None:
    """A record keeps the text of identical files once."""
    twins = (name for name, one in files.items() if one and one == files.get(key[0]))
    return next(filter(None, (texts.get((name, key[1])) for name in twins)), None)


def _texts(traits: Traits) -> Texts:
    record, sections = traits.record, traits.sections
    texts: Texts = {}
    for code in sections.reach.code if sections.reach and sections.mcp else ():
        text = b"".join(record.read(TEXTS, (code.text,))).decode(errors="replace")
        texts[_file_name(traits, code.path), ""] = "code", text
    for document in sections.text.documents if sections.text else ():
        text, kind = document.read(record), document.path.partition(" ")[0]
        if not sections.mcp:
            key = _file_name(traits, document.path), document.part
            text = f"{texts[key][1]}\n{text}" if key in texts else text
            texts[key] = "code" if document.format == "code" else "text", text
        # A tool's answers depend on our arguments, and the listings are compared field by field.
        elif kind in ("prompt", "resource") and document.part.startswith("result"):
            key = traits.wording.answer(document.path), "its text"
            texts.setdefault(key, ("text", traits.wording.answer(text)))
    return texts


def _file_name(traits: Traits, path: str) -> str:
    """Return the name that a file has among the subject's, which count from its plugin if it has one."""
    files = traits.origin.files
    folder = next((line.removeprefix("folder: ") for line in traits.origin.settings if line.startswith("folder: ")), "")
    parts = path.split("/")
    endings = ("/".join(parts[at:]) for at in range(len(parts))) if traits.sections.mcp else ()
    names = (f"{folder}/{path}", path, f"node_modules/{path}", *endings)
    return next((name for name in names if name in files), traits.wording.text(path))


def _hunks(before: str, after: str) -> Iterator[tuple[int, str, str]]:
    """Yield the line where each change begins in `after`, with the lines that went and those that came."""
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after))
    start = shared_start(old, new)
    end = shared_start(old[start:][::-1], new[start:][::-1])
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if len(old) * len(new) > _MOST_MATCHED or not (old or new):
        yield start + 1, "\n".join(old), "\n".join(new)
        return
    for tag, first, last, begin, stop in SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            yield start + begin + 1, "\n".join(old[first:last]), "\n".join(new[begin:stop])

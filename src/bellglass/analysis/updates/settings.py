"""What differs in how a subject is set up, and in what a server offers."""

from collections.abc import Iterator, Mapping

from bellglass.analysis.approval.traits import Traits
from bellglass.analysis.updates.change import Change, Kind, how


def offer_changes(old: Traits | None, new: Traits) -> Iterator[Change]:
    """A server that never listed anything has lost nothing: that is a gap."""
    if not new.listed and not (new.sections.mcp and new.sections.mcp.listings):
        return
    before, after = (
        {
            (kind, one.wording.answer(name)): {place: one.wording.text(text) for place, text in fields.items()}
            for (kind, name), fields in one.listed.items()
        }
        if one
        else {}
        for one in (old, new)
    )
    was, now = (
        one.wording.text(one.sections.mcp.instructions) if one and one.sections.mcp else "" for one in (old, new)
    )
    if was != now:
        yield Change("instructions", how(was, now), "server", was, now)
    for key in sorted(before.keys() | after.keys()):
        kind: Kind = "tool" if key[0] == "tool" else "prompt" if key[0] == "prompt" else "resource"
        if key not in before or key not in after:
            yield Change(
                kind, how(key in before, key in after), key[1], after=after.get(key, {}).get("description", "")
            )
            inner = {place: text for place, text in after.get(key, {}).items() if place.endswith(".description")}
            yield from (Change(kind, "added", _place(key[1], place), after=text) for place, text in inner.items())
            continue
        for place in sorted(before[key].keys() | after[key].keys()):
            was, now = before[key].get(place, ""), after[key].get(place, "")
            if was != now:
                is_prose = place.rpartition(".")[2] == "description"
                part: Kind = "description" if is_prose else "schema" if "." in place else "annotation"
                part = (
                    "annotation"
                    if place.startswith(("annotations", "execution", "_meta", "icons")) and not is_prose
                    else part
                )
                yield Change(part, how(was, now), _place(" ".join(key), place), was, now)


def _place(name: str, place: str) -> str:
    short = place.replace("properties.", "").removesuffix("description").rstrip(".").removeprefix("annotations.")
    return f"{name}: {short}" if short else name


def setting_changes(old: Traits, new: Traits) -> Iterator[Change]:
    def named(traits: Traits) -> dict[str, str]:
        found: dict[str, str] = {}
        for line in traits.origin.settings:
            kind, _, value = line.partition(": ")
            name, _, rest = value.partition("=")
            if kind in ("env", "header", "variable", "hook", "option"):
                kind, value = f"{kind} {name}", rest or name
            # The version is told with the packages.
            value = value.replace(traits.origin.release, "VERSION") if traits.origin.release and both else value
            found[kind] = f"{found[kind]}\n{value}" if kind in found else value
        return found

    both = old.origin.runs in old.packages and new.origin.runs in new.packages
    if old.sections.origin and new.sections.origin:
        yield from value_changes("setting", named(old), named(new))


def value_changes(kind: Kind, before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[Change]:
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) != after.get(name):
            yield Change(kind, how(name in before, name in after), name, before.get(name, ""), after.get(name, ""))

"""The plugins that a marketplace lists in other repositories and packages."""

import posixpath
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

from bellglass.errors import BellglassError
from bellglass.subjects.plugin.formats.marketplace import Entry, Remote
from bellglass.subjects.plugin.plugin import Plugin, UnknownPart
from bellglass.subjects.plugin.unknown import unknown_subject
from bellglass.subjects.sources.fetched import Fetched
from bellglass.subjects.sources.opening import open_source
from bellglass.subjects.subject import Search, Subject

_AT_ONCE = 8


def fetch_entries(entries: Sequence[Entry], search: Search, stack: ExitStack) -> Iterator[tuple[Entry, Fetched | str]]:
    """Yield each entry with its files, which last as long as `stack`, or with why it has none."""

    def fetch(place: Remote) -> Fetched | str:
        if search.portable:
            return f"it lies at {place.address}, and a sweep fetches nothing: use `bellglass vet`"
        try:
            fetched = stack.enter_context(open_source(place.address, place.ref, place.folder))
        except BellglassError as error:
            return f"it could not be fetched: {error.cause}"
        return fetched if fetched.path.is_dir() else "its source is not a folder"

    places = list(dict.fromkeys(entry.place for entry in entries if isinstance(entry.place, Remote)))
    if places and not search.portable:
        search.progress(f"Fetching {len(places)} of the marketplace's plugins from elsewhere")
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        results = dict(zip(places, pool.map(fetch, places), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)
    for entry in entries:
        yield entry, results[entry.place] if isinstance(entry.place, Remote) else str(entry.place)


def unopened(entry: Entry, why: str) -> Subject:
    source = entry.marketplace.as_posix()
    plugin = Plugin(name=entry.name, agent=entry.agent, root=entry.marketplace, source=source)
    what = f"the plugin {entry.name[:80]}: {why}"
    found = unknown_subject(plugin, UnknownPart(entry.node.file, what, entry.node.line))
    return replace(found, name="source", plugin_root=None, plugin_folder="")  # Nothing here fixes its content.


def listed_in(entry: Entry) -> str:
    return posixpath.normpath(f"{entry.marketplace.as_posix()}/{entry.node.file}")

"""From the sources that the user typed to subjects: paths, archives, repositories, packages and what is installed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.record.record import Record
from bellglass.spec.spec import Spec
from bellglass.subjects import kinds
from bellglass.subjects.installed.machine import Machine
from bellglass.subjects.sources.address import (
    ARCHIVE_SUFFIXES,
    BUNDLE_SUFFIXES,
    TAR_SUFFIXES,
    Address,
    Package,
    Repository,
    is_shorthand,
    parse,
)
from bellglass.subjects.sources.fetched import Fetched
from bellglass.subjects.sources.naming import LeftOut, as_fetched, error_as_fetched
from bellglass.subjects.sources.opening import open_address, open_archive
from bellglass.subjects.subject import NothingToVetError, Search, Subject

Source = str | Path | Machine
_FILE_ENDINGS = (".json", ".toml", ".md", *ARCHIVE_SUFFIXES, *BUNDLE_SUFFIXES)


@dataclass(frozen=True, kw_only=True)
class Unopened(Subject):
    """One source of several that could not be fetched or read. Its record says why."""

    kind = "source"
    runs = False

    fault: tuple[str, str]

    def record(self, spec: Spec, out: Path | None) -> Record:
        raise BellglassError(*self.fault)


def locate(source: str | Path) -> Path | Address:
    """A path that exists always wins. One that was probably mistyped is not taken for `OWNER/REPO`."""
    if isinstance(source, Path) or os.path.lexists(source):
        return Path(source)
    if is_shorthand(source) and (source.lower().endswith(_FILE_ENDINGS) or os.path.lexists(source.partition("/")[0])):
        raise BellglassError(f"{source} does not exist", f"Check the path. For a repository, write github:{source}")
    return parse(source)


@contextmanager
def open_named(sources: Sequence[Source], search: Search, arguments: Sequence[str] = ()) -> Iterator[Sequence[Subject]]:
    """Yield the subjects of every source. `arguments` are for the one package among them.

    A source that fails becomes a subject that says so, unless all of them do.
    """
    places = list(dict.fromkeys(locate(one) for one in sources if not isinstance(one, Machine)))
    if arguments and sum(isinstance(place, Package) for place in places) != 1:
        raise BellglassError("What follows `--` is for the server of one package", "Name one npm: or pypi: source")
    paths = [place for place in places if isinstance(place, Path) and not _is_tar(place)]
    with ExitStack() as stack:
        found = list(stack.enter_context(kinds.to_vet(paths, search))) if paths or not sources else []
        for machine in (one for one in sources if isinstance(one, Machine)):
            from bellglass.subjects.installed.find import find

            found += stack.enter_context(find(machine, search))
        for place in places:
            try:
                if place not in paths:
                    found += _subjects(stack.enter_context(_opened(place, search)), search, arguments)
            except BellglassError as error:
                found.append(Unopened(name=Path(str(place)).name, source=str(place), fault=(error.cause, error.fix)))
        faults = [BellglassError(*one.fault) for one in found if isinstance(one, Unopened)]
        if faults and len(faults) == len(found):
            for fault in faults[:-1]:
                search.progress(f"bellglass: {fault}")
            raise faults[-1]
        yield found


def _is_tar(path: Path) -> bool:
    return path.name.lower().endswith(TAR_SUFFIXES) and path.is_file()


@contextmanager
def _opened(place: Path | Address, search: Search) -> Iterator[tuple[Fetched, Sequence[Subject]]]:
    if not isinstance(place, Path):
        search.progress(f"Fetching {place.address if isinstance(place, Repository) else place}")
    with ExitStack() as stack:
        fetched = stack.enter_context(open_archive(place) if isinstance(place, Path) else open_address(place))
        if fetched.pin:
            search.progress(f"Pinned {fetched.pin.source} at {fetched.pin.version}")
        try:
            # The options for servers are for a package's own.
            held = stack.enter_context(
                kinds.to_vet([fetched.path], replace(search, probe=None) if fetched.command else search)
            )
        except BellglassError as error:
            if not (isinstance(error, NothingToVetError) and (fetched.command or fetched.left_out)):
                raise error_as_fetched(error, fetched) from None
            held = ()
        yield fetched, held


def _subjects(opened: tuple[Fetched, Sequence[Subject]], search: Search, arguments: Sequence[str]) -> list[Subject]:
    fetched, held = opened
    found = as_fetched(held, fetched)
    if fetched.command and fetched.pin and (fetched.is_server or arguments or search.probe or not held):
        from bellglass.subjects.mcp.config import Server
        from bellglass.subjects.mcp.find import server_subject

        url = search.probe.url if search.probe else ""
        server = Server(fetched.pin.source.partition(":")[2], (*fetched.command, *arguments), Path.cwd(), url=url)
        subject = server_subject(server, search, one_of_many=False)
        return [replace(subject, source=fetched.shown, pin=fetched.pin), *found]
    if fetched.on_install:
        found.append(LeftOut(name="install", source=fetched.shown, pin=fetched.pin, unvetted=fetched.on_install))
    return found

"""Fetching a source into a temporary folder. Each way to fetch is imported only when it is used."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bellglass.errors import BellglassError
from bellglass.scratch import scratch_folder
from bellglass.subjects.sources.address import BUNDLE_SUFFIXES, Address, Download, Repository, parse, stem
from bellglass.subjects.sources.fetched import Fetched
from bellglass.subjects.subject import Pin


@contextmanager
def open_source(text: str, ref: str = "", folder: str = "") -> Iterator[Fetched]:
    """Fetch the repository, package or archive that a manifest names. Only the user may name a `file:` URL."""
    address = parse(text)
    if isinstance(address, Repository):
        address = address.at(ref or address.ref, f"{address.folder}/{folder}")
    if isinstance(address, Repository) and address.url.startswith("file:"):
        raise BellglassError(f"{address} is a folder of this machine, which a manifest may not name", "Vet it yourself")
    with open_address(address) as fetched:
        yield fetched


@contextmanager
def open_address(address: Address) -> Iterator[Fetched]:
    with scratch_folder() as scratch:
        yield _fetch(address, scratch)


@contextmanager
def open_archive(archive: Path) -> Iterator[Fetched]:
    from bellglass.subjects.sources.archive import unpack

    with scratch_folder() as scratch:
        unpack(archive, folder := scratch / "files" / stem(archive.name))
        yield Fetched(path=folder, shown=archive.as_posix())


def _fetch(address: Address, scratch: Path) -> Fetched:
    if isinstance(address, Repository):
        from bellglass.subjects.sources.git import fetch_repository

        return fetch_repository(address, scratch)
    if isinstance(address, Download):
        return _fetch_archive(address, scratch)
    if address.registry == "npm":
        from bellglass.subjects.sources.npm import fetch_npm

        return fetch_npm(address, scratch)
    from bellglass.subjects.sources.pypi import fetch_pypi

    return fetch_pypi(address, scratch)


def _fetch_archive(address: Download, scratch: Path) -> Fetched:
    from bellglass.subjects.sources.archive import unpack_folder
    from bellglass.subjects.sources.download import download

    name = Path(address.address).name
    if not (got := download(address.url, path := scratch / name, str(address), {})):
        raise BellglassError(f"{address} does not exist, or it needs a login", "Check the address")
    if not name.lower().endswith(BUNDLE_SUFFIXES):
        path = unpack_folder(path, scratch / "files" / stem(name), str(address))
    return Fetched(path=path, shown=str(address), pin=Pin(str(address), f"sha256:{got.sha256}"))

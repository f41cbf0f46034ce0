"""Jobs on Dask workers. Subjects travel out and records travel back as data, so no file system is shared."""

import dataclasses
import io
import pickle
import tarfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from msgspec.structs import replace

from bellglass.errors import BellglassError, install_extra
from bellglass.record import codec
from bellglass.runner.files import host_tree
from bellglass.sandbox.protocol import Node
from bellglass.scratch import scratch_folder
from bellglass.sweep.identity import host_files, own_version
from bellglass.sweep.jobs import Job, Result, execute_here
from bellglass.sweep.worker import Workers

_CONNECT_SECONDS = 10
_WORKERS = Workers()
"""Of a Dask worker, for as long as that lives."""


class Cluster:
    """A Dask scheduler. TLS settings come from Dask's own configuration."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise BellglassError("Dask is not installed", install_extra("cluster")) from None
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            fix = "Start `dask scheduler` there, and check Dask's TLS settings"
            raise BellglassError(f"Cannot reach the scheduler at {address}: {error}", fix) from None

    def threads(self) -> int:
        return sum(self._client.nthreads().values())

    def execute(self, job: Job, out: Path) -> Result:
        """As `execute_here`. If a worker dies, Dask gives its job to another."""
        try:
            parcel = _pack((f"{key}/{path.name}", path) for key, path in _travelling(job).items())
            future = self._client.submit(_on_worker, own_version(), pickle.dumps(job), parcel, key=f"run-{job.key}")
            try:
                result, record = future.result()
            finally:
                future.release()
            _unpack(record, out, links=False)
            return codec.loads(result, Result)
        except Exception as error:  # Dask raises here whatever the worker raised, or its own error for a lost one.
            return Result("error", f"The cluster could not run it: {type(error).__name__}: {error}"[:500])

    def close(self) -> None:
        self._client.close()


def _travelling(job: Job) -> dict[str, Path]:
    files = {key: Path(path) for key, path in host_files(job.spec).items()}
    return files | ({"subject": job.subject.files} if job.subject.files else {})


def _on_worker(version: str, pickled: bytes, parcel: bytes) -> tuple[bytes, bytes]:
    if version != own_version():
        raise RuntimeError(f"the worker has Bellglass {own_version()}, and the sweep {version}")
    job: Job = pickle.loads(pickled)
    with scratch_folder() as folder:
        _unpack(parcel, folder, links=True)
        moved: dict[str, Any] = {key: f"{folder}/{key}/{path.name}" for key, path in _travelling(job).items()}
        if "model" in moved:
            moved["model"] = f"{str(job.spec.model).partition(':')[0]}:{moved['model']}"
        moved["skills"] = tuple(moved.pop(f"skills/{number}") for number in range(len(job.spec.skills)))
        if copy := moved.pop("subject", None):
            job = replace(job, subject=dataclasses.replace(job.subject, files=Path(copy)))
        result = execute_here(_WORKERS, replace(job, spec=replace(job.spec, **moved)), folder / "record")
        return codec.dumps(result), _pack([] if result.verdict == "error" else [(".", folder / "record")])


def _pack(paths: Iterable[tuple[str, Path]]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for name, path in paths:
            for node in host_tree(path, name) if path.is_dir() else [Node(name, content=path)]:
                member = tarfile.TarInfo(node.path)
                member.mode, member.linkname = node.mode, node.target
                if isinstance(node.content, Path):
                    member.size = node.content.stat().st_size
                    with node.content.open("rb") as file:
                        archive.addfile(member, file)
                else:
                    member.type = tarfile.SYMTYPE if node.kind == "symlink" else tarfile.DIRTYPE
                    archive.addfile(member)
    return packed.getvalue()


def _unpack(packed: bytes, folder: Path, links: bool) -> None:
    """A worker runs hostile code, so nothing that it sends may land outside `folder`."""
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        # Links come last, so that nothing is written through one.
        for member in sorted(archive, key=tarfile.TarInfo.issym):
            name = PurePosixPath(member.name)
            if name.is_absolute() or ".." in name.parts:
                raise ValueError(f"{member.name} leads out of its folder")
            path = folder / name
            (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
            if member.issym() and links:
                path.symlink_to(member.linkname)
            elif member.isreg() and (content := archive.extractfile(member)):
                with path.open("xb") as file:
                    file.writelines(iter(lambda: content.read(1 << 20), b""))
                path.chmod(member.mode & 0o755)

"""Turning a distribution's kernel package into what a microVM boots: a bare ELF kernel and an initramfs."""

import gzip
import lzma
import re
import stat
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path

import zstandard

from bellglass.errors import BellglassError
from bellglass.sandbox.programs import call

_REBUILD = "Run `bellglass image build --force`"


def extract_vmlinux(bzimage: bytes) -> bytes:
    """Return the ELF kernel inside a bzImage. Firecracker boots nothing else, and QEMU boots it faster."""
    if bzimage[0x202:0x206] != b"HdrS":
        raise BellglassError("The kernel package holds no x86 kernel", _REBUILD)
    offset, length = struct.unpack_from("<II", bzimage, 0x248)
    start = (bzimage[0x1F1] + 1) * 512 + offset
    payload = bzimage[start : start + length]
    # The kernel's build appends the unpacked size to every format but gzip, which has it already.
    return _decompress(payload if payload.startswith(b"\x1f\x8b") else payload[:-4])


def _decompress(data: bytes) -> bytes:
    if data.startswith(b"\x1f\x8b"):
        return gzip.decompress(data)
    if data.startswith(b"\xfd7zXZ"):
        return lzma.decompress(data)
    if data.startswith(b"\x28\xb5\x2f\xfd"):
        return zstandard.ZstdDecompressor().decompressobj().decompress(data)
    if data.startswith(b"\x02\x21\x4c\x18"):
        return call(["lz4", "-dc"], _REBUILD, feed=data)
    return data


def load_order(tree: Path, names: Iterable[str]) -> dict[str, bytes]:
    """Return modules, each after those that it needs. One that has no file is built into the kernel."""
    files = {path.name.partition(".")[0].replace("-", "_"): path for path in tree.rglob("*.ko*")}
    ordered: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name in files and name not in ordered:
            module = _decompress(files[name].read_bytes())
            needs = re.search(rb"\0depends=([\w,-]*)\0", module)
            for need in (needs[1] if needs else b"").decode().replace("-", "_").split(","):
                add(need)
            ordered[name] = module

    for name in names:
        add(name)
    return ordered


def cpio(files: Mapping[str, bytes]) -> bytes:
    """Pack executable files, and the folders above them, as the kernel's `newc` archive."""
    folders = sorted({str(parent) for name in files for parent in Path(name).parents} - {"."})
    entries = [(name, stat.S_IFDIR | 0o755, b"") for name in folders]
    entries += [(name, stat.S_IFREG | 0o755, content) for name, content in files.items()]
    archive = bytearray()
    for inode, (name, mode, content) in enumerate([*entries, ("TRAILER!!!", 0, b"")], 1):
        fields = (inode, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
        for part in (b"070701" + b"".join(b"%08x" % field for field in fields) + name.encode() + b"\0", content):
            archive += part
            archive += bytes(-len(archive) % 4)
    return bytes(archive)

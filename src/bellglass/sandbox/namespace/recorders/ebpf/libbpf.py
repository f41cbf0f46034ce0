"""The little of libbpf that loads and attaches an object."""

import ctypes
import os
from collections.abc import Iterator
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path

_SIGNATURES: dict[str, tuple[type | None, list[type]]] = {
    "libbpf_set_print": (c_void_p, [c_void_p]),
    "bpf_object__open_file": (c_void_p, [c_char_p, c_void_p]),
    "bpf_object__load": (c_int, [c_void_p]),
    "bpf_object__close": (None, [c_void_p]),
    "bpf_object__find_map_by_name": (c_void_p, [c_void_p, c_char_p]),
    "bpf_object__next_program": (c_void_p, [c_void_p, c_void_p]),
    "bpf_map__set_initial_value": (c_int, [c_void_p, c_char_p, c_size_t]),
    "bpf_map__fd": (c_int, [c_void_p]),
    "bpf_map__max_entries": (c_int, [c_void_p]),
    "bpf_program__fd": (c_int, [c_void_p]),
    "bpf_program__attach": (c_void_p, [c_void_p]),
    "bpf_link__destroy": (c_int, [c_void_p]),
}


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL("libbpf.so.1", use_errno=True)
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    if not os.environ.get("BELLGLASS_DEBUG_EBPF"):
        library.libbpf_set_print(None)
    return library


def _require(worked: object, what: str) -> None:
    if not worked:
        raise OSError(f"cannot {what}: {os.strerror(ctypes.get_errno())}")


class Programs:
    """An object's programs, attached until `close` or the end of this process. Raises `OSError` if they cannot be."""

    def __init__(self, path: Path, data: bytes) -> None:
        """`data` is the first content of the object's global variables."""
        self._bpf = bpf = _library()
        self._links: list[int] = []
        self._object = bpf.bpf_object__open_file(bytes(path), None)
        _require(self._object, f"open {path.name}")
        try:
            _require(bpf.bpf_map__set_initial_value(self._map(".data"), data, len(data)) == 0, "set its settings")
            _require(bpf.bpf_object__load(self._object) == 0, "load its programs")
            for program in self._programs():
                link = bpf.bpf_program__attach(program)
                _require(link, "attach its programs")
                self._links.append(link)
        except OSError:
            self.close()
            raise

    def map_fd(self, name: str) -> int:
        return int(self._bpf.bpf_map__fd(self._map(name)))

    def map_size(self, name: str) -> int:
        return int(self._bpf.bpf_map__max_entries(self._map(name)))

    def skipped(self) -> int:
        """Return how often the kernel did not run a program, because it was already running on that CPU."""
        details = (Path(f"/proc/self/fdinfo/{self._bpf.bpf_program__fd(one)}").read_text() for one in self._programs())
        return sum(int(text.partition("recursion_misses:")[2].split()[0]) for text in details)

    def close(self) -> None:
        while self._links:
            self._bpf.bpf_link__destroy(self._links.pop())
        self._bpf.bpf_object__close(self._object)

    def _map(self, name: str) -> int:
        return int(self._bpf.bpf_object__find_map_by_name(self._object, name.encode()))

    def _programs(self) -> Iterator[int]:
        program = None
        while program := self._bpf.bpf_object__next_program(self._object, program):
            yield program

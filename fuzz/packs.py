"""A record's compressed files, which may come from anyone: `raw/packed.tar.zst` and the events."""

import io
from contextlib import suppress

import zstandard

from bellglass.capture.context import Context
from bellglass.capture.ebpf.parser import parse_ptrace
from bellglass.errors import BellglassError
from bellglass.loading.normalise import system_calls
from bellglass.record import codec, pack
from bellglass.record.expansion import skippable
from bellglass.record.record import EVENTS, PACK, Record
from bellglass.record.run import Run
from fuzz.inputs import folder_of

RUN = Run(recorder="ptrace")
LOG, OUTPUT = "raw/000.ptrace", "raw/stdout"


def packed(log):
    with folder_of({LOG: log, OUTPUT: log[::-1]}) as folder:
        pack.write_pack(file := io.BytesIO(), folder, [[LOG], [OUTPUT]])
    return file.getvalue()


def opened(name, content, use):
    # A new file can have the size, inode and time of the last one.
    pack._index.cache_clear()
    pack._frame.cache_clear()
    with folder_of({name: content}) as folder:
        return use(Record(folder, RUN))


def round_trip(log):
    def compare(record):
        start, length = sum(log[:2]), sum(log[2:4])
        assert b"".join(record.lines(LOG)) == log
        assert b"".join(record.read(OUTPUT, ((start, length),))) == log[::-1][start : start + length]
        found = list(system_calls(record, Context()))
        assert repr(found) == repr(list(parse_ptrace([log], Context())))
        return found

    return opened(PACK, packed(log), compare)


def read(content):
    def every_way(record):
        for name in (LOG, OUTPUT):
            whole = b"".join(record.read(name))
            assert len(whole) <= (record.size(name) or 0)
            assert b"".join(record.lines(name)) == whole
            assert not whole[9:] or b"".join(record.read(name, ((9, 20),))) == whole[9:29]
        return list(system_calls(record, Context()))

    with suppress(BellglassError):
        return opened(PACK, content, every_way)
    return None


def with_index(data):
    """The first line is the index before it is compressed, since damage after that seldom gets to be read."""
    index, _, frames = data.partition(b"\n")
    index = zstandard.compress(index)
    return read(frames + skippable(index + len(index).to_bytes(4, "little")))


def events(lines):
    with suppress(BellglassError):
        return opened(EVENTS, zstandard.compress(lines), lambda record: list(record.events()))
    return None


def seeds(log):
    """Return one input for each of `round_trip`, `read`, `with_index` and `events`."""
    content = packed(log)
    start = len(content) - 4 - int.from_bytes(content[-4:], "little")
    lines = b"".join(codec.dumps(event) + b"\n" for event in parse_ptrace([log], Context()))
    return log, content, zstandard.decompress(content[start:-4]) + b"\n" + content[: start - 8], lines

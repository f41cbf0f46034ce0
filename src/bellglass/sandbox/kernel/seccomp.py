"""Assembling and installing seccomp filters, as classic BPF. See <linux/filter.h> and <linux/seccomp.h>."""

import ctypes
import os
import re
import struct
from collections.abc import Collection, Mapping

from bellglass.capture.abi import I386, NEW_LISTENER, X32, X86_64
from bellglass.capture.syscalls import SYSCALLS
from bellglass.descriptors import checked
from bellglass.sandbox.kernel.libc import architecture, libc, syscall

Answer = tuple[tuple[int, int, int, int], ...]
"""Instructions that return on every path."""

SET_FILTER, _LOG, WAIT_KILLABLE = 1, 2, 32
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_LOAD_NUMBER, _LOAD_ARCHITECTURE = (_LOAD, 0, 0, 0), (_LOAD, 0, 0, 4)
_NO_NEW_PRIVILEGES = 38

ALLOW: Answer = ((_RETURN, 0, 0, 0x7FFF0000),)
NOTIFY: Answer = ((_RETURN, 0, 0, 0x7FC00000),)
TRACE: Answer = ((_RETURN, 0, 0, 0x7FF00000),)
_KILL: Answer = ((_RETURN, 0, 0, 0x80000000),)


def fail(error: int) -> Answer:
    return ((_RETURN, 0, 0, 0x00050000 | error),)


PRETEND = fail(0)
"""The call succeeds, and does nothing."""


def if_any_bit(index: int, bits: int, then: Answer) -> Answer:
    """Answer so if an argument has any of `bits`, and otherwise allow the call."""
    return ((_LOAD, 0, 0, 16 + 8 * index), (_IF_ANY_BIT, 0, len(then), bits), *then, *ALLOW)


def if_not_null(index: int, then: Answer) -> Answer:
    """Answer so if either half of a pointer is set, and otherwise allow the call."""
    return (*if_any_bit(index, 0xFFFFFFFF, then)[:-1], (_LOAD, 0, 0, 20 + 8 * index), *_if(_IF_EQUAL, 0, ALLOW), *then)


def if_among(index: int, values: Collection[int], then: Answer, otherwise: Answer, mask: int = 0xFFFFFFFF) -> Answer:
    cases = (step for value in values for step in _if(_IF_EQUAL, value, then))
    return ((_LOAD, 0, 0, 16 + 8 * index), (_AND, 0, 0, mask), *cases, *otherwise)


def assemble(
    rules: Mapping[str, Answer], foreign: Mapping[str, Answer] | None = None, rest: Answer = ALLOW, x32: Answer = ()
) -> bytes:
    """Return a filter that answers calls by their names in the table, and allows all others.

    32-bit and x32 programs have numbers of their own, which must be no way round it. They get the same answers, or
    else those in `foreign`. `rest` is for their other calls, and `x32`, if given, for all of x32's. A program whose
    numbers the table lacks, as for 32-bit ARM, is killed at its first call.
    """
    own, foreign = architecture(), rules if foreign is None else foreign
    x32 = _if(_IF_AT_LEAST, X32, x32 or _cases(foreign, own, X32) + rest)
    program = (_LOAD_ARCHITECTURE, *_if(_IF_EQUAL, own, (_LOAD_NUMBER, *x32, *_cases(rules, own), *ALLOW)))
    if own == X86_64:
        program += _if(_IF_EQUAL, I386, (_LOAD_NUMBER, *_cases(foreign, I386), *rest))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program + _KILL)


def _if(test: int, value: int, then: Answer) -> Answer:
    return ((test, 0, len(then), value), *then)


def _cases(rules: Mapping[str, Answer], arch: int, bit: int = 0) -> Answer:
    known = ((SYSCALLS[name].numbers, answer) for name, answer in rules.items() if arch in SYSCALLS[name].numbers)
    return tuple(step for numbers, answer in known for step in _if(_IF_EQUAL, numbers[arch] | bit, answer))


def install(program: bytes, *, listen: bool = False, log: bool = False) -> int:
    """Put a filter on the calling thread, and return its listener if one is asked for. `log` audits refusals."""
    instructions = ctypes.create_string_buffer(program)
    description = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    checked(libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    return syscall("seccomp", SET_FILTER, _listening() * listen | _LOG * log, description)


def _listening() -> int:
    """Since Linux 5.19, a call that the listener has taken up can be kept from failing with `EINTR`."""
    release = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return NEW_LISTENER | WAIT_KILLABLE * (release >= (5, 19))

"""A seccomp filter for commands that have a quota: it denies the ways round measuring them.

Reserving space fills a disk faster than any measurement, and programs that are denied it write
instead. System V memory belongs to no process. A process that is not dumpable hides its files.
"""

import functools
import struct
from typing import NamedTuple


class _Numbers(NamedTuple):
    fallocate: int
    ioctl: int
    prctl: int
    absent: tuple[int, ...]  # shmget, and `ipc` where it is another way to it.


_GENERIC = _Numbers(47, 29, 167, (194,))
_ARCHITECTURES = {
    0xC000003E: _Numbers(285, 16, 157, (29,)),  # x86-64
    0x40000003: _Numbers(324, 54, 172, (395, 117)),  # i386
    0x40000028: _Numbers(352, 54, 172, (307,)),  # ARM
    0xC00000B7: _GENERIC,  # AArch64
    0xC00000F3: _GENERIC,  # RISC-V
}
_IO_URING_SETUP = 425  # Everywhere. A ring can reserve space, and hold files.
_X32 = 0x40000000  # From here on, the numbers are another calling convention's.
# The low half of FS_IOC_RESVSP, RESVSP64 and ZERO_RANGE, and of XFS's ALLOCSP and ALLOCSP64.
_RESERVING = (0x5828, 0x582A, 0x5839, 0x580A, 0x5824)
_PR_SET_DUMPABLE = 4

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST, _SECOND = 0, 4, 16, 24  # Offsets in `seccomp_data`.
_ALLOW, _PRETEND = 0x7FFF0000, 0x00050000
_ABSENT, _UNSUPPORTED = _PRETEND + 38, _PRETEND + 95  # Linux's ENOSYS and EOPNOTSUPP.

_Step = tuple[int, int, int, int]


@functools.cache
def program() -> bytes:
    """Assemble the filter, as classic BPF."""
    steps = [_step(_LOAD, _ARCHITECTURE)]
    for architecture, numbers in _ARCHITECTURES.items():
        steps += _if(architecture, _rules(numbers))
    return b"".join(struct.pack("<HBBI", *each) for each in [*steps, _step(_RETURN, _ALLOW)])


def _rules(numbers: _Numbers) -> list[_Step]:
    allow = _step(_RETURN, _ALLOW)
    ioctl = [_step(_LOAD, _SECOND), _step(_AND, 0xFFFF), *_answer(_RESERVING, _UNSUPPORTED), allow]
    prctl = [_step(_LOAD, _FIRST), *_answer((_PR_SET_DUMPABLE,), _PRETEND), allow]
    return [
        _step(_LOAD, _NUMBER),
        *_if(_X32, [_step(_RETURN, _ABSENT)], _IF_AT_LEAST),
        *_answer((numbers.fallocate,), _UNSUPPORTED),
        *_answer((*numbers.absent, _IO_URING_SETUP), _ABSENT),
        *_if(numbers.ioctl, ioctl),
        *_if(numbers.prctl, prctl),
        allow,
    ]


def _answer(values: tuple[int, ...], verdict: int) -> list[_Step]:
    return [step for value in values for step in _if(value, [_step(_RETURN, verdict)])]


def _if(value: int, then: list[_Step], test: int = _IF_EQUAL) -> list[_Step]:
    return [(test, 0, len(then), value), *then]


def _step(code: int, value: int) -> _Step:
    return code, 0, 0, value

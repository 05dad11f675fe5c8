"""Measures what a command holds beside its processes' memory and its workspace's files.

It runs in containers too, as a program, so it uses only the standard library. All of it blocks,
and finds nothing on a system without /proc.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

_MOST_FILES = 50_000
_FOLDER = getattr(os, "O_PATH", 0) | os.O_DIRECTORY | os.O_NOFOLLOW  # Whatever its mode is.
_BLOCK = 512
_INODE = 1024  # What the kernel keeps for each file in memory, roughly.


def nameless_files(pids: Iterable[int], workspace: Path) -> tuple[int, int]:
    """Count the bytes of open files that have no name: those in memory, and those on the disk."""
    device, seen, in_memory, on_disk = workspace.stat().st_dev, set(), 0, 0
    for path in itertools.islice(_open_files(pids), _MOST_FILES):
        with contextlib.suppress(OSError):
            found = path.stat()
            identity = found.st_dev, found.st_ino
            if found.st_nlink or not stat.S_ISREG(found.st_mode) or identity in seen:
                continue
            seen.add(identity)
            if found.st_dev == device:
                on_disk += found.st_blocks * _BLOCK
            elif str(path.readlink()).startswith("/memfd:"):
                in_memory += found.st_blocks * _BLOCK
    return in_memory, on_disk


def scratch_bytes(pids: Iterable[int]) -> int:
    """Count what a sandbox's own /tmp and /dev/shm hold."""
    for pid in pids:
        with contextlib.suppress(OSError):
            return sum(_filled(pid, folder) for folder in ("/tmp", "/dev/shm"))
    return 0


def proportional_memory(pid: int) -> tuple[int, int]:
    """Give a process's part of the pages that it uses, and of those in files in memory."""
    fields = _fields(Path(f"/proc/{pid}/smaps_rollup"))
    return fields.get("Pss:", 0) * 1024, fields.get("Pss_Shmem:", 0) * 1024


def _filled(pid: int, folder: str) -> int:
    handle = os.open(f"/proc/{pid}/root{folder}", _FOLDER)
    try:
        if os.fstat(handle).st_dev == Path(folder).stat().st_dev:  # It is the machine's.
            return 0
        room = os.fstatvfs(handle)
    finally:
        os.close(handle)
    return (room.f_blocks - room.f_bfree) * room.f_frsize + (room.f_files - room.f_ffree) * _INODE


def _open_files(pids: Iterable[int]) -> Iterator[Path]:
    for pid in pids:
        with contextlib.suppress(OSError):
            yield from Path(f"/proc/{pid}/fd").iterdir()


def _fields(path: Path) -> dict[str, int]:
    rows = (line.split() for line in path.read_text().splitlines())
    return {row[0]: int(row[1]) for row in rows if row[1].isdigit()}


def _container_memory() -> int:
    """Read the control group's count, in version 2 or 1, without what is only cached."""
    for name in ("memory.stat", "memory/memory.stat"):
        with contextlib.suppress(OSError):
            fields = _fields(Path("/sys/fs/cgroup", name))
            return sum(fields.get(key, 0) for key in ("anon", "rss", "shmem"))
    return 0


if __name__ == "__main__":
    everyone = [int(path.name) for path in Path("/proc").iterdir() if path.name.isdigit()]
    print(_container_memory(), nameless_files(everyone, Path(sys.argv[1]))[1])

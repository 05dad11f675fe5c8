"""Runs a command's processes on this machine, and holds them to their caps.

The tree is measured, because no resource limit does the job: the one on processes does not bind
root, and those on memory count each process alone and break programs that only reserve addresses.
"""

import asyncio
import contextlib
import os
import signal
from collections.abc import Mapping, Sequence
from typing import cast

from core.sandbox.capture import Capture
from core.sandbox.sandbox import Cap, Cell

_MEASURE_SECONDS = 0.1
_ENDING_SECONDS = 10


class _Watch(asyncio.SubprocessProtocol):
    def __init__(self, stdout: Capture, stderr: Capture) -> None:
        self._streams = {1: stdout, 2: stderr}
        self.exited = asyncio.get_running_loop().create_future()
        self.drained = asyncio.get_running_loop().create_future()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._streams[fd].write(data)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set_result(None)


async def run_tree(
    argv: Sequence[str],
    variables: Mapping[str, str],
    script: bytes,
    cell: Cell,
    stdout: Capture,
    stderr: Capture,
    *,
    stop: signal.Signals,
    files: Sequence[int] = (),
) -> int | Cap:
    """`argv` reads the script, and ends all its descendants when it exits or gets `stop`."""
    transport, watch = await asyncio.get_running_loop().subprocess_exec(
        lambda: _Watch(stdout, stderr),
        *argv,
        env=variables,
        cwd="/",
        start_new_session=True,
        pass_fds=files,
    )
    pid = transport.get_pid()
    stdin = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
    try:
        stdin.write(script + b"\0")
        while True:
            await asyncio.wait([watch.exited], timeout=_MEASURE_SECONDS)
            if (code := transport.get_returncode()) is not None:
                return code if code >= 0 else 128 - code
            if cap := await asyncio.to_thread(exceeded, pid, cell.memory_bytes, cell.processes):
                return cap
    finally:
        if transport.get_returncode() is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, stop)
        if not stdin.is_closing():
            stdin.abort()
        try:
            await asyncio.wait([watch.drained], timeout=_ENDING_SECONDS)
        finally:
            transport.close()


def exceeded(pid: int, memory_bytes: int, processes: int) -> Cap | None:
    """The cap that the descendants of `pid` are past. Threads count as processes, as in Docker."""
    import psutil

    try:
        tree = psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return None
    threads, resident = 0, {}
    for process in tree:
        with contextlib.suppress(psutil.Error):
            threads += process.num_threads()
            resident[process] = process.memory_info().rss
        if threads > processes:
            return Cap.PROCESSES
    if sum(resident.values()) <= memory_bytes:
        return None
    # Forked workers share most of their pages. Counting each page once is slower, so it comes last.
    total = 0
    for process, size in resident.items():
        try:
            total += getattr(process.memory_full_info(), "pss", size)
        except psutil.AccessDenied:
            total += size
        except psutil.Error:
            continue
    return Cap.MEMORY if total > memory_bytes else None

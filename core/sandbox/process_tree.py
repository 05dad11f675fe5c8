"""Runs a command's processes on this machine, and holds them to their caps.

The tree is measured, because no resource limit does the job: the one on processes does not bind
root, and those on memory count each process alone and break programs that only reserve addresses.
"""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from core.base.processes import Grace, start
from core.sandbox.sandbox import Cap, Command, Policy

_MEASURE_SECONDS = 0.1
_ENDING_SECONDS = 10


async def run_tree(
    argv: Sequence[str],
    variables: Mapping[str, str],
    command: Command,
    policy: Policy,
    *,
    term_seconds: float = 0,
    files: Sequence[int] = (),
) -> int | Cap:
    """Feed the script to `argv`, whose descendants must all end with it.

    One that has to kill them itself gets SIGTERM first, and `term_seconds` to do so.
    """
    grace = Grace(after_term=term_seconds, after_kill=_ENDING_SECONDS)
    stdout, stderr = command.stdout, command.stderr
    async with await start(
        argv, env=variables, cwd=Path("/"), stdout=stdout, stderr=stderr, files=files, grace=grace
    ) as child:
        child.stdin.write(command.script + b"\0")
        while (code := await child.wait(_MEASURE_SECONDS)) is None:
            if cap := await asyncio.to_thread(_exceeded, child.pid, policy):
                return cap
    return code if code >= 0 else 128 - code


def _exceeded(pid: int, policy: Policy) -> Cap | None:
    """Find a cap that the descendants of `pid` are past. Threads count too, as in Docker."""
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
        if threads > policy.processes:
            return Cap.PROCESSES
    if sum(resident.values()) <= policy.memory_bytes:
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
    return Cap.MEMORY if total > policy.memory_bytes else None

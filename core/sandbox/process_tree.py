"""Runs a command's processes on this machine, and holds them to their caps.

The tree is measured, because no resource limit does the job: the one on processes does not bind
root, and those on memory count each process alone and break programs that only reserve addresses.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

from core.base.processes import Grace, start
from core.sandbox.sandbox import Cap, Command, Policy, Usage
from core.sandbox.usage import nameless_files, proportional_memory, scratch_bytes

_MEASURE_SECONDS = 0.1
_ENDING_SECONDS = 10
_NEGLIGIBLE_BYTES = 2**26


async def run_tree(
    argv: Sequence[str],
    variables: Mapping[str, str],
    command: Command,
    policy: Policy,
    *,
    term_seconds: float = 0,
    files: Sequence[int] = (),
    prepare: Callable[[], Awaitable[None]] | None = None,
) -> int | Cap:
    """Feed the script to `argv`, whose descendants must all end with it.

    One that has to kill them itself gets SIGTERM first, and `term_seconds` to do so. `prepare` is
    awaited between the start and the script.
    """
    grace = Grace(after_term=term_seconds, after_kill=_ENDING_SECONDS)
    stdout, stderr = command.stdout, command.stderr
    async with await start(
        argv, env=variables, cwd=Path("/"), stdout=stdout, stderr=stderr, files=files, grace=grace
    ) as child:
        if prepare:
            await prepare()
        child.stdin.write(command.script + b"\0")
        while (code := await child.wait(_MEASURE_SECONDS)) is None:
            if cap := await asyncio.to_thread(_exceeded, child.pid, policy, command.usage):
                return cap
    return code if code >= 0 else 128 - code


def _exceeded(pid: int, policy: Policy, usage: Usage) -> Cap | None:
    """Measure the descendants of `pid`, and find a cap that they are past.

    Threads count too, and files in memory, as in Docker.
    """
    import psutil

    try:
        tree = psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return None
    threads, resident = 0, {}
    for process in tree:
        with contextlib.suppress(psutil.Error):
            threads += process.num_threads()
            resident[process.pid] = process.memory_info().rss
        if threads > policy.processes:
            return Cap.PROCESSES
    files = scratch_bytes(resident)
    with contextlib.suppress(OSError):  # The workspace was deleted.
        in_memory, usage.deleted = nameless_files(resident, policy.workspace)
        files += in_memory
    sizes = [*resident.values(), files]
    # Forked workers share most of their pages. Counting each page once is slower, so it comes last.
    may_mislead = policy.has_quota and sum(sizes) - max(sizes) > _NEGLIGIBLE_BYTES
    is_exact_needed = may_mislead or sum(sizes) > policy.memory_bytes
    usage.memory = _each_page_once(resident, files) if is_exact_needed else sum(sizes)
    return Cap.MEMORY if usage.memory > policy.memory_bytes else None


def _each_page_once(resident: Mapping[int, int], files: int) -> int:
    import psutil

    total = mapped_files = 0
    for pid, size in resident.items():
        try:
            own, in_files = proportional_memory(pid)
        except ProcessLookupError:
            continue
        except OSError:
            own, in_files = size if psutil.pid_exists(pid) else 0, 0
        total, mapped_files = total + own, mapped_files + in_files
    return total + max(0, files - mapped_files)

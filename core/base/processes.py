"""Runs child processes: to their end with `run`, or beside the caller with `start`.

A child leads a session of its own, so it has no terminal to ask on, and its process group is
killed as soon as it has exited. A cancelled caller goes on only when the child is gone.
"""

import asyncio
import contextlib
import math
import os
import re
import signal
import sys
from asyncio.subprocess import SubprocessStreamProtocol
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from core.base.script_jobs import LENGTH_BYTES
from core.base.shares import Shares, Size
from core.base.tasks import uninterrupted

_BUFFER_BYTES = 2**16
_SCRIPT_OUTPUT_BYTES = 2**28
# The limit on processor time ends a script even if the service is no longer there to.
_LIMITED = 'ulimit -t "$1"; ulimit -v "$2"; shift 2; exec "$@"'  # macOS refuses the second.
# The machine's processors and memory are one resource, whichever script uses them.
_SCRIPTS = Shares(Size(total=6, reserve=2, per_chat=3, per_speaker=2))
_SCRIPT_VARIABLES = ("HOME", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH")
_DOWNLOAD_VARIABLES = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|LANGUAGE|TZ|TMPDIR|(HTTPS?|ALL|NO|WSS?)_PROXY"
    r"|(REQUESTS|CURL)_CA_BUNDLE|(LC|XDG|SSL_CERT|PIP|HF|UV(?!_PUBLISH))_\w+",
    re.IGNORECASE,
)


class Capture:
    """Keeps the head and the tail of a stream, `limit` bytes in all."""

    def __init__(self, limit: int = _BUFFER_BYTES) -> None:
        self._head, self._tail = bytearray(), bytearray()
        self._head_limit, self._tail_limit = limit // 2, limit - limit // 2
        self.dropped = 0

    def write(self, data: bytes) -> None:
        room = self._head_limit - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if (excess := len(self._tail) - self._tail_limit) > 0:
            del self._tail[:excess]
            self.dropped += excess

    def content(self) -> bytes:
        gap = f"\n[... {self.dropped} bytes left out ...]\n".encode() if self.dropped else b""
        return b"".join((self._head, gap, self._tail))

    def text(self) -> str:
        return self.content().decode(errors="replace")


@dataclass(frozen=True)
class Grace:
    """The seconds that stopping a child waits, at most, after each of its steps."""

    after_input: float = 0  # Its input is closed.
    after_term: float = 0  # Its group gets SIGTERM.
    after_kill: float = 1  # Its group gets SIGKILL. This wait is for the end of its output too.


_AT_ONCE = Grace()


class Child(SubprocessStreamProtocol):
    """A running process. `async with` stops it at the end of the block."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader
    stderr: asyncio.StreamReader

    def __init__(self, captures: Mapping[int, Capture | None], grace: Grace) -> None:
        super().__init__(_BUFFER_BYTES, loop := asyncio.get_running_loop())
        self.pid = 0
        # Unlike asyncio's `Process.wait`, it does not wait for others that share the pipes.
        self.exited: asyncio.Future[int] = loop.create_future()
        self._output_ended = {fd: loop.create_future() for fd in captures}
        self._captures, self._grace = captures, grace

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.stop()

    async def write(self, data: bytes) -> None:
        """Write to its input, and wait while it is behind. Raises `ConnectionError`."""
        if self.stdin.is_closing():
            raise ConnectionError
        self.stdin.write(data)
        await self.stdin.drain()

    async def wait(self, seconds: float | None = None) -> int | None:
        """Return its exit code, or None if it still runs after `seconds`."""
        if not self.exited.done():
            await asyncio.wait([self.exited], timeout=seconds)
        return self.exited.result() if self.exited.done() else None

    async def stop(self) -> None:
        """End it and its group by the steps of its `Grace`, and close its pipes."""
        if self.pid:
            await uninterrupted(self._stop())

    async def _stop(self) -> None:
        grace = self._grace
        if not self.stdin.is_closing():
            self.stdin.transport.abort()
        if grace.after_input:
            await self.wait(grace.after_input)
        if grace.after_term:
            self._signal(signal.SIGTERM)
            await self.wait(grace.after_term)
        self._signal(signal.SIGKILL)
        await asyncio.wait([self.exited, *self._output_ended.values()], timeout=grace.after_kill)
        self._pipes.close()

    def _signal(self, number: signal.Signals) -> None:
        if not self.exited.done():  # Later on, the id may be another process's.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    # The event loop calls the rest.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        super().connection_made(transport)
        self._pipes, self.pid = transport, transport.get_pid()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if capture := self._captures[fd]:
            capture.write(data)
        else:
            super().pipe_data_received(fd, data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        super().pipe_connection_lost(fd, exc)
        if fd in self._output_ended:
            self._output_ended[fd].set_result(None)

    def process_exited(self) -> None:
        self._signal(signal.SIGKILL)
        self.exited.set_result(self._pipes.get_returncode() or 0)
        super().process_exited()


async def start(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    cwd: Path | None = None,
    stdout: Capture | None = None,
    stderr: Capture | None = None,
    files: Sequence[int] = (),
    grace: Grace = _AT_ONCE,
) -> Child:
    """Start a program, or raise `OSError`. The caller reads each stream that has no `Capture`."""
    child = Child({1: stdout, 2: stderr}, grace)
    starting = asyncio.get_running_loop().subprocess_exec(
        lambda: child, *argv, env=env, cwd=cwd, pass_fds=files, start_new_session=True
    )
    try:
        await uninterrupted(starting)
    except asyncio.CancelledError:
        await child.stop()
        raise
    return child


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: Capture
    stderr: Capture


async def run(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    seconds: float,
    cwd: Path | None = None,
    given: bytes = b"",
    limit: int = _BUFFER_BYTES,
) -> Finished:
    """Run a program on the input `given`, keeping `limit` bytes of its standard output.

    Raises `TimeoutError` after `seconds`, and another `OSError` if it cannot be started.
    """
    stdout, stderr = Capture(limit), Capture()
    async with await start(argv, env=env, cwd=cwd, stdout=stdout, stderr=stderr) as child:
        child.stdin.write(given)
        child.stdin.close()
        if (code := await child.wait(seconds)) is None:
            raise TimeoutError
    return Finished(code, stdout, stderr)


def inherited(names: Sequence[str]) -> dict[str, str]:
    """Pick those of the service's environment variables that a child may see."""
    return {name: os.environ[name] for name in names if name in os.environ}


def for_downloads(environ: Mapping[str, str]) -> dict[str, str]:
    """Pick the variables of a child that downloads: proxies, mirrors, certificates, the locale."""
    return {key: value for key, value in environ.items() if _DOWNLOAD_VARIABLES.fullmatch(key)}


async def start_script(script: Path, *arguments: str) -> Child:
    """Start one of our own Python scripts, with none of the service's secrets."""
    env = inherited(_SCRIPT_VARIABLES)
    return await start(python(script, *arguments), env=env, stderr=Capture(0))


async def run_script(
    script: Path, *, given: bytes, seconds: float, memory_bytes: int | None = None
) -> bytes | None:
    """Return what one of our own scripts prints, or None if it crashes or passes a limit.

    This is for work whose cost a file or a pattern decides, since a thread cannot be ended.
    It waits for its claimant's turn, and `seconds` count from then.
    """
    argv = _limited(script, math.ceil(seconds) + 30, memory_bytes)
    env = inherited(_SCRIPT_VARIABLES)
    try:
        async with _SCRIPTS.claim():
            limit = _SCRIPT_OUTPUT_BYTES
            done = await run(argv, env=env, seconds=seconds, given=given, limit=limit)
    except TimeoutError:
        return None
    return None if done.code or done.stdout.dropped else done.stdout.content()


class ScriptServer:
    """Like `run_script`, for many jobs: the script is started once, and calls `script_jobs.serve`.

    It holds a share only during a job. After a job that fails or is cancelled, it is started anew.
    """

    def __init__(self, script: Path, memory_bytes: int | None) -> None:
        self._argv = _limited(script, None, memory_bytes)
        self._child: Child | None = None
        self._one_at_a_time = asyncio.Lock()

    async def ask(self, job: bytes, given: bytes, *, seconds: float) -> bytes | None:
        """Return the script's answer, or None if it crashes or passes a limit."""
        async with self._one_at_a_time, _SCRIPTS.claim():
            if not self._child or self._child.exited.done():
                await self.stop()
                env = inherited(_SCRIPT_VARIABLES)
                self._child = await start(self._argv, env=env, stderr=Capture(0))
            child, retiring = self._child, True
            try:
                async with asyncio.timeout(seconds):
                    for field in (b"%d" % math.ceil(seconds), job, given):
                        await child.write(len(field).to_bytes(LENGTH_BYTES))
                        await child.write(field)
                    head = await child.stdout.readexactly(1 + LENGTH_BYTES)
                    if (size := int.from_bytes(head[1:])) > _SCRIPT_OUTPUT_BYTES:
                        return None
                    output, retiring = await child.stdout.readexactly(size), bool(head[0])
                    return output
            except (TimeoutError, ConnectionError, asyncio.IncompleteReadError):
                return None
            finally:
                if retiring:
                    await self.stop()

    async def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            await child.stop()


def _limited(script: Path, seconds: int | None, memory_bytes: int | None) -> list[str]:
    limits = (seconds, memory_bytes and memory_bytes // 1024)
    words = (str(limit or "unlimited") for limit in limits)
    return ["/bin/sh", "-c", _LIMITED, "sh", *words, *python(script)]


def python(script: Path, *arguments: str) -> list[str]:
    """Give the command line that runs one of our own scripts."""
    return [sys.executable, "-P", "-B", str(script), *arguments]

"""A server as a child process.

The SDK has such a transport, but it sets no limit on a line, cannot mask what the server prints,
and leaves a server that ignores the end of its input running when the service is killed.
"""

import asyncio
import contextlib
import os
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from core.base.texts import Problem, Text
from core.net.proxies import with_proxies
from core.tools.mcp.config import Program
from core.tools.mcp.log import ServerLog

Streams = tuple[ObjectReceiveStream[SessionMessage | Exception], ObjectSendStream[SessionMessage]]

_GRACE_SECONDS = 1.0
_INHERITED = {
    *("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LANG", "LC_ALL", "TZ", "TMPDIR"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"),
    *("NPM_CONFIG_REGISTRY", "UV_DEFAULT_INDEX"),  # Mirrors, from which npx and uvx fetch a server.
}
# Leads the server's process group, and ends it when the service's end of the pipe closes.
_WATCHDOG = "trap '' TERM HUP INT; read -r _; kill -TERM 0; sleep 1; kill -KILL 0"


@contextlib.asynccontextmanager
async def stdio_transport(
    program: Program, log: ServerLog, line_bytes: int, lose: Callable[[Text], None]
) -> AsyncIterator[Streams]:
    """Calls `lose` with the cause when the process can no longer be talked to."""
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](0)
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage](0)

    async def read(process: Process) -> None:
        assert process.stdout
        try:
            while line := await _next_line(process.stdout, line_bytes):
                try:
                    message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                except ValueError:
                    await log.add(line)  # Many servers print a banner or their log here.
                else:
                    with contextlib.suppress(anyio.BrokenResourceError):
                        await to_client.send(SessionMessage(message))
        except ValueError:
            lose(Text("mcp.long_message", limit=line_bytes))
        else:
            await _ended(process, _GRACE_SECONDS)
            await conclude(process)

    async def write(process: Process) -> None:
        assert process.stdin
        async for sent in from_client:
            line = sent.message.model_dump_json(by_alias=True, exclude_unset=True)
            with contextlib.suppress(OSError):  # The reader reports its end.
                process.stdin.write(f"{line}\n".encode())
                await process.stdin.drain()

    async def outlive(process: Process) -> None:
        """A child of the server may hold the pipes open after it."""
        while not await _ended(process, 0):  # noqa: ASYNC110 (see _ended)
            await asyncio.sleep(_GRACE_SECONDS)
        await conclude(process)

    async def conclude(process: Process) -> None:
        await asyncio.sleep(0.05)  # Lets a last answer through.
        await asyncio.wait([complaints], timeout=_GRACE_SECONDS)
        code = process.returncode
        lose(Text("mcp.closed") if code is None else Text("mcp.exited", code=code))

    with to_client, incoming, outgoing, from_client:
        async with _running(program) as process, anyio.create_task_group() as tasks:
            complaints = asyncio.create_task(_keep_stderr(process, log))
            for job in (read, write, outlive):
                tasks.start_soon(job, process)
            try:
                yield incoming, outgoing
            finally:
                tasks.cancel_scope.cancel()
                complaints.cancel()


@contextlib.asynccontextmanager
async def _running(program: Program) -> AsyncIterator[Process]:
    env = with_proxies({k: v for k, v in os.environ.items() if k.upper() in _INHERITED})
    # The service's own environment has uvx, which many servers are started with.
    env["PATH"] = f"{env.get('PATH', os.defpath)}{os.pathsep}{Path(sys.executable).parent}"
    with anyio.CancelScope(shield=True):
        watchdog = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _WATCHDOG), stdin=PIPE, stderr=DEVNULL, env=env, process_group=0
        )
    process = None
    try:
        with anyio.CancelScope(shield=True):
            process = await _start(program, env | program.env, watchdog.pid)
        assert process
        yield process
    finally:
        with anyio.CancelScope(shield=True):
            await _stop(process, watchdog)


async def _start(program: Program, env: dict[str, str], group: int) -> Process:
    try:
        if program.owns_folder:
            await asyncio.to_thread(program.folder.mkdir, parents=True, exist_ok=True)
        if not await asyncio.to_thread(program.folder.is_dir):
            raise Problem(Text("mcp.no_folder", folder=program.folder))
        return await asyncio.create_subprocess_exec(
            *program.command,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            env=env,
            cwd=program.folder,
            process_group=group,
        )
    except FileNotFoundError:
        raise Problem(Text("mcp.no_program", command=program.command[0])) from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise Problem(Text("mcp.cannot_start", command=program.command[0], cause=cause)) from None


async def _stop(process: Process | None, watchdog: Process) -> None:
    """As the protocol asks: the end of its input, then SIGTERM, then SIGKILL."""

    def signal_all(number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(watchdog.pid, number)

    try:
        if process and process.stdin:
            process.stdin.close()
            await _ended(process, _GRACE_SECONDS)
            signal_all(signal.SIGTERM)
            await _ended(process, _GRACE_SECONDS)
    finally:
        signal_all(signal.SIGKILL)
    await watchdog.communicate(b"")
    if process:
        with contextlib.suppress(ProcessLookupError):
            if process.returncode is None:
                process.kill()  # It may have left the group.
        await _ended(process, _GRACE_SECONDS)
        process._transport.close()  # type: ignore[attr-defined]  # Nothing public closes the pipes.


async def _ended(process: Process, seconds: float) -> bool:
    """`Process.wait` would also wait for everything that shares the process's pipes."""
    deadline = anyio.current_time() + seconds
    while process.returncode is None and anyio.current_time() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    return process.returncode is not None


async def _next_line(stream: asyncio.StreamReader, most: int) -> bytes:
    """Raises ValueError past `most`. As the stream's own limit, twice that would be read ahead."""
    line = bytearray()
    while not line.endswith(b"\n") and not stream.at_eof():
        try:
            line += await stream.readuntil(b"\n")
        except asyncio.LimitOverrunError as overrun:
            line += await stream.read(overrun.consumed)
        except asyncio.IncompleteReadError as end:
            line += end.partial
        if len(line) > most:
            raise ValueError("line too long")
    return bytes(line)


async def _keep_stderr(process: Process, log: ServerLog) -> None:
    assert process.stderr
    rest = b""
    while chunk := await process.stderr.read(2**16):
        lines, newline, rest = (rest + chunk).rpartition(b"\n")
        rest = rest[: 2**16]
        await log.add(lines + newline)
    await log.add(rest)

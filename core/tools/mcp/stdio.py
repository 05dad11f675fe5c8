"""Talks to a server that runs as a child process.

The SDK has such a transport, but it sets no limit on a line, cannot mask what the server prints,
and leaves a server that ignores the end of its input running when the service is killed.
"""

import asyncio
import contextlib
import os
import sys
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from core.base.lines import TooLong, lines
from core.base.processes import Child, Grace, start
from core.base.texts import Problem, Text
from core.net.proxies import with_proxies
from core.tools.mcp.causes import CLOSED, HEAVY
from core.tools.mcp.config import Program
from core.tools.mcp.log import ServerLog

Streams = tuple[ObjectReceiveStream[SessionMessage | Exception], ObjectSendStream[SessionMessage]]

_GRACE_SECONDS = 1.0
_GRACE = Grace(after_input=_GRACE_SECONDS, after_term=_GRACE_SECONDS)  # As the protocol asks.
_INHERITED = {
    *("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LANG", "LC_ALL", "TZ", "TMPDIR"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"),
    *("NPM_CONFIG_REGISTRY", "UV_DEFAULT_INDEX"),  # Mirrors, from which npx and uvx fetch a server.
}
# Ends the server's process group when its own input closes, as it does if the service is killed.
_WATCHDOG = "read -r group || exit; read -r _; kill -TERM -$group; sleep 1; kill -KILL -$group"


@contextlib.asynccontextmanager
async def stdio_transport(
    program: Program, log: ServerLog, line_bytes: int, lose: Callable[[Text], None]
) -> AsyncIterator[Streams]:
    """Run the server for a block. `lose` gets the cause when it can no longer be talked to."""
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](0)
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage](0)
    stderr_ended = anyio.Event()

    async def read(server: Child) -> None:
        async for line in lines(server.stdout, line_bytes):
            if isinstance(line, TooLong):
                lose(HEAVY if line.is_heavy else Text("mcp.long_message", limit=line_bytes))
                return
            try:
                message = jsonrpc_message_adapter.validate_json(line, by_name=False)
            except ValueError:
                await log.add(line + b"\n")  # Many servers print a banner or their log here.
            else:
                with contextlib.suppress(anyio.BrokenResourceError):
                    await to_client.send(SessionMessage(message))
        await report_end(server, _GRACE_SECONDS)

    async def write(server: Child) -> None:
        async for sent in from_client:
            line = sent.message.model_dump_json(by_alias=True, exclude_unset=True)
            with contextlib.suppress(OSError):  # The reader reports its end.
                await server.write(f"{line}\n".encode())

    async def read_stderr(server: Child) -> None:
        """Add it to the log, as many whole lines at a time as have come."""
        rest = b""
        while chunk := await server.stderr.read(2**16):
            whole, newline, rest = (rest + chunk).rpartition(b"\n")
            rest = rest[: 2**16]
            await log.add(whole + newline)
        await log.add(rest)
        stderr_ended.set()

    async def watch_exit(server: Child) -> None:
        """Notice an exit even if something that left the server's group holds the pipes open."""
        await server.wait()
        await asyncio.sleep(_GRACE_SECONDS)
        await report_end(server, 0)

    async def report_end(server: Child, seconds: float) -> None:
        code = await server.wait(seconds)
        await asyncio.sleep(0.05)  # Lets a last answer through.
        with anyio.move_on_after(_GRACE_SECONDS):
            await stderr_ended.wait()
        lose(CLOSED if code is None else Text("mcp.exited", code=code))

    with to_client, incoming, outgoing, from_client:
        async with _running(program) as server, anyio.create_task_group() as tasks:
            for job in (read, write, read_stderr, watch_exit):
                tasks.start_soon(job, server)
            try:
                yield incoming, outgoing
            finally:
                tasks.cancel_scope.cancel()


@contextlib.asynccontextmanager
async def _running(program: Program) -> AsyncIterator[Child]:
    env = with_proxies({k: v for k, v in os.environ.items() if k.upper() in _INHERITED})
    # The service's own environment has uvx, which many servers are started with.
    env["PATH"] = f"{env.get('PATH', os.defpath)}{os.pathsep}{Path(sys.executable).parent}"
    children = contextlib.AsyncExitStack()
    try:
        watchdog = await start(["/bin/sh", "-c", _WATCHDOG], env=env)
        await children.enter_async_context(watchdog)
        server = await children.enter_async_context(await _start(program, env | program.env))
        watchdog.stdin.write(b"%d\n" % server.pid)
        yield server
    finally:
        with anyio.CancelScope(shield=True):  # Or anyio would cancel each wait again at once.
            await children.aclose()


async def _start(program: Program, env: dict[str, str]) -> Child:
    try:
        if program.owns_folder:
            await asyncio.to_thread(program.folder.mkdir, parents=True, exist_ok=True)
        if not await asyncio.to_thread(program.folder.is_dir):
            raise Problem(Text("mcp.no_folder", folder=program.folder))
        return await start(program.command, env=env, cwd=program.folder, grace=_GRACE)
    except FileNotFoundError:
        raise Problem(Text("mcp.no_program", command=program.command[0])) from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise Problem(Text("mcp.cannot_start", command=program.command[0], cause=cause)) from None

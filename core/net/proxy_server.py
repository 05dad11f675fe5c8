"""An HTTP proxy for clients that are not trusted: one request or one tunnel for each connection."""

import asyncio
import contextlib
import re
import socket
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol, TypeVar

from yarl import URL

from core.base.errors import ToolError
from core.base.tasks import background
from core.base.texts import Text
from core.net.client import Failed, WebError, web_address
from core.net.guard import written_address
from core.net.tls_hello import HANDSHAKE, read_hello
from core.net.tunnels import Route, connect, credentials_for

T = TypeVar("T")

_CHUNK = 2**16
_LINGER_SECONDS = 2
_END = b"\r\n\r\n"
_REQUEST = re.compile(r"([A-Z-]{1,20}) ([!-~\x80-\xff]+) (HTTP/1\.[01])")
_TARGET = re.compile(r"(http://[^/?#@\\]+)([/?].*)?", re.IGNORECASE)
_AUTHORITY = re.compile(r"[^/?#@\\]+:\d+")
_HOST = re.compile(r"[\w.:-]{1,254}", re.ASCII)
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+):[ \t]*([^\r\n\0]*?)[ \t]*", re.ASCII)
_HOP_BY_HOP = {"connection", "keep-alive", "proxy-connection", "proxy-authorization", "upgrade"}
_BROKEN = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)


class Gate(Protocol):
    """Decides where a proxy's clients may go."""

    async def route(self, origin: URL, *, may_upload: bool) -> Route:
        """Give the way to a host. A tunnel's origin is `https`. Raises `ToolError`."""

    def report(self, origin: URL, error: ToolError) -> None:
        """Take note of a connection that was refused, or failed."""


@dataclass(frozen=True)
class _Request:
    method: str
    origin: URL
    path: str
    version: str
    headers: list[tuple[str, str]]
    length: int | None  # Of its body; None if that comes in chunks.

    @property
    def is_tunnel(self) -> bool:
        return self.method == "CONNECT"


class _Client(asyncio.StreamReaderProtocol):
    """Notices that a client has hung up, even while nothing reads from it."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        super().__init__(reader)
        self.gone = asyncio.Event()

    def eof_received(self) -> bool | None:
        self.gone.set()
        return super().eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self.gone.set()
        super().connection_lost(exc)


async def serve(connection: socket.socket, gate: Gate) -> None:
    """Serve one client to the end."""
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    transport, client = await loop.create_connection(lambda: _Client(reader), sock=connection)
    writer = asyncio.StreamWriter(transport, client, reader, loop)
    transport.set_write_buffer_limits(1, 0)  # So that what has drained is not lost at the end.
    try:
        with contextlib.suppress(*_BROKEN):
            await _answer(reader, writer, gate, client.gone)
    finally:
        transport.abort()


async def _answer(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, gate: Gate, gone: asyncio.Event
) -> None:
    try:
        request = _parse(await reader.readuntil(_END))
    except (ValueError, WebError, asyncio.LimitOverrunError):
        await _refuse(reader, writer, "400 Bad Request", Text("web.bad_proxy_request"))
        return
    may_upload = request.length != 0 or request.method not in ("GET", "HEAD", "CONNECT")
    try:
        # A request that its client has given up on must not be sent, however late a yes comes.
        route = await _either(gate.route(request.origin, may_upload=may_upload), _hang_up(gone))
        answers, upstream = await connect(route, tunnel=request.is_tunnel)
    except ToolError as error:
        gate.report(request.origin, error)
        status = "502 Bad Gateway" if isinstance(error, Failed) else "403 Forbidden"
        await _refuse(reader, writer, status, error)
        return
    try:
        if request.is_tunnel:
            writer.write(b"HTTP/1.1 200 Connection established" + _END)
            await _either(_copy(answers, writer), _send_tunnelled(reader, upstream, route))
        else:
            upstream.write(_forwarded(request, route))
            async with background(_send_body(reader, upstream, request.length)):
                await _either(_return_response(answers, writer), _hang_up(gone))
    except ToolError as error:
        gate.report(request.origin, error)
    finally:
        upstream.transport.abort()


def _parse(head: bytes) -> _Request:
    """Read a request's head, strictly: the next server must not find another request in it."""
    first, *lines = head.removesuffix(_END).decode("latin-1").split("\r\n")
    method, target, version = _parts(_REQUEST, first)
    headers = [(name, value) for name, value in (_parts(_HEADER, line) for line in lines)]
    if method == "CONNECT":
        _parts(_AUTHORITY, target)
        address, path = f"https://{target}", ""
    else:
        address, path = _parts(_TARGET, target)
    origin = web_address(address).origin()
    _parts(_HOST, origin.raw_host or "")
    framing = ("content-length", "transfer-encoding")
    length: int | None
    match [(name.lower(), value.lower()) for name, value in headers if name.lower() in framing]:
        case []:
            length = 0
        case [("content-length", digits)] if digits.isdecimal():
            length = int(digits)
        case [("transfer-encoding", "chunked")] if version == "HTTP/1.1":
            length = None
        case _:
            raise ValueError
    return _Request(method, origin, "/" + path.removeprefix("/"), version, headers, length)


def _parts(pattern: re.Pattern[str], text: str) -> tuple[str, ...]:
    if not (match := pattern.fullmatch(text)):
        raise ValueError
    return match.groups("")


def _forwarded(request: _Request, route: Route) -> bytes:
    """Write the head that goes on. `Host` is the host that was allowed, whatever it was."""
    target, password = request.path, ""
    if route.http_proxy:
        target = f"http://{route.pinned.host_port_subcomponent}{target}"
        password = credentials_for(URL(route.http_proxy))
    dropped = _HOP_BY_HOP | {"host"}
    kept = (f"{name}: {value}" for name, value in request.headers if name.lower() not in dropped)
    host = f"Host: {request.origin.host_port_subcomponent}"
    lines = [f"{request.method} {target} {request.version}", host, *kept, "Connection: close"]
    return "\r\n".join([*lines, f"{password}\r\n"]).encode("latin-1")


async def _send_body(
    reader: asyncio.StreamReader, upstream: asyncio.StreamWriter, length: int | None
) -> None:
    """Send the body and no more, since what follows it could be a request to another host."""
    try:
        if length is not None:
            await _copy(reader, upstream, length)
            return
        while size := int((await reader.readuntil(b"\r\n")).partition(b";")[0], 16):
            if size < 0:
                raise ValueError
            upstream.write(b"%x\r\n" % size)
            await _copy(reader, upstream, size)
            await reader.readexactly(2)
            upstream.write(b"\r\n")
        upstream.write(b"0" + _END)
    except (ValueError, asyncio.LimitOverrunError):
        upstream.transport.abort()


async def _return_response(answers: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Pass the response on, and tell the client that this connection serves no other request."""
    while (head := await answers.readuntil(_END))[9:10] == b"1":  # Such as 100 Continue.
        writer.write(head)
        await writer.drain()
    lines = head.removesuffix(_END).split(b"\r\n")
    kept = (x for x in lines if x.partition(b":")[0].decode("latin-1").lower() not in _HOP_BY_HOP)
    writer.write(b"\r\n".join([*kept, b"Connection: close"]) + _END)
    await writer.drain()
    await _copy(answers, writer)


async def _send_tunnelled(
    reader: asyncio.StreamReader, upstream: asyncio.StreamWriter, route: Route
) -> None:
    """Send what a client says, unless it asks for another of the sites that share the address."""
    start, names, is_plain_to_see = await reader.readexactly(1), list[str](), False
    host = (route.origin.raw_host or "").removesuffix(".")
    if start == HANDSHAKE:
        start += await reader.readexactly(4)
        record = await reader.readexactly(int.from_bytes(start[3:]))
        start += record
        try:
            names, may_hide_name = read_hello(record)
        except ValueError:
            raise WebError(Text("web.other_site")) from None
        is_plain_to_see = not may_hide_name and bool(names or written_address(host))
    if set(names) - {host} or (route.download_only and not is_plain_to_see):
        raise WebError(Text("web.other_site"))
    upstream.write(start)
    await _copy(reader, upstream)


async def _copy(
    source: asyncio.StreamReader, sink: asyncio.StreamWriter, length: float = float("inf")
) -> None:
    while length and (data := await source.read(int(min(_CHUNK, length)))):
        length -= len(data)
        sink.write(data)
        await sink.drain()


async def _refuse(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, status: str, why: object
) -> None:
    body = f"{why}\n".encode()
    head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close"
    writer.write(f"{head}\r\nContent-Length: {len(body)}".encode() + _END + body)
    async with asyncio.timeout(_LINGER_SECONDS):  # Closing on unread bytes would lose the answer.
        while await reader.read(_CHUNK):
            pass


async def _hang_up(gone: asyncio.Event) -> NoReturn:
    await gone.wait()
    raise EOFError


async def _either(one: Coroutine[Any, Any, T], other: Coroutine[Any, Any, T]) -> T:
    """Run both until one ends, and give its result."""
    async with background(one) as first, background(other) as second:
        await asyncio.wait([first, second], return_when=asyncio.FIRST_COMPLETED)
        return (second if second.done() else first).result()

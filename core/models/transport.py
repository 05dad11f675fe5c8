"""HTTP to the providers: one connection pool, proxies, time-outs, and server-sent events."""

import asyncio
import io
import json
import os
from collections.abc import Callable, Mapping

import aiohttp
from pydantic_core import from_json

from core.base.json_fields import object_in
from core.base.json_weight import outweighs
from core.base.messages import Json
from core.models.error_answers import error_in, failure_in, failure_of
from core.models.failures import Cause, Failure
from core.models.splicing import ReadPicture, Spliced
from core.net.proxies import proxy_for, session_through

_CONNECT_SECONDS = 15
_KEEP_ALIVE_TIMEOUTS = 4  # How many time-outs long a server may send nothing but keep-alives.
_CLOSING_SECONDS = 1
_LARGEST_ANSWER = 64 * 2**20
_LARGEST_ERROR = 64 * 2**10
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")


class Events:
    """Splits an answer into JSON objects: the events of a stream, or one whole document."""

    def __init__(self, take: Callable[[Json], None]) -> None:
        self.done = False  # The stream has said that it is over.
        self._take = take
        self._buffer = bytearray()
        self._first = b""
        self._unparsed: list[bytes] = []

    def feed(self, chunk: bytes) -> bool:
        """Take in a chunk, and tell whether it was progress, as opposed to a keep-alive."""
        if not self._first:
            chunk = chunk.removeprefix(b"\xef\xbb\xbf").lstrip()
            self._first = chunk[:1]
        self._buffer += chunk
        if self._first in (b"{", b"<") or b"\n" not in chunk:
            return self._first == b"{" and not chunk.isspace()
        lines, _, self._buffer = self._buffer.rpartition(b"\n")
        return sum(self._line(line.strip()) for line in bytes(lines).split(b"\n")) > 0

    def close(self) -> None:
        if self._first == b"<":
            raise Failure(Cause.NOT_FOUND, "HTML")
        if self._first == b"{":
            self._unparsed = [bytes(self._buffer)]
        else:
            self._line(bytes(self._buffer).strip())
        self._line(b"")

    def _line(self, line: bytes) -> bool:
        if not line and self._unparsed:
            data, self._unparsed = b"\n".join(self._unparsed), []
            if (event := _parse(data)) is None:
                raise Failure(Cause.BROKEN)  # Skipping it would leave a hole in the reply.
            return self._deliver(event)
        if not line.startswith(b"data:"):
            return False
        data = line[5:].lstrip()
        if data == b"[DONE]":
            self.done = True
        elif self._unparsed or data.startswith(b"{"):
            if not self._unparsed and (event := _parse(data)) is not None:
                return self._deliver(event)
            self._unparsed.append(data)  # An event may span lines.
        return False

    def _deliver(self, event: Json) -> bool:
        kind = event.get("type")
        if error_in(event) or kind == "error":
            raise failure_in(event)
        self._take(event)
        self.done = self.done or kind in _LAST_EVENTS
        return kind != "ping"


def _parse(data: bytes) -> Json | None:
    if outweighs(data, _LARGEST_ANSWER):
        raise Failure(Cause.ENDLESS)
    try:
        return object_in(from_json(data))
    except ValueError:
        pass  # The slower parser forgives lone surrogates, bad UTF-8 and raw line breaks.
    try:
        return object_in(json.loads(data.decode(errors="replace"), strict=False))
    except (ValueError, RecursionError):
        return None


class Transport:
    def __init__(self, environ: Mapping[str, str], pictures: ReadPicture | None = None) -> None:
        """Without `pictures`, requests can hold none that is stored."""
        self._environ, self._pictures = environ, pictures
        self._proxies: dict[str, str | None] = {}  # By URL.
        self._sessions: dict[str | None, aiohttp.ClientSession] = {}  # By proxy.

    async def fetch(
        self, url: str, headers: dict[str, str], body: Json | bytes | None, timeout: float
    ) -> Json:
        """Send a request whose answer is one JSON object. Raises `Failure`."""
        answer: Json = {}
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        await self.send(url, headers, data, Events(answer.update), timeout)
        return answer

    async def send(
        self,
        url: str,
        headers: dict[str, str],
        body: bytes | Spliced | None,
        events: Events,
        timeout: float,
    ) -> None:
        """POST the body, or GET if there is none, and feed `events`. Raises `Failure`."""
        data: object = body
        if isinstance(body, Spliced):
            assert self._pictures
            data, headers = (
                body.pieces(self._pictures),
                headers | {"Content-Length": str(body.size)},
            )
        elif body and len(body) >= 2**20:
            data = io.BytesIO(body)
        try:
            async with (
                asyncio.timeout(timeout) as deadline,
                self._session_for(url).request(
                    "GET" if body is None else "POST",
                    url,
                    data=data,
                    headers=headers,
                    allow_redirects=False,  # A redirect would take the key elsewhere.
                ) as response,
            ):
                if response.status >= 300:
                    raise failure_of(response.status, await _head(response), response.headers)
                await _read(response, events, deadline, timeout)
        except aiohttp.ConnectionTimeoutError:
            raise Failure(Cause.UNREACHABLE) from None
        except aiohttp.ClientConnectorError as error:
            raise Failure(Cause.UNREACHABLE, _reason(error)) from None
        except (aiohttp.ClientHttpProxyError, aiohttp.InvalidURL, UnicodeError) as error:
            # Their own words may quote a proxy's password.
            raise Failure(Cause.UNREACHABLE, type(error).__name__) from None
        except (aiohttp.ClientError, OSError, RecursionError) as error:
            if not events.done:
                stalled = isinstance(error, TimeoutError)
                raise Failure(Cause.STALLED if stalled else Cause.BROKEN) from None

    def _session_for(self, url: str) -> aiohttp.ClientSession:
        if url not in self._proxies:
            self._proxies[url] = proxy_for(url, self._environ)
        if (proxy := self._proxies[url]) not in self._sessions:
            self._sessions[proxy] = session_through(
                proxy,
                {"limit": 0, "keepalive_timeout": 50},
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"Content-Type": "application/json", "User-Agent": "purrcat-bot"},
            )
        return self._sessions[proxy]

    async def aclose(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()


def _reason(error: aiohttp.ClientConnectorError) -> str:
    if isinstance(error, aiohttp.ClientSSLError | aiohttp.ClientConnectorDNSError):
        return str(error)
    return os.strerror(error.errno) if error.errno else ""


async def _head(response: aiohttp.ClientResponse) -> bytes:
    try:
        return await response.content.readexactly(_LARGEST_ERROR)
    except asyncio.IncompleteReadError as short:
        return short.partial


async def _read(
    response: aiohttp.ClientResponse, events: Events, deadline: asyncio.Timeout, timeout: float
) -> None:
    clock = asyncio.get_running_loop().time
    size, last_moment = 0, clock() + timeout * _KEEP_ALIVE_TIMEOUTS
    async for chunk in response.content.iter_any():
        size += len(chunk)
        if size > _LARGEST_ANSWER:
            raise Failure(Cause.ENDLESS)
        if events.feed(chunk):
            last_moment = clock() + timeout * _KEEP_ALIVE_TIMEOUTS
        if response.content.at_eof():
            break
        if events.done:  # Reading on to the end lets the connection be used again.
            last_moment = min(last_moment, clock() + _CLOSING_SECONDS)
        deadline.reschedule(min(clock() + timeout, last_moment))
    events.close()

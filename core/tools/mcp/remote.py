"""Talks to a server at a URL, over the SDK's streamable HTTP or its older SSE."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from core.base.json_weight import Scale
from core.base.lines import most_weight
from core.base.texts import Problem, Text
from core.net.httpx_transport import ProxyTransport
from core.tools.mcp.causes import CLOSED, HEAVY, refusal
from core.tools.mcp.config import Remote
from core.tools.mcp.login import Login

# A line's last byte, and an empty line after it, which ends an event.
_BLANK_LINES = (b"\n\n", b"\n\r", b"\n\r\n", b"\r\r", b"\r\r\n")


class RemoteTransport:
    """Opens streams to a server. `lose` gets the cause when it can no longer be talked to."""

    def __init__(
        self, remote: Remote, login: Login | None, line_bytes: int, lose: Callable[[Text], None]
    ) -> None:
        self.status = 0  # Of the latest response; the SDK's errors do not tell it.
        self._remote, self._line_bytes, self._lose = remote, line_bytes, lose
        self._login = login

    @contextlib.asynccontextmanager
    async def open(self, kind: str) -> AsyncIterator[Any]:
        async def inspect(response: httpx2.Response) -> None:
            if kind == "sse" or response.request.method == "POST":
                self.status = response.status_code
            is_events = "text/event-stream" in response.headers.get("content-type", "")
            if response.is_error or not is_events:
                response.stream = _Bounded(response.stream, self._line_bytes)
            else:
                response.stream = _BoundedEvents(response.stream, self._line_bytes, self._lose)
            if self._login and self._login.answers(response):
                return
            if kind == "sse" and response.request.method == "POST" and response.is_error:
                # The SDK would wait on for an answer.
                self._lose(refusal(response.status_code, in_session=True))

        self.status = 0
        http = httpx2.AsyncClient(
            transport=ProxyTransport(await asyncio.to_thread(httpx2.create_ssl_context)),
            headers={"Accept-Encoding": "identity", **self._remote.headers},
            auth=self._login.auth if self._login else None,
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [inspect]},
        )
        url, most = self._remote.url, self._line_bytes
        async with contextlib.AsyncExitStack() as stack:
            if kind == "sse":
                events, outgoing = await stack.enter_async_context(
                    sse_client(url, httpx_client_factory=lambda **_: http, max_sse_event_size=most)  # type: ignore[arg-type]
                )
                yield await stack.enter_async_context(self._watched(events)), outgoing
            else:
                await stack.enter_async_context(http)
                yield await stack.enter_async_context(
                    streamable_http_client(url, http_client=http, max_sse_event_size=most)
                )

    @contextlib.asynccontextmanager
    async def _watched(self, events: Any) -> AsyncIterator[Any]:
        """Pass events on and report their end, which the SDK notices only at the next call."""
        to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception](0)

        async def forward() -> None:
            with to_client, contextlib.suppress(anyio.BrokenResourceError):
                async for event in events:
                    await to_client.send(event)
            await asyncio.sleep(0.05)  # Lets a last answer through.
            self._lose(CLOSED)

        async with incoming, anyio.create_task_group() as tasks:
            tasks.start_soon(forward)
            yield incoming
            tasks.cancel_scope.cancel()


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: Any, limit: int) -> None:
        self._stream, self._limit = stream, limit

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size, scale = 0, Scale()
        async for chunk in self._stream:
            if (size := size + len(chunk)) > self._limit:
                raise Problem(Text("mcp.long_message", limit=self._limit))
            scale.add(chunk)
            if scale.weight > most_weight(self._limit):
                raise Problem(HEAVY)
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


class _BoundedEvents(_Bounded):
    """Weighs each event. The SDK limits its length, and would reconnect after an error."""

    def __init__(self, stream: Any, limit: int, lose: Callable[[Text], None]) -> None:
        super().__init__(stream, limit)
        self._lose = lose

    async def __aiter__(self) -> AsyncIterator[bytes]:
        scale, last = Scale(), b"\n"
        async for chunk in self._stream:
            for line in chunk.splitlines(keepends=True):
                if last + line in _BLANK_LINES:
                    scale = Scale()
                scale.add(line)
                if scale.weight > most_weight(self._limit):
                    self._lose(HEAVY)
                    raise Problem(HEAVY)
                if (last := line[-1:]) in b"\r\n":
                    scale.end_line()
            yield chunk

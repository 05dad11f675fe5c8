"""Runs one session with a server, from the handshake to its end. Importing it loads the SDK."""

import asyncio
import contextlib
import json
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp import Client
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.settings import Limits
from core.tools.mcp.causes import CLOSED, refusal, silence
from core.tools.mcp.config import Program, Remote
from core.tools.mcp.log import ServerLog
from core.tools.mcp.login import Login
from core.tools.mcp.remote import RemoteTransport
from core.tools.mcp.results import Save, to_output
from core.tools.mcp.stdio import stdio_transport
from core.tools.tool import Output

_MOST_TOOLS = 2000
_CHECK_SECONDS = 10.0
_RELIST_GAP_SECONDS = 0.5
_RELISTEN_SECONDS = 10.0


@dataclass(frozen=True)
class McpTool:
    name: str
    description: str
    schema: Json
    read_only: bool
    destructive: bool = False  # Only if its server says so outright.

    @property
    def arguments(self) -> str:
        schema = {key: value for key, value in self.schema.items() if key != "$schema"}
        return json.dumps(schema, ensure_ascii=False, separators=(",", ":"))

    @property
    def argument_names(self) -> list[str]:
        properties = self.schema.get("properties")
        return list(properties) if isinstance(properties, dict) else []

    def missing_from(self, arguments: Json) -> list[str]:
        required = self.schema.get("required")
        names = map(str, required) if isinstance(required, list) else ()
        return [name for name in names if name not in arguments]


class Connection:
    def __init__(self, log: ServerLog, limits: Callable[[], Limits], login: Login | None) -> None:
        self.tools: dict[str, McpTool] = {}
        self.instructions = ""
        self.cause: Text | None = None  # Set as soon as it begins to end.
        self.is_doubtful = False  # A call went wrong, so the session may be gone.
        self._log, self._limits, self._login = log, limits, login
        self._client: Client | None = None
        self._scope = anyio.CancelScope()
        self._changed = asyncio.Event()
        self._calls = 0
        self._remote: RemoteTransport | None = None
        # These log whole URLs, keys included, and a traceback for each bad message.
        for name in ("mcp", "client", "httpx2", "httpcore2"):
            logging.getLogger(name).setLevel(logging.CRITICAL)

    async def run(self, place: Program | Remote, on_ready: Callable[[], None]) -> Text:
        """Connect and serve. Return why the session ended, once nothing of it is left."""
        seconds = self._limits().mcp_seconds
        self._scope.deadline = anyio.current_time() + seconds
        with self._scope:
            try:
                if isinstance(place, Remote):
                    await self._serve_remote(place, on_ready)
                else:
                    most = self._limits().line_bytes
                    await self._serve(stdio_transport(place, self._log, most, self.end), on_ready)
            except Exception as error:  # Whatever a server makes the SDK raise is its fault alone.
                if not self.cause or self.cause is CLOSED:  # A call sees only that much.
                    self.cause = self._explain(error)
        self.cause = self.cause or silence(seconds)
        return self.cause

    def end(self, cause: Text) -> None:
        self.cause = self.cause or cause
        self._scope.cancel()

    async def call(self, tool: str, arguments: Json, save: Save) -> Output:
        """Call a tool. Raises `Problem` when no answer came."""
        assert self._client
        seconds = self._limits().mcp_seconds
        self._calls += 1
        try:
            async with asyncio.timeout(seconds):
                result = await self._client.call_tool(tool, arguments)
        except (ConnectionClosedError, SessionNotFoundError) as error:
            self.end(self._explain(error))
            raise Problem(self.cause or self._explain(error)) from None
        except Exception as error:
            self.is_doubtful = True
            if isinstance(error, MCPError):
                if self._remote and self._remote.status >= 400 and _is_bare(error):
                    raise Problem(refusal(self._remote.status, in_session=True)) from None
                return Output(f"The server answered with an error: {error.message}", failed=True)
            timed_out = isinstance(error, TimeoutError)
            raise Problem(silence(seconds) if timed_out else self._explain(error)) from None
        finally:
            self._calls -= 1
        return await to_output(result, tool, save)

    async def check(self) -> None:
        """List the tools again, and end the connection if that fails."""
        if not self._calls:  # Otherwise it may be merely busy, with a call that must not be cut.
            await self._relist(min(self._limits().mcp_seconds, _CHECK_SECONDS))
            self.is_doubtful = False

    async def _serve_remote(self, remote: Remote, on_ready: Callable[[], None]) -> None:
        """Try each transport in turn, for as long as the answers suggest the other kind."""
        most = self._limits().line_bytes
        transport = self._remote = RemoteTransport(remote, self._login, most, self.end)
        statuses: list[int] = []
        for kind in remote.transports:
            try:
                await self._serve(transport.open(kind), on_ready)
            except Exception as error:
                was_refused = statuses or transport.status >= 400
                if self._client or not was_refused or isinstance(_first(error), OAuthError):
                    raise
                statuses.append(transport.status)
                if transport.status not in (400, 404, 405, 406):
                    break  # Not how a server of the other kind answers.
        denied = [status for status in statuses if status in (401, 403)]
        self.end(refusal((denied or statuses)[0]))

    async def _serve(self, transport: Any, on_ready: Callable[[], None]) -> None:
        """Open a client and keep its tools current. The task that opens it must close it too."""
        client = Client(
            transport, message_handler=self._on_message, cache=None, validate_tool_results=False
        )
        async with client:
            self._client, self.instructions = client, (client.instructions or "").strip()
            await self._list()
            self._scope.deadline = math.inf
            on_ready()
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._listen, client)
                while await self._changed.wait():
                    self._changed.clear()
                    await self._relist(self._limits().mcp_seconds)
                    await asyncio.sleep(_RELIST_GAP_SECONDS)

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed.set()

    async def _listen(self, client: Client) -> None:
        """Ask to hear of changed tools, which servers of the newer protocol do not tell unasked."""
        tools = client.server_capabilities.tools
        while client.protocol_version in MODERN_PROTOCOL_VERSIONS and tools and tools.list_changed:
            with contextlib.suppress(Exception):
                async with client.listen(tools_list_changed=True) as changes:
                    self._changed.set()  # What changed before now is not replayed.
                    async for _ in changes:
                        self._changed.set()
            await asyncio.sleep(_RELISTEN_SECONDS)

    async def _relist(self, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds):
                await self._list()
        except Exception as error:
            self.end(silence(seconds) if isinstance(error, TimeoutError) else self._explain(error))

    async def _list(self) -> None:
        assert self._client
        tools, cursor, count = {}, None, 0
        while count <= _MOST_TOOLS:
            try:
                page = await self._client.list_tools(cursor=cursor)
            except MCPError as error:
                if error.code != types.METHOD_NOT_FOUND or self._client.server_capabilities.tools:
                    raise
                return  # It offers only resources or prompts.
            for tool in page.tools:
                marks = tool.annotations
                read_only = bool(marks and marks.read_only_hint)
                destructive = bool(marks and marks.destructive_hint and not read_only)
                description = (tool.description or tool.title or "").strip()
                tools[tool.name] = McpTool(
                    tool.name, description, tool.input_schema, read_only, destructive
                )
            count += len(page.tools) or 1
            if not (cursor := page.next_cursor) and count <= _MOST_TOOLS:
                self.tools = tools
                return
        raise Problem(Text("mcp.many_tools", limit=_MOST_TOOLS))

    def _explain(self, error: BaseException) -> Text:
        match error := _first(error):
            case OAuthError() if self._login:
                return self._login.explain(error)
            case Problem():
                return error.text
            case SessionNotFoundError():
                return Text("mcp.expired")
            case httpx2.ConnectError() | httpx2.ConnectTimeout() | httpx2.ProxyError():
                return Text("mcp.unreachable")
            case httpx2.SSEError():
                return Text("mcp.failed", cause=str(error))
            case ConnectionClosedError() | httpx2.HTTPError():
                return CLOSED
        return Text("mcp.failed", cause=f"{type(error).__name__}: {error}")


def _is_bare(error: MCPError) -> bool:
    """Tell whether an error says no more than its HTTP status: the SDK made it up, or nearly."""
    return error.code == types.INTERNAL_ERROR or "session" in error.message.lower()


def _first(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error

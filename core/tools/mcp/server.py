"""Connects to one configured server in the background, and again whenever the connection ends."""

import asyncio
import contextlib
import importlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal

from core.base.backoff import Backoff
from core.base.chat import command_word
from core.base.errors import ToolError
from core.base.messages import Json
from core.base.rights import Role, Space
from core.base.shares import Shares, Size
from core.base.texts import Problem, Text
from core.config.files import Report
from core.config.home import Home
from core.config.schema import suggestion
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.tools.mcp.causes import CLOSED
from core.tools.mcp.config import McpEntry, Program, Remote, file_name, locate
from core.tools.mcp.log import ServerLog
from core.tools.tool import Caller, Output
from core.workspace.workspace import Workspace

if TYPE_CHECKING:
    from core.tools.mcp.connection import Connection, McpTool
    from core.tools.mcp.login import Login

_BACKOFF = Backoff(first=2, longest=300)
_CALLS = Size.of(16)
_STABLE_SECONDS = 60
_AFTER_LOGIN_SECONDS = 15
_LONGEST_INSTRUCTIONS = 8000


@dataclass(frozen=True)
class ServerState:
    name: str
    state: Literal["connecting", "ready", "login", "failed", "disabled"]
    tools: int = 0
    error: Text | None = None  # Masked.


@dataclass(eq=False, repr=False)
class Server:
    _home: Home
    _settings: Callable[[], Settings]
    _secrets: Secrets
    _report: Report
    name: str
    entry: McpEntry

    def __post_init__(self) -> None:
        path = self._home.state / "logs" / f"mcp-{file_name(self.name)}.log"
        self._log = ServerLog(path, self._secrets)
        self._calls = Shares(_CALLS)
        self._connection: Connection | None = None
        self._login: Login | None = None
        self._task: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()  # The latest attempt is ready, or has ended.
        self._ready_at: float | None = None
        self._error: Text | None = None
        self._failures, self._retry_at = 0, 0.0
        self._reported = self._closed = False

    @property
    def state(self) -> ServerState:
        if self._login and self._login.need:
            return ServerState(self.name, "login", error=self._login.need)
        if self._live:
            return ServerState(self.name, "ready", len(self.known_tools))
        failed = self._error and self._task and self._task.done()
        return ServerState(self.name, "failed" if failed else "connecting", error=self._error)

    @property
    def known_tools(self) -> Mapping[str, "McpTool"]:
        return self._connection.tools if self._connection else {}

    @property
    def instructions(self) -> tuple[str, ...]:
        """Give what the server says about its use, as no or one paragraph of a tool's result."""
        if not (text := self._connection.instructions if self._connection else ""):
            return ()
        text = self._secrets.mask(text)
        if len(text) > _LONGEST_INSTRUCTIONS:
            text = f"{text[:_LONGEST_INSTRUCTIONS]}… [the rest is left out]"
        return (f'The MCP server "{self.name}" says how to use its tools:\n{text}',)

    def start(self, after: "asyncio.Task[None] | None" = None) -> None:
        """Connect in the background, once `after` is done, unless an attempt is under way."""
        if not self._closed and (not self._task or self._task.done()):
            self._settled, self._ready_at = asyncio.Event(), None
            self._task = asyncio.create_task(self._attempt(after), name=f"mcp {self.name}")

    def retry_if_due(self) -> None:
        if time.monotonic() >= self._retry_at:
            self.start()

    async def relist(self) -> None:
        """Ask for the tools again: now, or if the server is busy, when it is next used."""
        if connection := self._live:
            connection.is_doubtful = True
            await connection.check()

    async def settled(self) -> None:
        """Wait until the latest attempt to connect has succeeded or failed."""
        await self._settled.wait()

    async def tools(self, caller: Caller) -> Mapping[str, "McpTool"]:
        """Wait for the server, and return its tools. Raises `ToolError`."""
        return (await self._connected(caller)).tools

    async def find(self, tool: str, caller: Caller) -> "McpTool":
        """Wait for the server, and return one of its tools. Raises `ToolError`."""
        connection = await self._connected(caller)
        if tool not in connection.tools:
            connection.is_doubtful = True  # Not every server tells when its tools change.
            connection = await self._connected(caller)
        if found := connection.tools.get(tool):
            return found
        hint = suggestion(tool, connection.tools)
        raise ToolError(
            f'The MCP server "{self.name}" has no tool "{tool}".{hint}'
            f' Fetch(source="mcp", server_name="{self.name}") lists its tools.'
        )

    async def call(self, tool: str, arguments: Json, caller: Caller) -> Output:
        """Send a call once, whatever happens. Files in the result go to the workspace."""
        async with self._calls.claim():
            return await self._call(tool, arguments, caller)

    async def _call(self, tool: str, arguments: Json, caller: Caller) -> Output:
        connection = await self._connected(caller)
        attempt = self._task
        try:
            output = await connection.call(tool, arguments, partial(self._save_file, caller.space))
        except Problem as problem:
            if attempt and connection.cause:
                await asyncio.wait([attempt])  # Only then is the whole cause known.
            with_output = bool(connection.cause) and _may_hear_causes(caller)
            cause = self._describe(connection.cause or problem.text, with_output=with_output)
            raise ToolError(
                f'The call to the MCP server "{self.name}" failed: {cause}\n'
                "It was not repeated, and may have taken effect. The next call reconnects."
            ) from None
        return replace(output, text=self._secrets.mask(output.text))

    async def login(self) -> "Login":
        """Give the server's OAuth login. Raises `Problem` if its entry allows none."""
        word = command_word(self.name)
        try:
            await self._prepare()
        except Problem as problem:
            raise Problem(Text("mcp.login_failed", server=word, cause=problem.text)) from None
        if not self._login:
            raise Problem(Text("mcp.has_credentials", server=word))
        return self._login

    async def log_out(self) -> Text:
        outcome = await (await self.login()).end()
        self._reported = True  # The owner knows that it needs a login now.
        await self.reconnect()
        return outcome

    async def reconnect(self) -> None:
        """Take up a change of login, and wait a little for the result."""
        with contextlib.suppress(ToolError, TimeoutError):
            async with asyncio.timeout(_AFTER_LOGIN_SECONDS):
                await self.settled()  # An attempt that began earlier proves nothing.
                await self.relist()
                await self._connected(None)

    async def close(self) -> None:
        self._closed = True
        if self._connection:
            self._connection.end(CLOSED)
        if self._task:
            await asyncio.wait([self._task])

    def _save_file(self, space: Space, name: str, data: bytes) -> str:
        with contextlib.suppress(UnicodeError):  # The model can read a text file.
            data = self._secrets.mask(data.decode()).encode()
        workspace = Workspace(self._home, space, self._settings)
        return workspace.add(f"mcp/{self._secrets.mask(name)}", data)

    @property
    def _live(self) -> "Connection | None":
        connection = self._connection
        return connection if self._ready_at and connection and not connection.cause else None

    async def _connected(self, caller: Caller | None) -> "Connection":
        """Return a working connection, or raise a `ToolError` that is fit for the caller."""
        if (connection := self._live) and connection.is_doubtful:
            await connection.check()
        if not self._live:
            if self._task and self._ready_at:
                await asyncio.wait([self._task])  # It is ending, and may hold a port or a lock.
            self.start()
            await self.settled()
        if connection := self._live:
            return connection
        error = self._error if caller and _may_hear_causes(caller) else None
        cause = error or "the owner can see why with /mcp."
        if self._closed:
            cause = "its configuration has just changed."
        text = Text("mcp.unavailable", server=self.name, cause=cause)
        raise ToolError(str(text), "Call again." * self._closed)

    async def _attempt(self, after: "asyncio.Task[None] | None") -> None:
        def on_ready() -> None:
            self._ready_at, self._error, self._reported = time.monotonic(), None, False
            if self._login:
                self._login.need = None
            self._settled.set()

        try:
            if after:
                await asyncio.wait([after])
            self._log.tail = ""
            place = await self._prepare()
            from core.tools.mcp.connection import Connection

            if self._closed:
                raise Problem(CLOSED)
            self._connection = Connection(self._log, lambda: self._settings().limits, self._login)
            self._note_end(await self._connection.run(place, on_ready))
        except Problem as problem:
            self._note_end(problem.text)
        finally:
            self._settled.set()

    async def _prepare(self) -> Program | Remote:
        """Read the entry, and load the SDK and the login. Raises `Problem`."""
        home, secrets = self._home, self._secrets
        place = locate(self.name, self.entry, home, secrets)
        await asyncio.to_thread(importlib.import_module, "core.tools.mcp.connection")
        from core.tools.mcp.login import Login

        if isinstance(place, Remote) and place.oauth and not self._login:
            login = await asyncio.to_thread(Login, self.name, place.url, place.oauth, home, secrets)
            self._login = self._login or login
        return place

    def _note_end(self, cause: Text) -> None:
        """Keep why a connection ended, set the next attempt's time, and tell the owner once."""
        now = time.monotonic()
        was_stable = self._ready_at and now - self._ready_at > _STABLE_SECONDS
        self._failures = 1 if was_stable else self._failures + 1
        self._retry_at = now + _BACKOFF.pause(self._failures)
        self._error = self._describe(cause, with_output=True)
        # A connection that merely dropped is worth a word only if it cannot be made again.
        if not (self._ready_at or self._reported or self._closed):
            self._reported = True
            self._report(Text("mcp.unavailable", server=self.name, cause=self._error))

    def _describe(self, cause: Text, *, with_output: bool) -> Text:
        """Mask a cause, and add what the server last printed if that is wanted."""
        mask = self._secrets.mask
        cause = Text(cause.key, **{k: mask(str(value))[:500] for k, value in cause.values.items()})
        if with_output and (output := self._log.tail.strip()):
            return Text("mcp.last_output", cause=cause, output=output)
        return cause


def _may_hear_causes(caller: Caller) -> bool:
    """Say whether a caller may be told why a server failed.

    A cause can quote the host's paths and the server's log. So the turn needs the owner's rights,
    and its answer must reach nobody else.
    """
    return caller.role is Role.OWNER and caller.conversation.reaches_only_the_owner

"""Keeps the connected servers in step with `mcp_config.json`."""

import asyncio
import contextlib
import functools
import shutil
from collections.abc import Callable
from weakref import WeakValueDictionary

from core.base.errors import ToolError
from core.base.rights import Role, Space
from core.base.tasks import Tasks
from core.base.texts import Problem, Text
from core.config.files import JsonFile, Report
from core.config.home import Home
from core.config.schema import suggestion
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.tools.mcp.config import McpConfig
from core.tools.mcp.server import Server, ServerState

_SEARCH_WAIT_SECONDS = 10.0


class McpServers:
    def __init__(
        self,
        file: JsonFile[McpConfig],
        settings: Callable[[], Settings],
        secrets: Secrets,
        report: Report,
        home: Home,
    ) -> None:
        self._file, self._settings, self._home = file, settings, home
        self._new_server = functools.partial(Server, home, settings, secrets, report)
        self._config = McpConfig()
        self._servers: dict[str, Server] = {}
        self._tasks = Tasks()
        self._closing = WeakValueDictionary[str, asyncio.Task[None]]()  # By the server's name.
        self._closed = False

    async def refresh(self) -> None:
        """Take up edits, and retry the failed servers that are due. This waits for no server."""
        config = await self._file.current()
        if config is not self._config and not self._closed:
            self._adopt(config)
        for server in self._servers.values():
            server.retry_if_due()

    async def relist(self) -> None:
        """Ask the connected servers for their tools again, since not all tell of a change."""
        await self.refresh()
        await asyncio.gather(*(server.relist() for server in self._servers.values()))

    def states(self) -> list[ServerState]:
        return [
            self._servers[name].state if name in self._servers else ServerState(name, "disabled")
            for name in self._config.servers
        ]

    def listing(self, role: Role, space: Space | None = None) -> str:
        """Name, for the prompt, the servers that `role` may use without asking."""
        return ", ".join(self._open_to(role, space))

    def is_open(self, name: str, role: Role, space: Space | None = None) -> bool:
        """Tell whether a role may use a server in a space, or with none in every chat."""
        opened = (each.strip().casefold() for each in self._settings().opened_to(space).mcp)
        return role is Role.OWNER or (role is Role.MEMBER and name.casefold() in opened)

    async def find(self, name: str, role: Role, space: Space | None = None) -> Server:
        """Find a server by name, or raise a `ToolError` that names only those open to `role`."""
        await self.refresh()
        alike = [server for key, server in self._servers.items() if key.lower() == name.lower()]
        if server := self._servers.get(name) or next(iter(alike), None):
            return server
        if name in self._config.servers:
            raise ToolError(f'The MCP server "{name}" is disabled in mcp_config.json.')
        known = self._open_to(role, space)
        choices = f"The servers are: {', '.join(known)}." if known else "None is available."
        raise ToolError(f'There is no MCP server "{name}".{suggestion(name, known)} {choices}')

    async def searchable(self, role: Role, space: Space | None = None) -> list[Server]:
        """List the servers open to `role`, after a short wait for any that are still starting."""
        await self.refresh()
        servers = [self._servers[name] for name in self._open_to(role, space)]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SEARCH_WAIT_SECONDS):
                for server in servers:
                    if not server.state.error:
                        await server.settled()
        return servers

    def remote(self) -> list[Server]:
        """List the enabled servers that have an address."""
        return [server for _, server in sorted(self._servers.items()) if server.entry.url.strip()]

    async def finish_login(self, address: str) -> Server:
        """Finish the login that a browser's last address belongs to. Raises `Problem`."""
        for server in self.remote():
            try:
                login = await server.login()
            except Problem:
                continue  # No login to it can have begun.
            if await login.finish(address):
                await server.reconnect()
                return server
        raise Problem(Text("mcp.unknown_login"))

    async def delete_login(self, name: str) -> None:
        """Delete all that a server's logins have left, whichever address they were for.

        Its tokens are revoked first, if that can be done. Raises `OSError`.
        """
        folder = self._home.mcp_login(name)
        if not await asyncio.to_thread(folder.exists):
            return
        if entry := (await self._file.current()).servers.get(name):
            with contextlib.suppress(Problem):  # A new `Server`, since a disabled entry has none.
                await (await self._new_server(name, entry).login()).end()
        await asyncio.to_thread(shutil.rmtree, folder)

    async def close(self) -> None:
        self._closed = True
        self._adopt(McpConfig())
        await self._tasks.wait()

    def _open_to(self, role: Role, space: Space | None) -> list[str]:
        return [name for name in sorted(self._servers) if self.is_open(name, role, space)]

    def _adopt(self, config: McpConfig) -> None:
        self._config = config
        wanted = {name: entry for name, entry in config.servers.items() if not entry.disabled}
        for name, server in list(self._servers.items()):
            if wanted.get(name) != server.entry:
                self._closing[name] = self._tasks.start(self._servers.pop(name).close())
        for name in wanted.keys() - self._servers.keys():
            self._servers[name] = self._new_server(name, wanted[name])
            self._servers[name].start(after=self._closing.get(name))

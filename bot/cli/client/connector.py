"""Connects to the home's service: the one that runs, or else one started in this process."""

import asyncio
import contextlib
import time
from typing import TYPE_CHECKING

import aiohttp

from bot.service.home_lock import HomeInUse, HomeLock
from core.base.texts import Problem, Text
from core.config.home import Home

if TYPE_CHECKING:
    from bot.app import Service

Socket = aiohttp.ClientWebSocketResponse

_CONNECT_SECONDS = 60
_IDLE_SECONDS = 1


class Connector:
    def __init__(self, home: Home, *, sensors: bool) -> None:
        self.hosted: Service | None = None
        self._home, self._sensors = home, sensors
        self._stack = contextlib.AsyncExitStack()
        self._http = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_CONNECT_SECONDS))

    async def socket(self) -> Socket:
        """Open a chat socket, waiting while a service starts, stops or races for the home."""
        home_lock, deadline = HomeLock(self._home), time.monotonic() + _CONNECT_SECONDS
        while time.monotonic() < deadline:
            try:
                url = f"{home_lock.address() or await self._host()}/api/chat"
                return await self._http.ws_connect(url, headers=home_lock.headers(), max_msg_size=0)
            except (HomeInUse, aiohttp.ClientError, TimeoutError):
                await asyncio.sleep(0.1)
        raise Problem(Text("terminal.no_answer", home=self._home.root, seconds=_CONNECT_SECONDS))

    async def serve_others(self) -> None:
        """Keep a hosted service up while it works for other terminals. An idle one takes over."""
        while service := self.hosted:
            ended = service.work.agent.turns_ended
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(
                    service.interface.admin.terminals.all_gone.wait(), _IDLE_SECONDS
                )
                return
            if not service.work.agent.running() and ended == service.work.agent.turns_ended:
                return

    async def aclose(self) -> None:
        await self._http.close()
        await self._stack.aclose()

    async def _host(self) -> str:
        from bot.app import running
        from bot.cli.commands.pair import ensure_home

        ensure_home(self._home)
        service = running(self._home, sensors=self._sensors)
        self.hosted = await self._stack.enter_async_context(service)
        return self.hosted.url


def admin_session(home: Home, seconds: float | None = None) -> aiohttp.ClientSession:
    """Open a session with the running service's admin API, which takes routes as addresses."""
    home_lock, timeout = HomeLock(home), aiohttp.ClientTimeout(seconds)
    if not (url := home_lock.address()):
        raise aiohttp.ClientConnectionError
    return aiohttp.ClientSession(url, headers=home_lock.headers(), timeout=timeout)

"""`purrcat editor`. The link holds a one-time code, in the part that a browser never sends."""

import argparse
import asyncio
import os
import signal
import sys
import threading
import webbrowser
from urllib.parse import urlencode, urlsplit

import aiohttp

from bot.cli.client.connector import Connector
from bot.cli.printing import say
from bot.cli.signals import on_termination
from bot.service.home_lock import HomeLock
from core.base.chat import inline
from core.base.texts import Problem, Text
from core.config.home import Home
from core.config.schema import suggestion
from core.harness.definition.library import key_of

_BROWSER_SECONDS = 3
_REQUEST_SECONDS = 30


def _open_browser(link: str) -> bool:
    """Open a link, unless there is no screen: a text browser cannot show the page."""
    screens = ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")
    if sys.platform != "darwin" and not any(map(os.environ.get, screens)):
        return False
    opened: list[bool] = []
    # Some browsers' commands return only when their window closes.
    opening = threading.Thread(target=lambda: opened.append(webbrowser.open(link)), daemon=True)
    opening.start()
    opening.join(_BROWSER_SECONDS)
    return opening.is_alive() or any(opened)


async def _new_code(home: Home, graph: str | None) -> tuple[str, str, int]:
    """Ask for a sign-in code. Return the service's address, the code, and its seconds of life."""
    home_lock, timeout = HomeLock(home), aiohttp.ClientTimeout(_REQUEST_SECONDS)
    url, headers = home_lock.address() or "", home_lock.headers()
    try:
        async with aiohttp.ClientSession(headers=headers, timeout=timeout) as session:
            if graph:
                await _require_graph(session, url, graph)
            async with session.post(f"{url}/api/editor/code", raise_for_status=True) as response:
                answer = await response.json()
    except (aiohttp.ClientError, TimeoutError):
        raise Problem(Text("editor.no_code")) from None
    return url, answer["code"], answer["seconds"]


async def _require_graph(session: aiohttp.ClientSession, url: str, graph: str) -> None:
    async with session.get(f"{url}/api/graphs", raise_for_status=True) as response:
        names = [each["name"] for each in await response.json()]
    if key_of(graph) not in map(key_of, names):
        hint = suggestion(graph, names)
        raise Problem(Text("editor.unknown_graph", name=inline(graph), hint=hint))


async def _open(home: Home, graph: str | None, *, only_print: bool) -> None:
    connector = Connector(home, sensors=True)
    try:
        await (await connector.socket()).close()
        url, code, seconds = await _new_code(home, graph)
        link = f"{url}/editor#{urlencode({'code': code} | ({'graph': graph} if graph else {}))}"
        stopping = asyncio.Event()
        on_termination(stopping.set)
        asyncio.get_running_loop().add_signal_handler(signal.SIGINT, stopping.set)
        if only_print or not await asyncio.to_thread(_open_browser, link):
            print(link, flush=True)
            address = urlsplit(url)
            advice = Text(
                "editor.link_advice", minutes=seconds // 60, port=address.port, to=address.netloc
            )
            say(home, advice, file=sys.stderr)
        else:
            say(home, Text("editor.opened", url=f"{url}/editor"))
        if connector.hosted:
            say(home, Text("editor.hosting"), file=sys.stderr)
            await stopping.wait()
    finally:
        await connector.close()


def run(home: Home, arguments: argparse.Namespace) -> int:
    asyncio.run(_open(home, arguments.graph, only_print=arguments.print))
    return 0

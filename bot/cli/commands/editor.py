"""`purrcat editor`. The link holds a one-time code, in the part that a browser never sends."""

import argparse
import asyncio
import contextlib
import os
import sys
import threading
import webbrowser
from urllib.parse import urlencode, urlsplit

import aiohttp

from bot.cli.client.connector import Connector, admin_session
from bot.cli.printing import say
from bot.cli.signals import stop_request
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


async def _new_code(home: Home, graph: str | None) -> tuple[str, int]:
    """Check that the graph is there. Return a sign-in code, and its seconds of life."""
    try:
        async with admin_session(home, _REQUEST_SECONDS) as session:
            if graph:
                async with session.get("/api/graphs", raise_for_status=True) as response:
                    names = [each["name"] for each in await response.json()]
                if key_of(graph) not in map(key_of, names):
                    hint = suggestion(graph, names)
                    raise Problem(Text("editor.unknown_graph", name=inline(graph), hint=hint))
            async with session.post("/api/editor/code", raise_for_status=True) as response:
                answer = await response.json()
    except (aiohttp.ClientError, TimeoutError):
        raise Problem(Text("editor.no_code")) from None
    return answer["code"], answer["seconds"]


async def run(home: Home, arguments: argparse.Namespace) -> int:
    async with contextlib.aclosing(Connector(home, sensors=True)) as connector:
        await (await connector.socket()).close()
        url, graph = HomeLock(home).address() or "", arguments.graph
        code, seconds = await _new_code(home, graph)
        link = f"{url}/editor#{urlencode({'code': code} | ({'graph': graph} if graph else {}))}"
        stopping = stop_request()
        if arguments.print or not await asyncio.to_thread(_open_browser, link):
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
    return 0

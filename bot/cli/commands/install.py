"""`purrcat install`, and how it and its two siblings reach the service."""

import argparse
import asyncio
import re
import sys
from pathlib import Path

import aiohttp

from bot.cli.client.printer import harmless
from bot.cli.client.reach import Reach
from bot.cli.words import say
from bot.market.kinds import DOOR_HEADER, checked_kind
from bot.service.home_lock import HomeLock
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.home import Home
from core.config.named_files import is_name

_ATTEMPTS = 3


def call(home: Home, method: str, route: str, body: Json | None = None, **query: str) -> Json:
    """The answer of the running service, or of one started for this. Raises `Problem`."""

    async def ask() -> Json:
        reach = Reach(home, sensors=False)
        try:
            for _ in range(_ATTEMPTS):  # Another terminal's service may end in the middle.
                async with await reach.socket():
                    home_lock = HomeLock(home)
                    url = reach.hosted.url if reach.hosted else home_lock.address()
                    try:
                        async with aiohttp.request(
                            method,
                            f"{url}{route}",
                            json=body,
                            params=query,
                            headers=home_lock.headers() | {DOOR_HEADER: "1"},
                            timeout=aiohttp.ClientTimeout(),
                        ) as response:
                            if response.status != 503:
                                return dict(await response.json())
                    except aiohttp.ClientError:
                        continue
            raise Problem(Text("installs.service_gone"))
        finally:
            await reach.close()

    if sys.stderr.isatty():
        say(home, Text("installs.working"), file=sys.stderr)
    answer = asyncio.run(ask())
    if "error" in answer:
        raise Problem(Text("config.lines", lines=[plain(answer["error"]["message"])]))
    return answer


def plain(markdown: str) -> str:
    return harmless(re.sub(r"\\([\\`*\[\]<|~_])|\*\*", lambda found: found[1] or "", markdown))


def _from_here(source: str) -> str:
    """The service has another working folder. A bare word is a market's name, unless it is a
    file's: `./NAME` means the folder."""
    try:
        path = Path(source).expanduser()
        is_path = path.is_file() if is_name(source) else path.exists()
        return str(path.resolve()) if source and (is_path or source.startswith(".")) else source
    except (OSError, ValueError, RuntimeError):
        return source


def run(home: Home, arguments: argparse.Namespace) -> int:
    route = checked_kind(arguments.kind).route
    print(plain(call(home, "POST", route, {"source": _from_here(arguments.source)})["message"]))
    return 0

"""One call to the service's admin API, for the commands that install."""

import asyncio
import re
import sys

import aiohttp

from bot.cli.client.connector import Connector
from bot.cli.client.printer import printable
from bot.cli.printing import say
from bot.market.kinds import COMMAND_LINE_HEADER
from bot.service.home_lock import HomeLock
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.home import Home

_ATTEMPTS = 3


def call_service(
    home: Home, method: str, route: str, body: Json | None = None, **query: str
) -> Json:
    """Call the running service, or one started for this. Return its answer or raise `Problem`."""

    async def ask() -> Json:
        connector = Connector(home, sensors=False)
        try:
            for _ in range(_ATTEMPTS):  # Another terminal's service may end in the middle.
                async with await connector.socket():
                    home_lock = HomeLock(home)
                    url = connector.hosted.url if connector.hosted else home_lock.address()
                    try:
                        async with aiohttp.request(
                            method,
                            f"{url}{route}",
                            json=body,
                            params=query,
                            headers=home_lock.headers() | {COMMAND_LINE_HEADER: "1"},
                            timeout=aiohttp.ClientTimeout(),
                        ) as response:
                            if response.status != 503:
                                return dict(await response.json())
                    except aiohttp.ClientError:
                        continue
            raise Problem(Text("installs.service_gone"))
        finally:
            await connector.close()

    if sys.stderr.isatty():
        say(home, Text("installs.working"), file=sys.stderr)
    answer = asyncio.run(ask())
    if "error" in answer:
        raise Problem(Text("config.lines", lines=[plain_words(answer["error"]["message"])]))
    return answer


def plain_words(markdown: str) -> str:
    return printable(re.sub(r"\\([\\`*\[\]<|~_])|\*\*", lambda found: found[1] or "", markdown))

"""`purrcat serve`."""

import argparse
import asyncio
import signal

from bot.app import running
from bot.cli.pair import new_owner_code
from core.config.home import Home
from core.texts import Text


async def _serve(home: Home) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with running(home, console=True) as service:
        settings = service.parts.settings.value
        lines = [] if settings.owners else [await new_owner_code(service.parts.db, settings)]
        lines.append(Text("service.serving", home=home.root, url=service.url))
        print(*(line.render(settings.language) for line in lines), sep="\n", flush=True)
        await stopping.wait()


def run(home: Home, arguments: argparse.Namespace) -> int:
    asyncio.run(_serve(home))
    return 0

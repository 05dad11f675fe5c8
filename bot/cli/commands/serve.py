"""`purrcat serve`."""

import argparse
import asyncio
import signal

from bot.app import running
from bot.cli.commands.pair import new_owner_code
from bot.cli.signals import on_termination
from core.base.texts import Text
from core.config.home import Home


async def _serve(home: Home) -> None:
    stopping = asyncio.Event()
    on_termination(stopping.set)
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, stopping.set)
    async with running(home, console=True) as service:
        settings = service.storage.settings.value
        lines = [] if settings.owners else [await new_owner_code(service.storage.db, settings)]
        lines.append(Text("service.serving", home=home.root, url=service.url))
        print(*(line.render(settings.language) for line in lines), sep="\n", flush=True)
        await stopping.wait()


def run(home: Home, arguments: argparse.Namespace) -> int:
    asyncio.run(_serve(home))
    return 0

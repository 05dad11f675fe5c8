"""`purrcat serve`."""

import argparse
import asyncio

from bot.app import running
from bot.cli.commands.pair import ensure_home, new_owner_code
from bot.cli.signals import stop_request
from bot.service.allocator import return_large_blocks
from core.base.texts import Text
from core.config.home import Home


async def run(home: Home, arguments: argparse.Namespace) -> int:
    stopping = stop_request()
    ensure_home(home)
    async with running(home, console=True) as service:
        settings = service.storage.settings.value
        lines = [] if settings.owners else [await new_owner_code(service.storage.db, settings)]
        lines.append(Text("service.serving", home=home.root, url=service.url))
        print(*(line.render(settings.language) for line in lines), sep="\n", flush=True)
        await asyncio.to_thread(return_large_blocks)
        await stopping.wait()
    return 0

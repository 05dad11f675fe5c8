"""Stores a small home made by this version, for later ones to open: `python -m tests.homes.make`.

Run it once for each release that changes a format. A stored home is never made again.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

from bot import bundled
from core.config.home import Home
from tests.fakes.bot import PURRCAT, LocalBot
from tests.fakes.models.provider import Provider, Say
from tests.fakes.workflows import asking, start

A_CENTURY = 100 * 365 * 86400


async def live_a_little(bot, provider):
    chat = bot.chat
    fact = {"action": "add", "memo_data": {"user_profile": "The owner's cat is called 团子."}}
    note = {"action": "write", "path": "notes.txt", "content": "plums: 7"}
    alarm = {"action": "add", "name": "Water the fern", "at": "2099-01-01T08:05"}
    provider.script(Say("Noted.", [("Memo", fact), ("FileSystem", note), ("Cron", alarm)]), "Done.")
    await chat.ask("Remember my cat, the plums and the fern.")
    provider.script("Lunch is at noon.")
    await chat.ask("When is lunch?", "member", "team")
    await chat.ask("/install graph /agent_vm/ship.json")
    await start(bot, "hello who=Ann")
    await chat.gets("Tea or coffee")
    provider.script(Say(calls=[("Task", {"action": "add", "graph_name": "ship"})]))
    await chat.say("Ship it, please.", "member")
    await chat.gets("Approval")
    await chat.gets("sent them a request")
    while bot.parts.sender.waiting():
        await asyncio.sleep(0.05)
    chat.acks = False
    await chat.say("/soul You keep a lighthouse.", message_id="unacknowledged")


async def main():
    target = Path(__file__).with_name(f"{bundled.VERSION}.tar.gz")
    with tempfile.TemporaryDirectory() as folder:
        async with Provider() as provider:
            bot = LocalBot(Home(Path(folder)), provider)
            bot.configure(retention_days=0, limits={"approval_seconds": A_CENTURY})
            bot.write("agent_vm/ship.json", asking())
            await live_a_little(await bot.start(), provider)
            await bot.stop()
        Path(folder, "sensor/chat.py").unlink()  # A link into this checkout.
        backup = await asyncio.create_subprocess_exec(PURRCAT, "backup", target, "--home", folder)
        return await backup.wait()


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))

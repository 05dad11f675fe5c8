"""`purrcat setup`. Each answer is written as soon as it is known to be good."""

import argparse
import asyncio
import os

from bot.cli import setup_flags
from bot.cli.commands import chat
from bot.cli.commands.pair import ensure_home
from bot.cli.setup.accounts import FEISHU
from bot.cli.setup.import_purrcat import take_over
from bot.cli.setup.machine import ask_place, ask_sandbox
from bot.cli.setup.messenger import ask_messenger, messenger_setup_of, offer_pairing
from bot.cli.setup.model import review_model
from bot.cli.setup.unattended import Unattended
from bot.cli.setup.wizard import Wizard
from bot.cli.words import say
from bot.service.home_lock import HomeLock
from core.base.texts import Text
from core.config.home import Home


def run(home: Home, arguments: argparse.Namespace) -> int:
    names = [variable for _, variable, _ in setup_flags.VALUES]
    flags = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    switched = any(getattr(arguments, name) for name in setup_flags.SWITCHES)
    asks = chat.on_a_terminal() and not flags and not switched
    ensure_home(home)
    for line in take_over(home):
        say(home, line)
    try:
        if asks:
            return chat.run(home, arguments) if asyncio.run(_ask(home)) else 0
        given = {name: os.environ.get(name, "") for name in names} | flags
        if not asyncio.run(_obey(home, given, arguments)):
            return 1
    except (EOFError, KeyboardInterrupt):
        say(home, Text("terminal.interrupted"))
        return 130
    if arguments.start and not HomeLock(home).address():
        from bot.cli.commands import serve

        return serve.run(home, arguments)
    return 0


async def _ask(home: Home) -> bool:
    """Whether to start now."""
    wizard = await Wizard.open(home)
    wizard.tell(Text("terminal.welcome", home=home.root))
    for step in (ask_place, review_model, ask_sandbox, ask_messenger, offer_pairing):
        await step(wizard)
    if HomeLock(home).address():
        wizard.tell(Text("wizard.done_running"))
        return False
    ways = [Text("wizard.start_now"), Text("wizard.not_now")]
    if await wizard.questions.choose(Text("wizard.start"), ways) == 0:
        return True
    wizard.tell(Text("wizard.done"))
    return False


async def _obey(home: Home, given: dict[str, str], arguments: argparse.Namespace) -> bool:
    wizard = await Wizard.open(home)
    if arguments.add_scopes:
        await (await messenger_setup_of(wizard, FEISHU)).add_scopes()
        return True
    if not await Unattended(wizard, given, arguments.scan, not arguments.no_check).run():
        return False
    if HomeLock(home).address():
        wizard.tell(Text("wizard.done_running"))
    elif not arguments.start:
        wizard.tell(Text("wizard.done"))
    return True

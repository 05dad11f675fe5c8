"""`purrcat setup`. Each answer is written as soon as it is known to be good."""

import argparse
import asyncio

from bot.cli import setup_flags
from bot.cli.commands import chat
from bot.cli.commands.pair import ensure_home
from bot.cli.printing import say
from bot.cli.setup.ask_messenger import ask_messenger, offer_pairing
from bot.cli.setup.import_purrcat import take_over
from bot.cli.setup.model import review_model
from bot.cli.setup.settings import ask_language_and_zone, ask_sandbox
from bot.cli.setup.unattended import Unattended
from bot.cli.setup.wizard import Wizard
from bot.service.home_lock import HomeLock
from core.base.texts import Text
from core.config.home import Home


def run(home: Home, arguments: argparse.Namespace) -> int:
    switched = any(getattr(arguments, name) for name in setup_flags.SWITCHES)
    asks = chat.on_a_terminal() and not setup_flags.values_in(arguments) and not switched
    for line in take_over(home):
        say(home, line)
    ensure_home(home)
    try:
        if asks:
            return chat.run(home, arguments) if asyncio.run(_run_wizard(home)) else 0
        if not asyncio.run(_run_unattended(home, arguments)):
            return 1
    except (EOFError, KeyboardInterrupt):
        say(home, Text("terminal.interrupted"))
        return 130
    if arguments.start and not HomeLock(home).address():
        from bot.cli.commands import serve

        return asyncio.run(serve.run(home, arguments))
    return 0


async def _run_wizard(home: Home) -> bool:
    """Ask every question, and return whether to start now."""
    wizard = await Wizard.open(home)
    wizard.tell(Text("terminal.welcome", home=home.root))
    for step in (ask_language_and_zone, review_model, ask_sandbox, ask_messenger, offer_pairing):
        await step(wizard)
    if HomeLock(home).address():
        wizard.tell(Text("wizard.done_running"))
        return False
    ways = [Text("wizard.start_now"), Text("wizard.not_now")]
    if await wizard.choose(Text("wizard.start"), ways) == 0:
        return True
    wizard.tell(Text("wizard.done"))
    return False


async def _run_unattended(home: Home, arguments: argparse.Namespace) -> bool:
    wizard = await Wizard.open(home)
    unattended = Unattended(wizard, arguments)
    if arguments.add_scopes:
        await unattended.add_scopes()
        return True
    if not await unattended.run():
        return False
    if HomeLock(home).address():
        wizard.tell(Text("wizard.done_running"))
    elif not arguments.start:
        wizard.tell(Text("wizard.done"))
    return True

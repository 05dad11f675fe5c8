"""`purrcat` with no command: set up if need be, then chat."""

import argparse
import asyncio
import os

from bot.cli.client.printer import wrapped
from bot.cli.commands import chat
from bot.cli.commands.pair import ensure_home, store_owner_code
from bot.cli.printing import say
from core.base.texts import Problem, Text
from core.config.files import JsonFile
from core.config.home import Home
from core.config.settings import Settings
from core.models.config import ModelsConfig, from_environment


async def _welcome(home: Home, *, is_new: bool) -> None:
    # The service reports what is wrong in these files, once it runs.
    settings = JsonFile(home, "settings.json", Settings, lambda text: None)
    models = JsonFile(home, "model.json", ModelsConfig, lambda text: None)
    await settings.current()
    await models.current()
    if settings.problem:
        raise Problem(settings.problem)
    lacks_model = not (models.value.main or models.problem)
    lacks_zone = "timezone" not in settings.value.model_fields_set
    needs_model = lacks_model and (lacks_zone or not from_environment(os.environ))
    lines = [Text("terminal.connect")]
    if chat.on_a_terminal() and (is_new or needs_model):
        from bot.cli.setup.ask_messenger import ask_messenger
        from bot.cli.setup.model import ask_model
        from bot.cli.setup.settings import ask_language_and_zone
        from bot.cli.setup.wizard import Wizard

        wizard = await Wizard.open(home)
        wizard.tell(Text("terminal.welcome", home=home.root))
        if lacks_zone:
            await ask_language_and_zone(wizard)
        if lacks_model:
            await ask_model(wizard)
        if not (settings.value.owners or await wizard.enabled_messengers()):
            await ask_messenger(wizard)
        wizard.tell("")
        if await wizard.enabled_messengers():
            lines = []
    if not (await settings.current()).owners:
        for text in (*lines, await store_owner_code(home)):
            print(wrapped(text.render(settings.value.language)), flush=True)


def run(home: Home, arguments: argparse.Namespace) -> int:
    is_new = not os.path.lexists(home.root / "settings.json")
    is_new |= ensure_home(home)
    try:
        asyncio.run(_welcome(home, is_new=is_new))
    except (EOFError, KeyboardInterrupt):
        say(home, Text("terminal.interrupted"))
        return 130
    return chat.run(home, arguments)

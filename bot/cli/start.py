"""`purrcat` with no command: set up if need be, then chat."""

import argparse
import asyncio
import os

from bot.cli import chat
from bot.cli.pair import ensure_home, store_owner_code
from bot.cli.printer import wrapped
from bot.cli.questions import Questions
from bot.cli.words import say
from core.config.files import JsonFile
from core.config.home import Home
from core.config.settings import Settings
from core.models.config import ModelsConfig, from_environment
from core.texts import Problem, Text


async def _welcome(home: Home, *, is_new: bool) -> None:
    # The service reports what is wrong in these files, once it runs.
    settings = JsonFile(home, "settings.json", Settings, lambda text: None)
    models = JsonFile(home, "model.json", ModelsConfig, lambda text: None)
    await settings.current()
    await models.current()
    if settings.problem:
        raise Problem(settings.problem)
    lacks_model = not (models.value.main or models.problem)
    lacks_place = "timezone" not in settings.value.model_fields_set
    needs_model = lacks_model and (lacks_place or not from_environment(os.environ))
    if chat.on_a_terminal() and (is_new or needs_model):
        from bot.cli import first_run

        questions = Questions(settings.value.language)
        questions.tell(Text("terminal.welcome", home=home.root))
        if lacks_place:
            await first_run.ask_place(questions, settings)
        if lacks_model:
            await first_run.ask_model(questions, models)
        questions.tell("")
    if not settings.value.owners:
        code = await store_owner_code(home)
        for text in (Text("terminal.feishu"), code):
            print(wrapped(text.render(settings.value.language)), flush=True)


def run(home: Home, arguments: argparse.Namespace) -> int:
    is_new = not os.path.lexists(home.root / "settings.json")
    ensure_home(home)
    try:
        asyncio.run(_welcome(home, is_new=is_new))
    except (EOFError, KeyboardInterrupt):
        say(home, Text("terminal.interrupted"))
        return 130
    return chat.run(home, arguments)

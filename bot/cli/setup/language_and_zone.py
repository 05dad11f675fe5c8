"""The questions about the language and the time zone."""

from datetime import datetime

from bot.cli.setup.wizard import Wizard
from core.base.texts import Language, Text
from core.config.settings import Settings, zone_name

_LANGUAGES: dict[Language, str] = {"en": "English", "zh": "中文"}


async def ask_language_and_zone(wizard: Wizard) -> None:
    questions, codes = wizard.questions, list(_LANGUAGES)
    chosen = await questions.choose(
        Text("terminal.language"), list(_LANGUAGES.values()), codes.index(questions.language)
    )
    await wizard.set(language=codes[chosen])
    wizard.tell("")
    zone = await questions.ask(Text("terminal.zone"), wizard.settings.value.timezone, zone_name)
    await wizard.set(timezone=zone)
    wizard.tell(local_time(wizard.settings.value))


def local_time(settings: Settings) -> Text:
    now = datetime.now(settings.zone)
    return Text("wizard.local_time", zone=settings.timezone, time=f"{now:%Y-%m-%d %H:%M}")

"""What the steps of set-up share: the home's files, and the person who is told and asked."""

import asyncio
import contextlib
import sys
from collections.abc import Iterator
from typing import Any, Self

from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

from bot.cli.questions import Questions
from bot.cli.setup.messengers import Messenger, find_messengers
from bot.sensor_protocol.manifest import ACTIVATION_FILE, Activation, Entry, proper_name
from core.base.texts import Problem, Text
from core.config.files import JsonFile
from core.config.home import Home
from core.config.schema import Invalid, fold_keys
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.models.config import ModelsConfig

_LONGEST_ANSWER = 8192


class Wizard:
    def __init__(self, home: Home, messengers: list[Messenger]) -> None:
        self.home, self.messengers, self.secrets = home, messengers, Secrets()
        # Warnings about these files are for the service and the doctor to give.
        self.settings = JsonFile(home, "settings.json", Settings, lambda text: None)
        self.models = JsonFile(home, "model.json", ModelsConfig, lambda text: None)
        self.activation = JsonFile(home, ACTIVATION_FILE, Activation, lambda text: None)
        self.questions = Questions("en", self.secrets.mask)
        self.tell = self.questions.tell

    @classmethod
    async def open(cls, home: Home) -> Self:
        """Read the home's files. Raises `Problem` for a broken one, which could hold no answer."""
        wizard = cls(home, await asyncio.to_thread(find_messengers, home))
        for file in (wizard.settings, wizard.models, wizard.activation):
            await file.current()
            if file.problem:
                raise Problem(Text("wizard.mend_first", fault=file.problem))
        wizard.questions.language = wizard.settings.value.language
        return wizard

    @contextlib.contextmanager
    def waiting(self, text: Text) -> Iterator[None]:
        self.tell(text)
        if not sys.stdout.isatty():
            yield
            return
        with Progress(SpinnerColumn(), TimeElapsedColumn(), transient=True) as progress:
            progress.add_task("", total=None)
            yield

    async def set(self, **settings: str) -> None:
        await self.settings.edit(lambda data: data.update(settings))
        self.questions.language = self.settings.value.language

    async def entry_of(self, sensor: str) -> Entry:
        """Give a sensor's entry as it is written, with its `${NAME}` references."""
        entries = (await self.activation.current()).root
        names = await asyncio.to_thread(self._spellings, sensor, list(entries))
        return max((entries[name] for name in names), key=lambda e: e.enabled, default=Entry())

    async def enabled_messengers(self) -> list[Messenger]:
        return [each for each in self.messengers if (await self.entry_of(each.name)).enabled]

    async def enable(self, sensor: str, env: dict[str, str]) -> None:
        def change(data: dict[str, Any]) -> None:
            for name in self._spellings(sensor, list(data)) or [sensor]:
                entry = fold_keys(data.get(name) or {}, Entry.known_keys())
                kept = fold_keys(entry.get("env") or {}, env)
                new = {key: value for key, value in env.items() if value or key in kept}
                data[name] = entry | {"enabled": True, "env": kept | new}

        await self.activation.edit(change)

    def _spellings(self, sensor: str, names: list[str]) -> list[str]:
        return [name for name in names if proper_name(name, self.home) == sensor]


def unquoted(answer: str) -> str:
    """Strip the spaces and quotes that come along with a pasted value. Raises `Invalid`."""
    answer = answer.strip().strip("\"'“” \ufeff\u200b")
    if len(answer) > _LONGEST_ANSWER or not answer.isprintable():
        raise Invalid(Text("wizard.one_line", limit=_LONGEST_ANSWER))
    return answer


def required(answer: str) -> str:
    if not unquoted(answer):
        raise Invalid(Text("terminal.needed"))
    return unquoted(answer)

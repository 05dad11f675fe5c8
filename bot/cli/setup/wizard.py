"""What the steps of set-up share: the home's files, and the person who is told and asked."""

import asyncio
import contextlib
import sys
import unicodedata
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, Self, TextIO

from prompt_toolkit import PromptSession
from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

from bot.cli.client.printer import print_fitted
from bot.cli.setup.messengers import Messenger, find_messengers
from bot.sensor_protocol.manifest import ACTIVATION_FILE, Activation, Entry, proper_name
from core.base.texts import Language, Problem, Text, render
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

    @classmethod
    async def open(cls, home: Home) -> Self:
        """Read the home's files. Raises `Problem` for a broken one, which could hold no answer."""
        wizard = cls(home, await asyncio.to_thread(find_messengers, home))
        for file in (wizard.settings, wizard.models, wizard.activation):
            await file.current()
            if file.problem:
                raise Problem(Text("wizard.mend_first", fault=file.problem))
        return wizard

    @property
    def language(self) -> Language:
        return self.settings.value.language

    def tell(self, text: Text | str, stream: TextIO | None = None) -> None:
        print_fitted(self.secrets.mask(render(text, self.language)), stream)

    async def attempt(self, step: Awaitable[None], stream: TextIO | None = None) -> bool:
        """Run a step, and return whether it worked. If it raises `Problem`, tell why."""
        try:
            await step
        except Problem as problem:
            self.tell(problem.text, stream)
            return False
        return True

    async def ask(
        self,
        question: Text,
        default: str = "",
        read: Callable[[str], str] = str,
        *,
        secret: bool = False,
    ) -> str:
        """Ask until `read` takes the answer without raising `Invalid`.

        Enter gives the default. Ctrl-C and Ctrl-D raise `EOFError`."""
        shown = default if not secret or default.startswith("${") else "*" * min(len(default), 8)
        label = question.render(self.language) + (f" [{shown}]" if shown else "")
        while True:
            session: PromptSession[str] = PromptSession(
                [("bold", f"{label}: ")], is_password=secret, interrupt_exception=EOFError
            )
            try:
                return read((await session.prompt_async()).strip() or default)
            except Invalid as invalid:
                self.tell(invalid.text)

    async def choose(self, question: Text, options: Sequence[Text | str], default: int = 0) -> int:
        """Have an option picked by its number or the start of its name, and return its index."""
        labels = [render(option, self.language) for option in options]

        def read(answer: str) -> str:
            wanted = unicodedata.normalize("NFKC", answer).lower().rstrip(".")
            for index, label in enumerate(labels):
                if wanted and (wanted == str(index + 1) or label.lower().startswith(wanted)):
                    return str(index)
            raise Invalid(Text("terminal.pick_a_number", last=len(labels)))

        self.tell("".join(f"\n  {number}  {label}" for number, label in enumerate(labels, 1)))
        return int(await self.ask(question, str(default + 1), read))

    async def what_now(self, *ways: str) -> int:
        """Offer ways to go on after a failure, by their texts' keys. Return the one's index."""
        return await self.choose(Text("terminal.what_now"), list(map(Text, ways)))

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

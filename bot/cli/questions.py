"""Asking a person on a terminal."""

import sys
import unicodedata
from collections.abc import Callable, Sequence
from typing import TextIO

from prompt_toolkit import PromptSession

from bot.cli.client.printer import printable, wrapped, write_line
from core.base.texts import Language, Text, render
from core.config.schema import Invalid


class Questions:
    def __init__(self, language: Language, mask: Callable[[str], str] = str) -> None:
        self.language, self._mask = language, mask

    def tell(self, text: Text | str, stream: TextIO | None = None) -> None:
        stream, words = stream or sys.stdout, printable(self._mask(render(text, self.language)))
        write_line(stream, wrapped(words) if stream.isatty() else words)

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

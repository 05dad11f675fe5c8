"""Deliveries as text on standard output and standard error."""

import asyncio
import shutil
import sys
import textwrap
from dataclasses import dataclass
from typing import TextIO

from bot.cli.client.files import save
from core.base.chat import legible
from core.base.texts import Language, Text, render
from core.config.home import Home


@dataclass(frozen=True)
class Delivery:
    text: str
    buttons: list[tuple[str, str]]  # label, command
    file: tuple[str, str] | None  # name, content in base64
    is_reply: bool  # To a message sent through this connection.
    is_failure: bool
    is_late: bool  # It answers a terminal that has gone.


def printable(text: str) -> str:
    return legible(text.replace("\r\n", "\n"))


def wrapped(text: str, margin: int = 0) -> str:
    """Break lines between words to fit the terminal, and never inside a path.

    An indented line is for pasting into a shell, and Chinese may break anywhere: both are left."""
    width = shutil.get_terminal_size().columns - margin - 1
    wrapper = textwrap.TextWrapper(max(width, 20), break_long_words=False, break_on_hyphens=False)
    return "\n".join(
        wrapper.fill(line) if line.isascii() and not line.startswith("    ") else line
        for line in text.split("\n")
    )


class Printer:
    """Prints replies to standard output and all else to standard error. It shows no progress."""

    def __init__(self, home: Home, language: Language) -> None:
        self._home, self._language = home, language

    async def deliver(self, delivery: Delivery) -> None:
        if delivery.file:
            await self.note(await self._saved(*delivery.file))
            return
        if delivery.is_late:
            await self.note(Text("terminal.late"))
        text = delivery.text
        if buttons := [f"- {label}: `{command}`" for label, command in delivery.buttons]:
            text = "\n".join([text, "", *buttons])
        await self._post(printable(text), delivery)

    async def note(self, text: Text | str) -> None:
        write_line(sys.stderr, self._words(text))

    async def tool(self, name: str, arguments: object) -> None:
        pass

    def draft(self, text: str) -> None:
        pass

    async def _post(self, text: str, delivery: Delivery) -> None:
        stream = sys.stdout if delivery.is_reply and not delivery.is_failure else sys.stderr
        if stream.isatty():
            from bot.cli.client.markdown import styled

            text = await asyncio.to_thread(styled, text)
        write_line(stream, text)
        if any(command.startswith(("/approve ", "/confirm ")) for _, command in delivery.buttons):
            command = delivery.buttons[0][1]
            await self.note(Text("terminal.how_to_approve", command=command))

    def _words(self, text: Text | str) -> str:
        return printable(render(text, self._language))

    async def _saved(self, name: str, content: str) -> Text:
        folder = self._home.root / "downloads"
        try:
            return Text("terminal.saved", path=await asyncio.to_thread(save, folder, name, content))
        except OSError as error:
            return Text("terminal.not_saved", name=name, folder=folder, cause=error.strerror)


def write_line(stream: TextIO, text: str) -> None:
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), file=stream, flush=True)


def print_fitted(text: str, stream: TextIO | None = None) -> None:
    """Print text with no escape codes of its own, wrapped if it goes to a terminal."""
    stream, text = stream or sys.stdout, printable(text)
    write_line(stream, wrapped(text) if stream.isatty() else text)

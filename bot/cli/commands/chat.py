"""`purrcat chat`."""

import argparse
import asyncio
import concurrent.futures
import contextlib
import functools
import os
import shlex
import sys
import threading

from bot.cli.client import files, slash
from bot.cli.client.connection import Connection, run_client
from bot.cli.client.printer import Printer
from bot.cli.client.screen import Screen
from bot.cli.commands.ask import run_with_printer, send_and_wait
from bot.cli.printing import settings_or_defaults
from core.base.messages import Json
from core.base.tasks import Tasks, background
from core.base.texts import Problem, Text
from core.config.home import Home
from core.config.settings import Limits

_FLUSH_SECONDS = 10


class _Composer:
    """Makes messages of what is typed, and holds attachments until there is one."""

    def __init__(self, view: Printer, limits: Limits) -> None:
        self._view, self._limits = view, limits
        self._attached: list[Json] = []

    async def compose(self, text: str) -> list[Json] | None:
        """Turn a text into a message, or None if there is nothing to send. Raises `Problem`."""
        name, words = slash.own_command(text)
        if name == "attach":
            await self._attach(words)
            return None
        if not slash.takes_files(text):
            return files.message(text, [], self._limits)
        blocks = files.message(text, self._attached, self._limits)
        self._attached = []
        return blocks

    async def _attach(self, words: str) -> None:
        if not words:
            raise Problem(Text("terminal.how_to_attach"))
        file = await asyncio.to_thread(lambda: files.attachment(_path(words), self._limits))
        files.message("", [*self._attached, file], self._limits)
        self._attached.append(file)
        await self._view.note(Text("terminal.attached", name=file["resource"]["uri"]))


def _path(words: str) -> str:
    """Unquote a path, as a file that is dropped on a terminal arrives quoted for a shell."""
    with contextlib.suppress(ValueError):
        if not os.path.lexists(words):
            return " ".join(shlex.split(words))
    return words


async def _on_screen(screen: Screen, limits: Limits, connection: Connection) -> int:
    await screen.note(
        Text("terminal.hosting" if connection.connector.hosted else "terminal.joined")
    )
    composer, notes = _Composer(screen, limits), Tasks()

    def ended(stop: asyncio.Future[str]) -> None:
        if stop.result() == "cancelled" and not notes and not connection.busy:
            notes.start(screen.note(Text("terminal.stopped")))

    async with background(screen.run(connection)):
        while (typed := await screen.read()) and slash.own_command(typed)[0] != "exit":
            try:
                for text in slash.messages_in(typed):
                    if blocks := await composer.compose(text):
                        connection.send(blocks).add_done_callback(ended)
            except Problem as problem:
                await screen.note(problem.text)
            screen.redraw()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(connection.flush(), _FLUSH_SECONDS)
    if connection.busy:
        await screen.note(Text("terminal.left_early"))
    return 0


async def _by_line(printer: Printer, limits: Limits, connection: Connection) -> int:
    """Send each line of standard input, after the answer to the one before.

    A line that follows a request for a confirmation is sent at once, since it answers that.
    """
    composer, status = _Composer(printer, limits), 0
    waiting: list[asyncio.Task[int]] = []

    async def answered() -> int:
        """Wait for all that was sent, or until the bot asks. Return the worst status."""
        worst = 0
        async with background(connection.asked.wait()) as asked:
            while waiting and not asked.done():
                await asyncio.wait([waiting[-1], asked], return_when=asyncio.FIRST_COMPLETED)
                if waiting[-1].done():
                    worst = max(worst, waiting.pop().result())
        connection.asked.clear()
        return worst

    while status <= 1 and (raw := await _next_line(limits.message_bytes + 1)):
        text = files.typed_text(raw, limits)
        if slash.own_command(text)[0] == "exit":
            break
        try:
            if text and (blocks := await composer.compose(text)):
                waiting.append(asyncio.create_task(send_and_wait(printer, blocks, connection)))
                status = max(status, await answered())
        except Problem as problem:
            await printer.note(problem.text)
            status = 1
    return max([status, *await asyncio.gather(*waiting)])


async def _next_line(limit: int) -> bytes:
    """Read a line, unbuffered and on a daemon thread, so that silence never delays the exit."""
    line: concurrent.futures.Future[bytes] = concurrent.futures.Future()
    line.set_running_or_notify_cancel()

    def read() -> None:
        try:
            with open(0, "rb", buffering=0, closefd=False) as stream:
                line.set_result(stream.readline(limit))
        except OSError:
            line.set_result(b"")

    threading.Thread(target=read, daemon=True).start()
    return await asyncio.wrap_future(line)


def on_a_terminal() -> bool:
    return os.isatty(0) and sys.stdout.isatty()


def run(home: Home, arguments: argparse.Namespace) -> int:
    settings = settings_or_defaults(home)
    if not on_a_terminal():
        printer = Printer(home, settings.language)
        by_line = functools.partial(_by_line, printer, settings.limits)
        return run_with_printer(home, printer, by_line, sensors=True)
    screen = Screen(home, settings.language)
    on_screen = functools.partial(_on_screen, screen, settings.limits)
    return asyncio.run(run_client(home, screen, on_screen, sensors=True)) or 0

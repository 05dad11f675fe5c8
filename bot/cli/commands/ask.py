"""`purrcat ask`."""

import argparse
import asyncio
import functools
import os
import signal
import sys

from bot.cli.client import files, slash
from bot.cli.client.connection import Connection, Interaction, run_client
from bot.cli.client.printer import Printer
from bot.cli.printing import settings_or_defaults
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.home import Home
from core.config.settings import Limits

_INTERRUPTED = 128 + signal.SIGINT
_TERMINATED = 128 + signal.SIGTERM
_READER_GONE = 128 + signal.SIGPIPE


async def send_and_wait(printer: Printer, blocks: list[Json], connection: Connection) -> int:
    """Send a message and wait for its turn. Ctrl-C stops the turn; a second one stops waiting.

    A run that the message sets going is waited for too. Ctrl-C leaves it running.
    """
    loop, ended = asyncio.get_running_loop(), connection.send(blocks, wait=True)
    interrupted = False

    def interrupt() -> None:
        nonlocal interrupted
        if (interrupted or connection.follows_a_run) and not ended.done():
            ended.set_result("cancelled")
        interrupted = True
        if not connection.follows_a_run:
            connection.cancel()

    loop.add_signal_handler(signal.SIGINT, interrupt)
    try:
        stop = await ended
    finally:
        loop.remove_signal_handler(signal.SIGINT)
    if stop == "cancelled" and not interrupted:
        await printer.note(Text("terminal.stopped"))
    return _INTERRUPTED if interrupted else int(stop in ("refusal", "cancelled"))


def run_with_printer(home: Home, printer: Printer, interact: Interaction, *, sensors: bool) -> int:
    try:
        status = asyncio.run(run_client(home, printer, interact, sensors=sensors))
    except BrokenPipeError:
        # Or Python would complain as it ends, when it flushes the stream once more.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _READER_GONE
    return _TERMINATED if status is None else status


def _message(arguments: argparse.Namespace, limits: Limits) -> list[Json]:
    attached = [files.attachment(name, limits) for name in arguments.file]
    words: list[str] = arguments.text
    if "-" in words[-1:] or not (words or sys.stdin is None or sys.stdin.isatty()):
        piped = files.typed_text(sys.stdin.buffer.read(limits.message_bytes + 1), limits)
        text = f"{' '.join(words[:-1])}\n\n{piped}".strip()
    else:
        text = " ".join(words).strip()
    if not text and not attached:
        raise Problem(Text("terminal.nothing_to_ask"))
    if attached and not slash.takes_files(text):
        raise Problem(Text("terminal.command_with_file"))
    return files.message(text, attached, limits)


def run(home: Home, arguments: argparse.Namespace) -> int:
    settings = settings_or_defaults(home)
    printer, blocks = Printer(home, settings.language), _message(arguments, settings.limits)
    interact = functools.partial(send_and_wait, printer, blocks)
    return run_with_printer(home, printer, interact, sensors=False)

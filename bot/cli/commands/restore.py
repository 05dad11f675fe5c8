"""`purrcat restore`."""

import argparse
import contextlib
import dataclasses
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from bot.backups.restoring import existing_files, locked_home, restore
from bot.backups.unpacking import Backup
from bot.cli.commands.backup import progress_bar
from bot.cli.printing import say, settings_or_defaults
from core.base.texts import Problem, Text
from core.config.home import Home


def run(home: Home, arguments: argparse.Namespace) -> int:
    path = None if arguments.file == "-" else Path(arguments.file).expanduser()
    try:
        if path and not path.is_file():
            raise Problem(Text("backup.no_file", file=path))
        if Path.home().is_relative_to(home.root):
            raise Problem(Text("backup.not_a_home", home=home.root))
        nearest = next(each for each in (home.root, *home.root.parents) if each.exists())
        with locked_home(home), path.open("rb") if path else _piped(nearest) as file:
            backup = Backup(file, str(path or "stdin"), shutil.disk_usage(nearest).free)
            with progress_bar(home, Text("backup.checking")) as progress:
                manifest = backup.check(progress)
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(manifest.created))
            if existing_files(home) and not arguments.force:
                _confirm(home, when)
            with progress_bar(home, Text("backup.unpacking")) as progress:
                done = restore(home, backup, manifest, progress)
    except OSError as error:
        cause = f"{error.strerror}: {error.filename!r}" if error.filename else error.strerror
        raise Problem(Text("backup.not_restored", cause=cause)) from None
    say(home, Text("backup.restored", home=home.root, when=when))
    if done.aside:
        say(home, Text("backup.set_aside", folder=done.aside))
    if manifest.running and any(counts := dataclasses.astuple(done.unfinished)):
        turns, runs, deliveries = counts
        say(home, Text("backup.unfinished", turns=turns, runs=runs, deliveries=deliveries))
    return 0


@contextlib.contextmanager
def _piped(folder: Path) -> Iterator[IO[bytes]]:
    """Copy standard input to a nameless file on the home's disk, since a backup is read twice."""
    if sys.stdin.isatty():
        raise Problem(Text("backup.from_a_terminal"))
    free = shutil.disk_usage(folder).free
    with tempfile.TemporaryFile(dir=folder) as file:
        while chunk := sys.stdin.buffer.read(2**20):
            file.write(chunk)
            if file.tell() > free // 2:  # It would leave no room for what it holds.
                raise Problem(Text("backup.no_room", file="stdin", free=free // 2**20))
        file.flush()
        yield file


def _confirm(home: Home, when: str) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Problem(Text("backup.occupied", home=home.root))
    question = Text("backup.replace", home=home.root, when=when)
    try:
        answer = input(question.render(settings_or_defaults(home).language))
    except EOFError:
        answer = ""
    if answer.strip().lower() not in ("y", "yes", "是"):
        raise Problem(Text("backup.left_alone"))

"""`purrcat restore`."""

import argparse
import dataclasses
import shutil
import sys
import time
from pathlib import Path

from bot.backups.restoring import kept_still, occupants, restore
from bot.backups.unpacking import Backup
from bot.cli.backup import progress_bar
from bot.cli.words import say, settings_or_defaults
from core.config.home import Home
from core.texts import Problem, Text


def run(home: Home, arguments: argparse.Namespace) -> int:
    path = Path(arguments.file).expanduser()
    try:
        if not path.is_file():
            raise Problem(Text("backup.no_file", file=path))
        if Path.home().is_relative_to(home.root):
            raise Problem(Text("backup.not_a_home", home=home.root))
        nearest = next(each for each in (home.root, *home.root.parents) if each.exists())
        with path.open("rb") as file, kept_still(home):
            backup = Backup(file, str(path), shutil.disk_usage(nearest).free)
            with progress_bar(home, Text("backup.checking")) as progress:
                manifest = backup.check(progress)
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(manifest.created))
            if occupants(home) and not arguments.force:
                _confirm(home, when)
            with progress_bar(home, Text("backup.unpacking")) as progress:
                done = restore(home, backup, manifest, str(path), progress)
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

"""`purrcat backup`."""

import argparse
import contextlib
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bot.backups.manifest import Progress
from bot.backups.packing import Packed, pack
from bot.cli.printing import say, settings_or_defaults
from core.base.texts import Problem, Text
from core.config.home import Home

_MOST_NAMED = 10


@contextlib.contextmanager
def progress_bar(home: Home, label: Text) -> Iterator[Progress]:
    """Show a bar on a terminal, and let SIGTERM end the work as tidily as Ctrl-C does."""
    from rich import progress
    from rich.console import Console

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with progress.Progress(
        progress.TextColumn(label.render(settings_or_defaults(home).language)),
        progress.BarColumn(),
        progress.DownloadColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def run(home: Home, arguments: argparse.Namespace) -> int:
    if arguments.file == "-":
        return _report(home, _to_standard_output(home))
    target = Path(os.path.realpath(Path(arguments.file).expanduser()))
    if os.path.exists(target) and not os.path.isfile(target):  # noqa: PTH110, PTH113 (never raise)
        raise Problem(Text("backup.not_a_file", file=target))
    if os.path.lexists(target) and not arguments.force:
        raise Problem(Text("backup.exists", file=target))
    with progress_bar(home, Text("backup.packing")) as progress:
        packed = pack(home, target, progress)
    size = f"{target.stat().st_size / 2**20:.1f}"
    say(home, Text("backup.written", file=target, files=packed.files, size=size))
    return _report(home, packed)


def _to_standard_output(home: Home) -> Packed:
    """Write a backup to standard output, through a file so that a failure writes nothing."""
    if sys.stdout.isatty():
        raise Problem(Text("backup.to_a_terminal"))
    with tempfile.TemporaryDirectory() as folder:
        with progress_bar(home, Text("backup.packing")) as progress:
            packed = pack(home, draft := Path(folder, "backup.tar.gz"), progress)
        try:
            with draft.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        except OSError as error:
            raise Problem(Text("backup.unwritable", file="stdout", cause=error.strerror)) from None
        size = f"{draft.stat().st_size / 2**20:.1f}"
    say(home, Text("backup.written", file="stdout", files=packed.files, size=size), sys.stderr)
    return packed


def _report(home: Home, packed: Packed) -> int:
    if links := packed.links_out:
        lines = [f"  {name!r}" for name in links[:_MOST_NAMED]]
        say(home, Text("backup.links_out", count=len(links), lines=lines), sys.stderr)
    if missed := list(packed.missed.items()):
        lines = [f"  {name[:200]!r}: {cause}" for name, cause in missed[:_MOST_NAMED]]
        say(home, Text("backup.missed", count=len(missed), lines=lines), sys.stderr)
    return 1 if missed else 0

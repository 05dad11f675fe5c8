"""Making a home from a backup. What was there is set aside, never deleted. Everything blocks."""

import asyncio
import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bot.backups.manifest import ASIDE, DRAFT, Manifest, Progress
from bot.backups.unfinished import Unfinished, mark_unfinished
from bot.backups.unpacking import Backup
from bot.service.home_lock import HomeInUse, HomeLock
from core.base.texts import Problem, Text
from core.config.home import Home
from core.store.database import DamagedStore
from core.store.schema import NewerStore


@dataclass(frozen=True)
class Restored:
    unfinished: Unfinished
    aside: Path | None


def existing_files(home: Home) -> list[Path]:
    kept = ("lost+found", DRAFT, ASIDE)
    found = home.root.iterdir() if home.root.exists() else ()
    return [path for path in found if not path.name.startswith(kept)]


@contextlib.contextmanager
def locked_home(home: Home) -> Iterator[None]:
    """Hold the home's lock, so that no service starts meanwhile. Raises `Problem` if one runs."""
    with contextlib.ExitStack() as stack:
        try:
            if home.state.is_dir():
                stack.enter_context(HomeLock(home).held())
        except HomeInUse:
            raise Problem(Text("backup.running", home=home.root)) from None
        yield


def restore(
    home: Home, backup: Backup, manifest: Manifest, source: str, progress: Progress
) -> Restored:
    """Put a backup in the home's place. After `Problem` or `OSError`, the home is as it was."""
    root = home.root
    root.parent.mkdir(parents=True, exist_ok=True)
    # A container's volume cannot be renamed, and nothing can be moved out of it.
    is_pinned = root.exists() and (os.path.ismount(root) or not os.access(root.parent, os.W_OK))
    with tempfile.TemporaryDirectory(prefix=DRAFT, dir=root if is_pinned else root.parent) as draft:
        staged = Home(Path(draft, "home"))
        staged.root.mkdir(0o700)
        backup.unpack(staged.root, progress)
        unfinished = Unfinished()
        if staged.database.exists():
            try:
                unfinished = asyncio.run(mark_unfinished(staged, manifest, source))
            except NewerStore:  # The store's own words would name a draft that is about to go.
                raise Problem(Text("backup.newer", file=source)) from None
            except DamagedStore:
                raise Problem(Text("backup.damaged", file=source)) from None
        os.sync()
        old, name = existing_files(home), f"{ASIDE}{time.strftime('%Y%m%d-%H%M%S')}"
        aside = root / name if is_pinned else root.with_name(f"{root.name}.{name}")
        while os.path.lexists(aside):
            aside = aside.with_name(f"{aside.name}-again")
        if is_pinned:
            if old:
                aside.mkdir(0o700)
            moves = [(path, aside / path.name) for path in old]
            _move([*moves, *((path, root / path.name) for path in staged.root.iterdir())])
            return Restored(unfinished, aside if old else None)
        is_used = root.exists() and any(root.iterdir())
        _move([*([(root, aside)] if is_used else []), (staged.root, root)])
        return Restored(unfinished, aside if is_used else None)


def _move(moves: list[tuple[Path, Path]]) -> None:
    """Rename all of these paths, or none."""
    with contextlib.ExitStack() as undoing:
        for old, new in moves:
            old.rename(new)
            undoing.callback(new.rename, old)
        undoing.pop_all()

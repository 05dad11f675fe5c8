"""Making a home from a backup. What was there is set aside, never deleted. Everything blocks."""

import asyncio
import contextlib
import os
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from bot.backups.manifest import ASIDE, DRAFT, Manifest, Progress
from bot.backups.unpacking import Backup
from bot.service.home_lock import HomeInUse, HomeLock
from core.agent.state import TurnState
from core.base.conversation import NodeWork, read_conversation
from core.base.rights import Role
from core.base.serialization import dump, load
from core.base.texts import Problem, Text
from core.config.home import Home
from core.store.audit import record
from core.store.database import Change, DamagedStore, Database
from core.store.inbox import Inbox, Input
from core.store.journal import Journal
from core.store.schema import NewerStore

_WARNING = (
    "The bot has been restored from a backup that was made at {when}, while this request was being"
    " worked on. The work went on after that, so further steps may already have been carried out."
    " Check before you repeat anything that has an effect."
)


@dataclass(frozen=True)
class Unfinished:
    turns: int = 0
    runs: int = 0
    deliveries: int = 0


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


def restore(home: Home, backup: Backup, manifest: Manifest, progress: Progress) -> Restored:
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
                unfinished = asyncio.run(_mark_unfinished(staged, manifest, backup.name))
            except NewerStore:  # The store's own words would name a draft that is about to go.
                raise Problem(Text("backup.newer", file=backup.name)) from None
            except DamagedStore:
                raise Problem(Text("backup.damaged", file=backup.name)) from None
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


async def _mark_unfinished(home: Home, manifest: Manifest, source: str) -> Unfinished:
    """Mark the work that the backup caught under way. Raises `DamagedStore` or `NewerStore`."""
    when = f"{datetime.fromtimestamp(manifest.created, UTC):%Y-%m-%d %H:%M} UTC"
    db, change = await Database.open(home.database), Change()
    try:
        if (verdict := (await db.rows("PRAGMA quick_check(1)"))[0][0]) != "ok":
            raise DamagedStore(Text("store.damaged", path=home.database, cause=verdict))
        turns = await db.rows(
            "SELECT id, space, conversation FROM sessions WHERE busy OR id IN (SELECT session_id"
            " FROM inbox WHERE body IS NOT NULL AND json_extract(body, '$.kind') != 'report')"
        )
        if manifest.running:
            change.call(_mark_calls_interrupted)
            for session_id, *conversation in turns:
                # Input that is not taken would hold a node up.
                if not isinstance(read_conversation(*conversation), NodeWork):
                    key, text = f"restored {session_id} {when}", _WARNING.format(when=when)
                    change.sql("DELETE FROM inbox WHERE key = ?", key)
                    warning = Input(key, "report", Role.EVENT, text, "restore")
                    Inbox(db).add(change, session_id, warning)
        change.sql("DELETE FROM pairing_codes")  # Any of them may have been spent since.
        record(change, "command line", "restored", source, f"a backup of {when}")
        await db.commit(change)
        ((runs, deliveries),) = await db.rows(
            "SELECT (SELECT count(*) FROM runs WHERE state = 'RUNNING' AND parent IS NULL),"
            " count(*) FROM outbox"
        )
        return Unfinished(len(turns), runs, deliveries)
    finally:
        await db.close()


def _mark_calls_interrupted(db: sqlite3.Connection) -> None:
    """Mark unanswered calls as interrupted: the service that ran on may have made them."""
    for session_id, body in db.execute("SELECT id, turn FROM sessions WHERE busy").fetchall():
        state = load(TurnState, body)
        for call in Journal.load(db, session_id).unanswered():
            state.begun.setdefault(f"call {call.id}", None)
        db.execute("UPDATE sessions SET turn = ? WHERE id = ?", (dump(state), session_id))

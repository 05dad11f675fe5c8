"""Readying a restored database for the time that has passed since its backup."""

import sqlite3
from dataclasses import dataclass
from datetime import UTC, datetime

from bot.backups.manifest import Manifest
from core.agent.state import TurnState
from core.base.conversation import NodeWork, read_conversation
from core.base.rights import Role
from core.base.serialization import dump, load
from core.base.texts import Text
from core.config.home import Home
from core.store.audit import record
from core.store.database import Change, DamagedStore, Database
from core.store.inbox import Inbox, Input
from core.store.journal import Journal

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


async def mark_unfinished(home: Home, manifest: Manifest, source: str) -> Unfinished:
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
                    Inbox(db).add(
                        change, session_id, Input(key, "report", Role.EVENT, text, "restore")
                    )
        change.sql("DELETE FROM pairing_codes")  # Any of them may have been spent since.
        record(change, "command line", "restored", source, f"a backup of {when}")
        await db.commit(change)
        ((runs, deliveries),) = await db.rows(
            "SELECT (SELECT count(*) FROM runs WHERE state = 'RUNNING'), count(*) FROM outbox"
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

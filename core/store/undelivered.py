"""Keeps what a messenger refused, or took only in part, until it arrives whole."""

import hashlib
import time
from dataclasses import dataclass

from core.base.chat import Target
from core.base.serialization import dump, load
from core.store.database import Change, Database
from core.store.outbox import Delivery

_MOST_OF_A_CHAT = 100


@dataclass(frozen=True)
class Refused:
    id: str
    chat: Target
    delivery: Delivery
    cause: str
    at: float


def keep(change: Change, chat: Target, delivery: Delivery, cause: str, arrived: int = 0) -> str:
    """Copy a delivery out of the outbox, and return the id under which it is kept.

    A card's versions share one id, and what was sent again keeps its own. `arrived` counts the
    pieces that the chat has of it.
    """
    name = dump([chat.sensor, chat.chat_id, delivery.key or delivery.id])
    kept_id = delivery.kept_id or hashlib.sha256(name.encode()).hexdigest()[:8]
    change.sql(
        f"INSERT OR {'IGNORE' if delivery.kept_id else 'REPLACE'} INTO undelivered"
        " SELECT ?, ?, ?, body, file, '', 0 FROM outbox WHERE delivery_id = ?",
        *(kept_id, chat.sensor, chat.chat_id, delivery.id),
    )
    change.sql("UPDATE undelivered SET cause = ?, at = ? WHERE id = ?", cause, time.time(), kept_id)
    if not delivery.file_name:
        change.sql(
            "UPDATE undelivered SET body = json_set(body, '$.arrived', ?)"
            " WHERE id = ? AND sensor = ? AND chat_id = ?",
            *(arrived, kept_id, chat.sensor, chat.chat_id),
        )
    change.sql(
        "DELETE FROM undelivered WHERE id IN (SELECT id FROM undelivered"
        " WHERE sensor = ? AND chat_id = ? ORDER BY at DESC LIMIT -1 OFFSET ?)",
        *(chat.sensor, chat.chat_id, _MOST_OF_A_CHAT),
    )
    return kept_id


async def latest(db: Database, chat: Target | None, most: int) -> list[Refused]:
    """List one chat's, or every chat's, newest first."""
    where, values = ("sensor = ? AND chat_id = ?", [chat.sensor, chat.chat_id]) if chat else (1, [])
    return await _select(db, f"{where} ORDER BY at DESC LIMIT ?", *values, most)


async def find(db: Database, kept_id: str) -> Refused | None:
    return next(iter(await _select(db, "id = ?", kept_id)), None)


async def file(db: Database, kept_id: str) -> bytes | None:
    """Return its content, if it is a file."""
    rows = await db.rows("SELECT file FROM undelivered WHERE id = ?", kept_id)
    return next((content for (content,) in rows), None)


def remove(change: Change, kept_id: str) -> None:
    change.sql("DELETE FROM undelivered WHERE id = ?", kept_id)


async def _select(db: Database, clause: str, *values: object) -> list[Refused]:
    query = f"SELECT id, sensor, chat_id, body, cause, at FROM undelivered WHERE {clause}"
    return [
        Refused(kept_id, Target(sensor, chat_id), load(Delivery, body), cause, at)
        for kept_id, sensor, chat_id, body, cause, at in await db.rows(query, *values)
    ]

"""Records who approved, denied, installed or removed what."""

import time
from dataclasses import dataclass

from core.base.serialization import well_formed
from core.store.database import Change, Database


@dataclass(frozen=True)
class Decision:
    id: int
    at: float
    who: str
    action: str
    subject: str
    detail: str


def record(change: Change, who: str, action: str, subject: str, detail: str = "") -> None:
    """Record a decision in the change that carries it out. The caller masks any secret."""
    change.sql(
        "INSERT INTO audit (at, who, action, subject, detail) VALUES (?, ?, ?, ?, ?)",
        *(time.time(), *map(well_formed, (who, action, subject, detail))),
    )


async def decisions(
    db: Database, most: int, holding: str = "", before: int | None = None
) -> list[Decision]:
    """List those that contain the words `holding`, newest first. `before` is an id, for paging."""
    rows = await db.rows(
        "SELECT * FROM audit WHERE id < coalesce(?, id + 1)"
        " AND instr(lower(who || ' ' || action || ' ' || subject || ' ' || detail), lower(?))"
        " ORDER BY id DESC LIMIT ?",
        *(before, well_formed(holding), most),
    )
    return [Decision(**row) for row in rows]

"""Records who approved, denied, installed or removed what."""

import json
import time
from collections.abc import Sequence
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


def record(
    change: Change,
    who: str,
    action: str,
    subject: str,
    detail: str = "",
    *,
    for_admins: bool = False,
) -> None:
    """Record a decision in the change that carries it out. The caller masks any secret.

    Only the owner reads it, unless it is `for_admins`: then it holds nothing of the owner's.
    """
    change.sql(
        "INSERT INTO audit (at, who, action, subject, detail, for_admins)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        *(time.time(), *map(well_formed, (who, action, subject, detail)), for_admins),
    )


async def decisions(
    db: Database,
    most: int,
    holding: str = "",
    before: int | None = None,
    *,
    about: Sequence[str] = (),
    as_admin: bool = False,
) -> list[Decision]:
    """List those that contain the words `holding` or an identity of `about`, newest first.

    `before` is an id, for paging.
    """
    wanted = json.dumps([well_formed(each) for each in (holding, *about)])
    rows = await db.rows(
        "SELECT id, at, who, action, subject, detail FROM audit"
        " WHERE id < coalesce(?, id + 1) AND for_admins >= ?"
        " AND EXISTS (SELECT 1 FROM json_each(?) WHERE"
        " instr(lower(who || ' ' || action || ' ' || subject || ' ' || detail), lower(value)))"
        " ORDER BY id DESC LIMIT ?",
        *(before, as_admin, wanted, most),
    )
    return [Decision(**row) for row in rows]

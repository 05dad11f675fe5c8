"""Keeps what has been accepted until a turn takes it, and its key so that a repeat is known."""

import json
import math
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from core.base.chat import Target
from core.base.messages import Picture
from core.base.rights import Role, Space
from core.base.serialization import dump, load
from core.store.database import Change, Database
from core.store.sessions import Session

LATE_SECONDS = 1800  # What was sent longer ago may no longer be wanted.


@dataclass(frozen=True)
class Input:
    """Something for a turn to take.

    A `message` is a person's, an `event` a sensor's, and an `alarm` is what a person asked for
    earlier. A `report` is outside text for the next turn to see, and starts none. `compact` asks
    for a compaction.
    """

    key: str
    kind: Literal["message", "event", "alarm", "report", "compact"]
    role: Role
    text: str = ""
    name: str = ""
    asker: Target | None = None
    pictures: tuple[Picture, ...] = ()
    at: float = field(default_factory=time.time)
    sent_at: float | None = None  # By the messenger's clock, if it says.
    reminder: str = ""  # What an alarm says by itself, should the model not say it in time.
    reminded: str = ""  # The same, in its place, once it has been said.
    files: tuple[str, ...] = ()  # The paths in the workspace of those that came with it.
    sender: str = ""  # The identity of the person who sent it, if that is known.
    outside: bool = False  # It holds words that are not the person's or ours. An event always does.
    told_to_wait: bool = False  # Its sender has heard that it waits for another person's turn.
    author: str = ""  # Of an alarm in a group: the identity of whoever set it up.

    @classmethod
    def report(cls, source: str, text: str, *, outside: bool = True) -> "Input":
        """Make a quotation for the next turn to see."""
        return cls(uuid.uuid4().hex, "report", Role.EVENT, text, source, outside=outside)


def message_key(sensor: str, chat_id: str, message_id: str | None, *purpose: str) -> str:
    """Make the key by which a repeated message is known. It is stored, so its form is fixed."""
    return json.dumps([sensor, chat_id, message_id, *purpose])


class Inbox:
    def __init__(self, db: Database) -> None:
        self._db = db
        self.on_arrival: list[Callable[[Session, Input], None]] = []  # Called once it is committed.

    async def has(self, key: str, *, before: float = math.inf) -> bool:
        query = "SELECT 1 FROM inbox WHERE key = ? AND at < ?"
        return bool(await self._db.rows(query, key, before))

    async def backlog(self, space: Space) -> int:
        """Count the characters of the messages that wait in a space. They are in memory too."""
        query = (
            "SELECT total(length(body)) FROM inbox INDEXED BY inbox_waiting WHERE body IS NOT NULL"
            " AND session_id IN (SELECT id FROM sessions WHERE space = ?)"
            " AND json_extract(body, '$.kind') = 'message'"
        )
        return int((await self._db.rows(query, space.key))[0][0])

    def submit(self, change: Change, session: Session, item: Input) -> None:
        """Store an input. Once `change` is committed it joins the running turn, or starts one."""

        def arrived() -> None:
            for listener in self.on_arrival:
                listener(session, item)

        self.add(change, session.id, item)
        change.then(arrived)

    def add(self, change: Change, session_id: str, item: Input) -> None:
        """Store an input and wake nobody, as when the service is not running."""
        change.sql(
            "INSERT INTO inbox (key, session_id, body, at) VALUES (?, ?, ?, ?)",
            *(item.key, session_id, dump(item), item.at),
        )

    def add_handled(self, change: Change, key: str) -> None:
        """Store only the key of a message that this change deals with, such as a command."""
        change.sql("INSERT OR IGNORE INTO inbox (key, at) VALUES (?, ?)", key, time.time())

    def revise(self, change: Change, item: Input) -> None:
        """Store a new version of an input that still waits."""
        statement = "UPDATE inbox SET body = ? WHERE key = ? AND body IS NOT NULL"
        change.sql(statement, dump(item), item.key)

    def consume(self, change: Change, key: str) -> None:
        """Drop an input that a turn has taken, and keep its key."""
        change.sql("UPDATE inbox SET body = NULL WHERE key = ?", key)

    async def waiting(self) -> list[tuple[str, Input]]:
        """List the inputs not yet consumed with their sessions' ids, oldest first in each."""
        rows = await self._db.rows(
            "SELECT session_id, body FROM inbox WHERE body IS NOT NULL ORDER BY session_id, id"
        )
        return [(session_id, load(Input, body)) for session_id, body in rows]

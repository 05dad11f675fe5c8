"""Keeps what the bot has said until a sensor acknowledges it."""

import sqlite3
import time
import uuid
from dataclasses import dataclass, field

from core.base.chat import FormField, Mention, StopReason, Target
from core.base.disk import Spool
from core.base.serialization import dump, load
from core.store.database import Change, Database


@dataclass(frozen=True)
class Delivery:
    """A text, a file, or only the word that a turn has ended."""

    target: Target | None  # None: for whichever chat of an owner turns up first.
    text: str = ""
    buttons: tuple[tuple[str, str], ...] = ()  # label, command
    key: str | None = None
    file_name: str | None = None
    stop: StopReason | None = None
    answers: tuple[str, ...] = ()  # The ids of the messages that it responds to.
    voice_ms: int = 0  # The file is a voice note of this length.
    text_field: tuple[str, str] | None = None  # hint, command
    about_refusal: bool = False  # It says that another was refused.
    offers: tuple[str, ...] = ()  # The names of the commands that the bot itself names in it.
    fallback: str = ""  # What is said in its place, if it is about a refusal and is refused too.
    kept_id: str = ""  # It sends again what is kept under this id.
    arrived: int = 0  # How many of its first pieces the chat has already.
    language: str = ""  # Its chat's, for the words that a sensor adds.
    mentions: tuple[Mention, ...] = ()
    sent_for: Target | None = None  # The chat that had it written to a person.
    form: tuple[FormField, ...] = ()
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class Outbox:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, change: Change, delivery: Delivery, file: bytes | Spool | None = None) -> None:
        row = delivery.id, dump(delivery), time.time()

        def insert(db: sqlite3.Connection) -> None:
            content = file.read() if isinstance(file, Spool) else file
            query = "INSERT INTO outbox (delivery_id, body, at, file) VALUES (?, ?, ?, ?)"
            db.execute(query, (*row, content))

        change.call(insert)

    def readdress(self, change: Change, delivery_id: str, delivery: Delivery) -> None:
        """Store a delivery again, with its file and the target that it has been given."""
        statement = "UPDATE outbox SET delivery_id = ?, body = ? WHERE delivery_id = ?"
        change.sql(statement, delivery.id, dump(delivery), delivery_id)

    def replace(self, change: Change, delivery_id: str, delivery: Delivery) -> None:
        """Put a text in another delivery's place in the order."""
        change.sql(
            "UPDATE outbox SET delivery_id = ?, body = ?, file = NULL WHERE delivery_id = ?",
            *(delivery.id, dump(delivery), delivery_id),
        )

    def remove(self, change: Change, delivery_id: str) -> None:
        change.sql("DELETE FROM outbox WHERE delivery_id = ?", delivery_id)

    async def file(self, delivery_id: str) -> bytes:
        rows = await self._db.rows("SELECT file FROM outbox WHERE delivery_id = ?", delivery_id)
        return bytes(rows[0]["file"])

    async def waiting(self) -> list[Delivery]:
        rows = await self._db.rows("SELECT body FROM outbox ORDER BY id")
        return [load(Delivery, body) for (body,) in rows]

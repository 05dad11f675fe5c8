"""Keeps the sessions. A conversation has many, and one of them is active."""

import sqlite3
import time
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from core.base.conversation import PEOPLES_CHATS, Conversation, read_conversation
from core.base.ids import short_id
from core.base.locks import Locks
from core.base.rights import Space
from core.config.settings import Settings
from core.store.database import Change, Database


@dataclass
class Session:
    id: str
    conversation: Conversation
    title: str = ""
    paradigm: str | None = None  # One that it was switched to.
    created: float = field(default_factory=time.time)

    @property
    def space(self) -> Space:
        return self.conversation.space

    def paradigm_in_use(self, settings: Settings) -> str | None:
        """Name its own paradigm, or else its chat's. None is the default."""
        if self.paradigm or not isinstance(self.conversation, PEOPLES_CHATS):
            return self.paradigm
        return settings.chat(self.space).paradigm or None


class Sessions:
    """Hands out one object for each session, so that a change to it is seen by every holder."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._known: WeakValueDictionary[str, Session] = WeakValueDictionary()
        self._active: dict[Conversation, Session] = {}
        self._entering = Locks()

    async def get(self, session_id: str) -> Session | None:
        if known := self._known.get(session_id):
            return known
        return next(iter(await self._select("WHERE id = ?", session_id)), None)

    async def active(self, conversation: Conversation) -> Session | None:
        if conversation not in self._active:
            where = "WHERE id = (SELECT session_id FROM conversations WHERE key = ?)"
            for session in await self._select(where, conversation.key):
                self._active.setdefault(conversation, session)
        return self._active.get(conversation)

    async def enter(self, conversation: Conversation) -> Session:
        """Give the conversation's active session, and begin one if there is none."""
        if conversation not in self._active:
            async with self._entering.hold(conversation):
                if not await self.active(conversation):
                    await self.begin(change := Change(), conversation)
                    await self._db.commit(change)
        return self._active[conversation]

    async def begin(
        self,
        change: Change,
        conversation: Conversation,
        title: str = "",
        paradigm: str | None = None,
    ) -> Session:
        """Make a session, which is the conversation's active one once `change` is committed."""
        while await self.get(session_id := short_id(5)):
            pass
        session = self._known[session_id] = Session(session_id, conversation, title, paradigm)
        change.sql(
            "INSERT INTO sessions (id, space, conversation, title, paradigm, created)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            *(session_id, session.space.key, conversation.key, title, paradigm, session.created),
        )
        self.activate(change, session)
        return session

    def activate(self, change: Change, session: Session) -> None:
        key = session.conversation.key
        change.sql("INSERT OR REPLACE INTO conversations VALUES (?, ?)", key, session.id)
        change.then(lambda: self._active.update({session.conversation: session}))

    def rename(self, change: Change, session: Session, title: str) -> None:
        change.sql("UPDATE sessions SET title = ? WHERE id = ?", title, session.id)
        change.then(lambda: setattr(session, "title", title))

    def set_paradigm(self, change: Change, session: Session, name: str | None) -> None:
        change.sql("UPDATE sessions SET paradigm = ? WHERE id = ?", name, session.id)
        change.then(lambda: setattr(session, "paradigm", name))

    def forget(self, session_id: str) -> None:
        """Drop from memory one that has been deleted from the database."""
        session = self._known.pop(session_id, None)
        if session and self._active.get(session.conversation) is session:
            del self._active[session.conversation]

    async def of(self, conversation: Conversation, most: int = -1) -> list[Session]:
        """List a conversation's sessions, newest first."""
        clause = "WHERE conversation = ? ORDER BY created DESC LIMIT ?"
        return await self._select(clause, conversation.key, most)

    async def count(self, conversation: Conversation) -> int:
        query = "SELECT count(*) FROM sessions WHERE conversation = ?"
        return int((await self._db.rows(query, conversation.key))[0][0])

    async def every(self) -> list[tuple[Session, bool]]:
        """List all, newest first, each with whether it is its conversation's active one."""
        active = {key for (key,) in await self._db.rows("SELECT session_id FROM conversations")}
        return [(each, each.id in active) for each in await self._select("ORDER BY created DESC")]

    async def all_active(self) -> list[Session]:
        """List the active session of every conversation."""
        return await self._select("WHERE id IN (SELECT session_id FROM conversations)")

    async def busy(self) -> list[Session]:
        """List those whose latest turn has not ended."""
        return await self._select("WHERE busy")

    async def _select(self, clause: str, *values: object) -> list[Session]:
        columns = "id, space, conversation, title, paradigm, created"
        rows = await self._db.rows(f"SELECT {columns} FROM sessions {clause}", *values)
        return [self._known.setdefault(row["id"], _read(row)) for row in rows]


def _read(row: sqlite3.Row) -> Session:
    session_id, space, key, *rest = row
    return Session(session_id, read_conversation(space, key), *rest)

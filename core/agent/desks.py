"""Holds in memory the sessions that have work, and of idle ones as many as fit."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from core.agent.outcome import Outcome
from core.agent.resilience.reminders import Patience
from core.agent.turn import Turn
from core.base.conversation import Conversation
from core.store.inbox import Input
from core.store.journal import Journal
from core.store.sessions import Session

_IDLE_BYTES = 32 * 2**20  # Of journals in memory. Any other is read when its chat next speaks.
_DESK_BYTES = 2**12


@dataclass
class Desk:
    """A session that has work, or had some lately."""

    session: Session
    waiting: dict[str, Input] = field(default_factory=dict)
    journal: Journal | None = None
    idle_bytes: int = 0  # What it took when it became idle.
    unfinished: bool = False  # The database holds an open turn.
    crashed: bool = False  # A crash of the service cut its work short.
    patience: Patience = field(default_factory=Patience)
    work: asyncio.Task[Outcome] | None = None
    turn: Turn | None = None
    stopped: asyncio.Event | None = None  # There while a stop is wanted; set once it is stored.
    # Each of those stops picks what it also ends, of other people's input that waits.
    stopping: list[Callable[[Input], bool]] = field(default_factory=list)

    @property
    def due(self) -> list[Input]:
        return [item for item in self.waiting.values() if item.kind != "report"]

    @property
    def has_work(self) -> bool:
        return self.unfinished or bool(self.due)


class Desks:
    def __init__(self) -> None:
        self.by_id: dict[str, Desk] = {}  # The session's.
        self._idle: OrderedDict[Conversation, Desk] = OrderedDict()
        self._idle_bytes = 0

    def of(self, session: Session) -> Desk:
        """Give a session's desk, which is then no longer idle."""
        if session.id not in self.by_id:
            self.by_id[session.id] = Desk(session)
        desk = self.by_id[session.id]
        if self._idle.get(session.conversation) is desk:
            self._idle_bytes -= self._idle.pop(session.conversation).idle_bytes
        return desk

    def rest(self, desk: Desk) -> None:
        """Mark a desk as idle. Of a conversation's, only the one that worked last is kept,
        and of all as many of the latest as fit."""
        conversation = desk.session.conversation
        if self._idle.get(conversation) is desk:
            self._idle_bytes -= self._idle.pop(conversation).idle_bytes
        elif conversation in self._idle:
            self._evict(conversation)
        desk.idle_bytes = _DESK_BYTES + (desk.journal.size if desk.journal else 0)
        self._idle[conversation] = desk
        self._idle_bytes += desk.idle_bytes
        while self._idle_bytes > _IDLE_BYTES and len(self._idle) > 1:
            self._evict(next(iter(self._idle)))

    def drop_journal(self, session_id: str) -> None:
        """Have an idle session's journal read anew, since it has changed in the database."""
        if desk := self.by_id.get(session_id):
            desk.journal = None

    def _evict(self, conversation: Conversation) -> None:
        desk = self._idle.pop(conversation)
        self._idle_bytes -= desk.idle_bytes
        desk.journal = None
        if not desk.waiting:
            del self.by_id[desk.session.id]

"""Stores the new items of feeds and webhooks, and gives them to the model a portion at a time."""

import asyncio
import contextlib
import dataclasses
import logging
import time
import uuid
from collections.abc import Callable, Collection, Sequence

from bot.automation.briefing import Briefing
from bot.automation.destinations import Destination, Destinations
from core.agent.audience import Audience
from core.agent.engine import Engine
from core.agent.markup import clipped
from core.agent.outcome import Outcome
from core.agent.profile import Profile
from core.alarms.alarms import Alarms
from core.base.chat import Post, Target, inline
from core.base.conversation import Conversation, FeedReading, read_conversation
from core.base.rights import Role, Space
from core.base.texts import LANGUAGE_NAMES, Text, render
from core.models.model import Model, ModelError
from core.store import links
from core.store.database import Change
from core.store.inbox import Input
from core.store.sessions import Session

log = logging.getLogger(__name__)

_SOURCE = "feeds"
_WEBHOOK = "webhook "  # With its name, the batch and the source of its deliveries.
_PORTION_BYTES = 24_000  # A third of an event's window, so that nothing is cut to fit.
_LONGEST_ITEM = 4000  # Characters. A longer one goes in pieces.
_ORPHAN_SECONDS = 30 * 86_400
_HINT = (
    "These are new items of feeds that this chat subscribes to. Your answer goes to the chat:"
    " give each item a short line with its link, in {language}."
)
_WEBHOOK_HINT = (
    "Another service sent these to a webhook of this chat. Your answer goes to the chat: say in a"
    " line or two what happened in each, with its link if it has one, in {language}."
)


class News(Audience):
    """Queues the items, shapes the turns that read them, and sends the reports."""

    def __init__(
        self,
        engine: Engine,
        events: Profile,
        model_of: Callable[[Space], Model],
        alarms: Alarms,
        destinations: Destinations,
    ) -> None:
        """`events` is the profile of a sensor's events, which a feed's items are much like."""
        self._engine, self._events, self._model_of = engine, events, model_of
        self._alarms, self._destinations = alarms, destinations
        self._waiting = True  # There may be a portion to hand out.
        self._lock = asyncio.Lock()

    def add(self, change: Change, place: Destination, batch: str, text: str, *, held: bool) -> None:
        """Store items, which have a blank line between them. `held` ones wait for a digest."""
        pieces = [
            item[start : start + _LONGEST_ITEM]
            for item in text.split("\n\n")
            for start in range(0, len(item), _LONGEST_ITEM)
        ]
        self._store(change, place, batch, "held" if held else "ready", pieces)

    def add_delivery(self, change: Change, place: Destination, webhook: str, item: str) -> None:
        self._store(change, place, _WEBHOOK + webhook, "ready", [item])

    async def deliveries_of(self, webhook: str) -> int:
        """Count a webhook's deliveries that have not been reported yet."""
        query = "SELECT count(*) FROM news WHERE batch = ?"
        return int((await self._engine.db.rows(query, _WEBHOOK + webhook))[0][0])

    def drop_deliveries(self, change: Change, webhook: str) -> None:
        change.sql("DELETE FROM news WHERE batch = ? AND state = 'ready'", _WEBHOOK + webhook)

    def release(self, change: Change, batch: str) -> None:
        change.sql("UPDATE news SET state = 'ready' WHERE batch = ? AND state = 'held'", batch)
        change.then(self._mark_waiting)

    async def tidy(self, known: Collection[str], digests: Collection[str]) -> None:
        """Release what was held for a feed that is no longer a digest.

        If the feed is gone it is kept for a while: an entry may be missing by a slip in the file.
        """
        change, db = Change(), self._engine.db
        for (batch,) in await db.rows("SELECT DISTINCT batch FROM news WHERE state = 'held'"):
            if batch not in known:
                statement = "DELETE FROM news WHERE batch = ? AND state = 'held' AND at < ?"
                change.sql(statement, batch, time.time() - _ORPHAN_SECONDS)
            elif batch not in digests:
                self.release(change, batch)
        if change.steps:
            await db.commit(change)

    async def hand_out(self) -> None:
        """Give each chat its next portion, once the last is reported: two would not fit a turn."""
        # Called each second, not woken, so that digests of the same minute share a report.
        async with self._lock:
            if not self._waiting:
                return
            self._waiting = False
            try:
                for space, key in await self._engine.db.rows(
                    "SELECT space, conversation FROM news GROUP BY conversation"
                    " HAVING max(state = 'ready') AND NOT max(state = 'taken')"
                ):
                    await self._hand_to(read_conversation(space, key))
            except BaseException:
                self._waiting = True
                raise

    async def answer(
        self,
        change: Change,
        session: Session,
        askers: Sequence[Target],
        outcome: Outcome,
        key: str | None,
    ) -> None:
        source = await self._source_in_hand(chat := _chat_of(session))
        taken = "FROM news WHERE conversation = ? AND state = 'taken'"
        rows = await self._engine.db.rows(f"SELECT text {taken} ORDER BY id", chat.key)
        change.sql(f"DELETE {taken}", chat.key).then(self._mark_waiting)
        if (place := self._destinations.find(chat)) is None:
            return
        report: Text | str = outcome.answer
        if not report or outcome.stop != "end_turn":
            log.warning("No report on the feeds of %s: %s", chat.key, outcome.notice)
            report = Text("feeds.bare", lines=[_listed(text) for (text,) in rows])
        headed = Text("gateway.report", source=inline(source), text=report)
        headed = Text("feeds.report", text=report) if source == _SOURCE else headed
        self._destinations.tell(change, place, Post(headed))
        quoted = render(report, self._engine.settings().language_in(chat.space))
        await self._destinations.quote(change, place, source, quoted)

    def _store(
        self, change: Change, place: Destination, batch: str, state: str, items: Sequence[str]
    ) -> None:
        where = place.space.key, place.conversation.key, batch, state, time.time()
        rows, statement = (
            [(*where, each) for each in items],
            "INSERT INTO news VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        )
        change.call(lambda db: db.executemany(statement, rows)).then(self._mark_waiting)
        found = links.digests_in("\n".join(items))
        for space in (place.space, FeedReading(place.conversation).space):
            links.supply(change, space, found)

    async def _source_in_hand(self, chat: Conversation) -> str:
        """Name the source of the portion that a chat's turn is reading."""
        query = "SELECT batch FROM news WHERE conversation = ? AND state = 'taken' LIMIT 1"
        rows = await self._engine.db.rows(query, chat.key)
        return _source_of(rows[0][0]) if rows else _SOURCE

    def _mark_waiting(self) -> None:
        self._waiting = True

    async def _hand_to(self, chat: Conversation) -> None:
        engine, change, size = self._engine, Change(), _PORTION_BYTES
        ready = "FROM news WHERE conversation = ? AND state = 'ready'"
        if self._destinations.find(chat) is None:
            await engine.db.commit(change.sql(f"DELETE {ready}", chat.key))
            return
        with contextlib.suppress(ModelError):
            size = min(size, await self._model_of(chat.space).window() // 2)
        query = f"SELECT id, batch, text {ready} ORDER BY id LIMIT 1000"
        if not (waiting := await engine.db.rows(query, chat.key)):
            return
        source, portion = _source_of(waiting[0][1]), list[str]()
        for number, _, text in (row for row in waiting if _source_of(row[1]) == source):
            size -= len(text.encode()) + 2
            if size < 0 and portion:
                break
            portion.append(text)
            change.sql("UPDATE news SET state = 'taken' WHERE id = ?", number)
        item = Input(uuid.uuid4().hex, "event", Role.EVENT, "\n\n".join(portion), source)
        engine.inbox.submit(change, await engine.sessions.enter(FeedReading(chat)), item)
        await engine.db.commit(change)

    async def profile(self, session: Session) -> Profile:
        """Shape a turn that reads a chat's feeds."""
        wishes = [
            f"The subscriber's wish for {alarm.title}: {alarm.description}"
            for alarm in await self._alarms.every() or ()
            if alarm.space == _chat_of(session).space and alarm.feed_url and alarm.description
        ]
        language = LANGUAGE_NAMES[self._engine.settings().language_in(session.space)]
        hint = "\n".join([_HINT.format(language=language), *wishes])
        if await self._source_in_hand(_chat_of(session)) != _SOURCE:
            hint = _WEBHOOK_HINT.format(language=language)
        hooks = Briefing(_SOURCE, self._events.paradigms, clipped(hint, 4000))
        return dataclasses.replace(
            self._events, paradigms=hooks, audience=self, offers_another_try=False
        )


def _source_of(batch: str) -> str:
    return batch if batch.startswith(_WEBHOOK) else _SOURCE


def _chat_of(session: Session) -> Conversation:
    assert isinstance(session.conversation, FeedReading)
    return session.conversation.chat


def _listed(item: str) -> str:
    """Put an item as a line: its heading, and its link if it has one."""
    heading, link = [*item.split("\n"), ""][:2]
    usable = link.startswith(("http://", "https://")) and not set(link) & set("<> ")
    return f"- {inline(heading, 400)} <{link}>" if usable else f"- {inline(heading, 400)}"

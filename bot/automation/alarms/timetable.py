"""Keeps when everything is next due. The clock only says that a time has come."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from bot.automation.configuration import Configuration
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.messages import Id, Params
from core.base.locks import Locks
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.store.database import Change, Database
from core.store.inbox import Inbox

_RUNG = 0.0
_LATE_SECONDS = 30
_SET_BACK_SECONDS = 600  # A clock that goes back further was wrong, and what it stored is too.


@dataclass(frozen=True)
class Due:
    key: str  # For what this ringing stores.
    at: float
    late: bool


@dataclass(frozen=True)
class Slot:
    """`ring` stages what is to happen. The next time counts from now, or from what it returns."""

    id: str
    schedule: str  # While this stays the same, so does the stored time.
    next_after: Callable[[float], float | None]
    ring: Callable[[Change, Due], Awaitable[float | None]]
    written: float  # No time before this one was missed.
    once: bool = False


# The same object while nothing changes; None if its file cannot be read just now.
Source = Callable[[], Awaitable[Sequence[Slot] | None]]


class _Announcement(Params):
    id: Id
    at: float


class Timetable:
    def __init__(
        self, db: Database, inbox: Inbox, links: Mapping[str, Link], sources: Mapping[str, Source]
    ) -> None:
        """A slot's id is its source's name, a colon, and anything else."""
        self._db, self._inbox, self._sources = db, inbox, sources
        self._clocks = Configuration("schedule", links, self._listing)
        self._given: dict[str, Sequence[Slot]] = {}
        self._looked: dict[str, float] = {}
        self._slots: dict[str, Slot] = {}
        self._times: dict[str, tuple[str, float | None]] = {}
        self._connected = 0.0
        self._announced = 0  # Times that are being dealt with.
        self._lock, self._ringing = asyncio.Lock(), Locks()

    def rung(self) -> set[str]:
        """List the one-offs that have rung; none while others ring, which would have to wait."""
        slots = () if self._announced else self._slots
        return {key for key in slots if self._times[key][1] == _RUNG}

    async def refresh(self, only: str | None = None) -> None:
        """Follow the sources. It is called every second, and cheap while nothing has changed."""
        async with self._lock:
            if not self._looked:
                rows = await self._db.rows("SELECT id, schedule, due FROM timetable")
                self._times = {key: (schedule, due) for key, schedule, due in rows}
            for name, source in self._sources.items():
                if only not in (None, name):
                    continue
                now, slots = time.time(), None
                with contextlib.suppress(Problem):  # One source's fault silences no other.
                    slots = await source()
                if slots is None:
                    continue
                if slots is not self._given.get(name):
                    await self._take(name, slots)
                if now < self._looked.get(name, math.inf) - _SET_BACK_SECONDS:
                    await self._bring_back(slots, now)
                self._looked[name] = now

    async def greet(self, link: Link) -> None:
        if self._clocks.is_for(link):
            self._connected = time.time()
            await self.refresh()
            self._clocks.send()

    async def due(self, link: Link, params: object) -> Json:
        """`_purrcat/due`: ring an entry, in one commit with its next time."""
        self._clocks.require(link)
        said = _Announcement.model_validate(params)
        self._announced += 1
        try:
            return await self._ring(said)
        finally:
            self._announced -= 1

    async def _ring(self, said: _Announcement) -> Json:
        async with self._ringing.hold(said.id):
            await self.refresh(said.id.partition(":")[0])
            slot, key = self._slots.get(said.id), f"due {said.id} {said.at}"
            repeat = await self._inbox.has(key, before=time.time() + _SET_BACK_SECONDS)
            if not slot or not said.at or self._times.get(said.id) != (slot.schedule, said.at):
                return {"accepted": repeat}
            if (now := time.time()) < said.at:
                raise Problem(Text("alarms.not_yet"))
            late = said.at < self._connected <= now or now - said.at > _LATE_SECONDS
            change = Change()
            since = (
                None if repeat else await slot.ring(change, Due(f"{key} {now:.0f}", said.at, late))
            )
            self._inbox.add_handled(change, key)
            self._advance(change, slot, _RUNG if slot.once else slot.next_after(since or now))
            await self._db.commit(change)
        return {"accepted": True}

    def _advance(self, change: Change, slot: Slot, due: float | None) -> None:
        """Store a slot's next time, unless its entry has been edited or deleted meanwhile."""

        def remember() -> None:
            if self._times.get(slot.id, ("",))[0] == slot.schedule:
                self._times[slot.id] = slot.schedule, due
                self._clocks.send()

        statement = "UPDATE timetable SET due = ? WHERE id = ? AND schedule = ?"
        change.sql(statement, due, slot.id, slot.schedule).then(remember)

    async def _bring_back(self, slots: Sequence[Slot], now: float) -> None:
        """Count again from now the times that were counted by a clock that was ahead."""
        change, soon = Change(), now + _SET_BACK_SECONDS
        for slot in slots:
            due = self._times[slot.id][1]
            if due and due > soon and due > (slot.next_after(soon) or math.inf):
                self._advance(change, slot, slot.next_after(now))
        if change.steps:
            await self._db.commit(change)

    async def _take(self, name: str, slots: Sequence[Slot]) -> None:
        change, looked, now = Change(), self._looked.get(name, 0), time.time()
        wanted = {slot.id: slot for slot in slots}
        gone = [key for key in self._times if key.startswith(f"{name}:") and key not in wanted]
        fresh = {
            slot.id: (slot.schedule, slot.next_after(min(max(slot.written, looked), now)))
            for slot in slots
            if self._times.get(slot.id, ("",))[0] != slot.schedule
        }
        for key in gone:
            change.sql("DELETE FROM timetable WHERE id = ?", key)
        for key, row in fresh.items():
            change.sql("INSERT OR REPLACE INTO timetable VALUES (?, ?, ?)", key, *row)
        if change.steps:
            await self._db.commit(change)
        for key in gone:
            del self._times[key]
            self._slots.pop(key, None)
        self._times |= fresh
        self._slots |= wanted
        self._given[name] = slots
        self._clocks.send()

    def _listing(self) -> Json:
        times = ((key, self._times[key][1]) for key in self._slots)
        return {"alarms": [{"id": key, "at": due} for key, due in times if due]}

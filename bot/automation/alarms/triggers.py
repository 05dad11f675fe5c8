"""Wakes the chats that use a paradigm at the times of its `trigger` entries."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from bot.automation.alarms.firing import AlarmFiring
from bot.automation.alarms.timetable import Due, Slot
from bot.automation.destinations import Destination, Destinations
from core.alarms.entry import Alarm
from core.alarms.file import derived_id
from core.base.conversation import PEOPLES_CHATS
from core.base.rights import Role
from core.config.settings import Settings
from core.paradigm.library import Paradigms
from core.store.database import Change
from core.store.sessions import Sessions


@dataclass
class Triggers:
    settings: Callable[[], Settings]
    sessions: Sessions
    paradigms: Paradigms
    destinations: Destinations
    firing: AlarmFiring

    def __post_init__(self) -> None:
        self._seen: object = None
        self._slots: list[Slot] = []

    async def slots(self) -> Sequence[Slot]:
        triggers = [
            (entry.name, trigger.cron.time, trigger.cron.injection)
            for entry in await self.paradigms.entries()
            for trigger in (entry.version.paradigm.trigger if entry.version else ())
        ]
        if (seen := (triggers, self.settings().timezone)) != self._seen:
            self._seen, self._slots = seen, [self._slot(*each) for each in triggers]
        return self._slots

    def _slot(self, paradigm: str, clock: str, injection: str) -> Slot:
        daily = Alarm(trigger_time=clock, repeat_rule="everyday")
        zone = self.settings().zone

        def next_after(since: float) -> float | None:
            due = daily.next_time(datetime.fromtimestamp(since, UTC), zone)
            return due.timestamp() if due else None

        async def ring(change: Change, due: Due) -> None:
            for place in await self._using(paradigm):
                await self.firing.wake(change, place, Role.OWNER, paradigm, injection, due)

        key = f"trigger:{derived_id([paradigm, clock])}{derived_id(injection)}"
        return Slot(key, f"{clock} {zone.key}", next_after, ring, time.time())

    async def _using(self, paradigm: str) -> list[Destination]:
        """List one conversation for each chat that uses a paradigm: a group's before a thread."""
        active = [
            each
            for each in await self.sessions.all_active()
            if isinstance(each.conversation, PEOPLES_CHATS)
        ]
        uses: dict[str | None, bool] = {}
        names = {session.id: session.paradigm_in_use(self.settings()) for session in active}
        for name in set(names.values()):
            hooks = await self.paradigms.hooks_for(name)
            uses[name] = hooks is not None and hooks.name == paradigm
        active.sort(key=lambda each: (each.conversation.key == each.space.key, each.created))
        chats = {each.space: each.conversation for each in active if uses[names[each.id]]}
        destinations = map(self.destinations.find, chats.values())
        return [place for place in destinations if place]

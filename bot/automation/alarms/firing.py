"""Carries out the entries of `cron.json` when they are due."""

import contextlib
import functools
import logging
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from bot.automation.alarms.late_rings import LateRings
from bot.automation.alarms.timetable import Due, Slot
from bot.automation.destinations import Destination, Destinations
from bot.automation.feeds.news import News
from bot.automation.feeds.subscriptions import subscription_id
from core.alarms.alarms import Alarms
from core.alarms.entry import Alarm
from core.base.chat import Post, inline
from core.base.rights import Role, highest_role
from core.base.texts import Problem, Text
from core.config.files import Report
from core.config.settings import Settings
from core.harness.definition.library import key_of
from core.harness.runs.operations import Runs
from core.harness.runs.records import Actor, State
from core.store.database import Change, StoreError
from core.store.inbox import Input

log = logging.getLogger(__name__)

_JUST_PASSED = 60  # Seconds. A time that passed while the file was being saved still rings.


@dataclass
class AlarmFiring:
    settings: Callable[[], Settings]
    report: Report
    alarms: Alarms
    destinations: Destinations
    news: News
    runs: Runs
    late_rings: LateRings

    def __post_init__(self) -> None:
        self._entries: Sequence[Alarm] | None = None
        self._zone = ""
        self._slots: list[Slot] = []
        self._retiring: list[Alarm] = []

    async def slots(self) -> Sequence[Slot] | None:
        entries, zone = await self.alarms.every(), self.settings().timezone
        if entries is None:
            return None
        if entries is not self._entries or zone != self._zone:
            self._entries, self._zone, written = entries, zone, self.alarms.modified_at()
            due = (alarm for alarm in entries if alarm.active and alarm.schedule)
            self._slots = [self._slot(alarm, written) for alarm in due]
        return self._slots

    async def retire(self, slot_ids: Collection[str]) -> None:
        """Retire the one-offs that have rung, and revive any that a wrong clock rang early."""
        with contextlib.suppress(Problem):  # A broken file is reported by itself.
            await self.late_rings.restore()
        rung = [a for a in self._entries or () if f"alarm:{a.id}" in slot_ids] if slot_ids else []
        if rung and rung != self._retiring:
            try:
                await self.late_rings.note(rung, self.settings().zone)
                await self.alarms.retire(rung)
                rung = []
            except Problem as problem:  # The timetable knows that they have rung.
                log.warning("%s", problem)
        self._retiring = rung

    async def wake(
        self,
        change: Change,
        place: Destination,
        role: Role,
        title: str,
        task: str,
        due: Due,
        *,
        outside: bool = False,
        author: str = "",
    ) -> None:
        text = "An alarm is due. Do what it says, or remind the person of it."
        if due.late:
            text += f" It is late: it was due at {self._shown(due)}. Say so."
        text = f"{text}\n\n{title}\n{task}".strip()
        key, role = f"{due.key} {place.conversation.key}", min(role, highest_role(place.space))
        item = Input(
            key,
            "alarm",
            role,
            text,
            title,
            place.target,
            reminder=f"{title} {task}",
            outside=outside,
            author=author,
        )
        await self.destinations.submit(change, place, item)

    def _slot(self, alarm: Alarm, written: float) -> Slot:
        zone = self.settings().zone
        dated = alarm.is_one_off and alarm.at is not None

        def next_after(since: float) -> float | None:
            due = alarm.next_time(datetime.fromtimestamp(0 if dated else since, UTC), zone)
            if due and due.timestamp() < since - _JUST_PASSED:
                self.report(Text("alarms.written_past", name=inline(alarm.title or alarm.id)))
                return None
            return due.timestamp() if due else None

        # A moment with its offset is the same in every zone, and must not be judged anew.
        fixed = alarm.timezone or (dated and alarm.at and alarm.at.tzinfo)
        schedule = alarm.schedule if fixed else f"{alarm.schedule} {zone.key}"
        ring = functools.partial(self._ring, alarm)
        since = 0 if dated else written
        return Slot(f"alarm:{alarm.id}", schedule, next_after, ring, since, alarm.is_one_off)

    async def _ring(self, alarm: Alarm, change: Change, due: Due) -> float | None:
        if (place := self.destinations.of_alarm(alarm)) is None:
            log.info("Alarm %s did not ring: its chat or its author has no access", alarm.id)
        elif alarm.feed_url:
            self.news.release(change, subscription_id(alarm))
        elif alarm.graph:
            await self._run(change, place, alarm, due)
        else:
            await self.wake(
                change,
                place,
                alarm.role,
                alarm.title,
                alarm.description,
                due,
                outside=alarm.exposed,
                author=alarm.author,
            )
        if alarm.rights is Role.OWNER:
            return None
        # The tool refuses a shorter gap, but the limit may have been raised since.
        return max(time.time(), due.at + self.settings().limits.alarm_gap_seconds - 1)

    async def _run(self, change: Change, place: Destination, alarm: Alarm, due: Due) -> None:
        actor = Actor(
            alarm.role,
            place.conversation,
            target=place.target,
            by_alarm=True,
            exposed=alarm.exposed,
            alarm_author=alarm.author,
        )
        name, graph = inline(alarm.title or alarm.id), alarm.graph or ""
        if not alarm.is_one_off and await self._is_still_going(place, alarm):
            log.info("Alarm %s started no run: its last one has not ended", alarm.id)
            return
        try:
            await self.runs.start(change, actor, graph, alarm.task_inputs, title=alarm.title)
        except StoreError:
            raise
        except Problem as problem:
            text = Text("alarms.no_run", name=name, cause=problem.text)
            self.destinations.tell(change, place, Post(text))
        else:
            if due.late:
                text = Text("alarms.late_run", name=name, time=self._shown(due))
                self.destinations.tell(change, place, Post(text))

    async def _is_still_going(self, place: Destination, alarm: Alarm) -> bool:
        title = " ".join(alarm.title.split())[:100]
        return any(
            key_of(run.graph) == key_of(alarm.graph or "")
            and (run.title, run.starter, run.by_model) == (title or run.graph, "", False)
            for run in await self.runs.listing(place.space, (State.RUNNING, State.WAITING), 1000)
        )

    def _shown(self, due: Due) -> str:
        return f"{datetime.fromtimestamp(due.at, self.settings().zone):%Y-%m-%d %H:%M}"

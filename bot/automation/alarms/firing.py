"""What the entries of `cron.json` and the paradigms' triggers do when they are due."""

import functools
import logging
import time
from collections.abc import Callable, Collection, Sequence
from datetime import UTC, datetime

from bot.automation.alarms.timetable import Due, Slot
from bot.automation.audiences import AlarmAudience
from bot.automation.destinations import Destination, Destinations
from bot.automation.feeds.news import News
from bot.automation.feeds.subscriptions import subscription_id
from core.agent.engine import Engine
from core.alarms.alarms import Alarms
from core.alarms.entry import Alarm
from core.alarms.file import derived_id
from core.base.chat import Post, inline
from core.base.conversation import PEOPLES_CHATS
from core.base.rights import Role, highest_role
from core.base.texts import Problem, Text
from core.config.files import Report
from core.config.settings import Settings
from core.harness.definition.library import key_of
from core.harness.execution.scheduler import State
from core.harness.runs.operations import Runs
from core.harness.runs.records import Actor
from core.paradigm.library import Paradigms
from core.store.database import Change, StoreError
from core.store.inbox import Input

log = logging.getLogger(__name__)

_JUST_PASSED = 60  # Seconds. A time that passed while the file was being saved still rings.


class AlarmFiring:
    def __init__(
        self,
        settings: Callable[[], Settings],
        report: Report,
        alarms: Alarms,
        destinations: Destinations,
        alarm_audience: AlarmAudience,
        news: News,
        runs: Runs,
    ) -> None:
        self._settings, self._report, self._alarms = settings, report, alarms
        self._destinations, self._alarm_audience, self._news, self._runs = (
            destinations,
            alarm_audience,
            news,
            runs,
        )
        self._entries: Sequence[Alarm] | None = None
        self._zone = ""
        self._slots: list[Slot] = []
        self._retiring: list[Alarm] = []

    async def slots(self) -> Sequence[Slot] | None:
        entries, zone = await self._alarms.every(), self._settings().timezone
        if entries is None:
            return None
        if entries is not self._entries or zone != self._zone:
            self._entries, self._zone, written = entries, zone, self._alarms.written()
            due = (alarm for alarm in entries if alarm.active and alarm.schedule)
            self._slots = [self._slot(alarm, written) for alarm in due]
        return self._slots

    async def retire(self, slot_ids: Collection[str]) -> None:
        rung = [a for a in self._entries or () if f"alarm:{a.id}" in slot_ids] if slot_ids else []
        if rung and rung != self._retiring:
            try:
                await self._alarms.retire(rung)
                rung = []
            except Problem as problem:  # The timetable knows that they have rung.
                log.warning("%s", problem)
        self._retiring = rung

    async def wake(
        self, change: Change, place: Destination, role: Role, title: str, task: str, due: Due
    ) -> None:
        text = "An alarm is due. Do what it says, or remind the person of it."
        if due.late:
            text += f" It is late: it was due at {self._shown(due)}. Say so."
        text = f"{text}\n\n{title}\n{task}".strip()
        key = f"{due.key} {place.conversation.key}"
        item = Input(key, "alarm", min(role, highest_role(place.space)), text, title, place.target)
        change.then(lambda: self._alarm_audience.expect(place.conversation, f"{title} {task}"))
        await self._destinations.submit(change, place, item)

    def _slot(self, alarm: Alarm, written: float) -> Slot:
        zone = self._settings().zone
        dated = alarm.is_one_off and alarm.at is not None

        def next_after(since: float) -> float | None:
            due = alarm.next_time(datetime.fromtimestamp(0 if dated else since, UTC), zone)
            if due and due.timestamp() < since - _JUST_PASSED:
                self._report(Text("alarms.written_past", name=inline(alarm.title or alarm.id)))
                return None
            return due.timestamp() if due else None

        # A moment with its offset is the same in every zone, and must not be judged anew.
        fixed = alarm.timezone or (dated and alarm.at and alarm.at.tzinfo)
        schedule = alarm.schedule if fixed else f"{alarm.schedule} {zone.key}"
        ring = functools.partial(self._ring, alarm)
        since = 0 if dated else written
        return Slot(f"alarm:{alarm.id}", schedule, next_after, ring, since, alarm.is_one_off)

    async def _ring(self, alarm: Alarm, change: Change, due: Due) -> float | None:
        if (place := self._destinations.find(alarm.conversation)) is None:
            log.info("Alarm %s did not ring: its chat has no access", alarm.id)
        elif alarm.feed_url:
            self._news.release(change, subscription_id(alarm))
        elif alarm.graph:
            await self._run(change, place, alarm, due)
        else:
            await self.wake(change, place, alarm.role, alarm.title, alarm.description, due)
        if alarm.rights is Role.OWNER:
            return None
        # The tool refuses a shorter gap, but the limit may have been raised since.
        return max(time.time(), due.at + self._settings().limits.alarm_gap_seconds - 1)

    async def _run(self, change: Change, place: Destination, alarm: Alarm, due: Due) -> None:
        actor = Actor(alarm.role, place.conversation, target=place.target, by_alarm=True)
        name, graph = inline(alarm.title or alarm.id), alarm.graph or ""
        if not alarm.is_one_off and await self._is_still_going(place, alarm):
            log.info("Alarm %s started no run: its last one has not ended", alarm.id)
            return
        try:
            await self._runs.start(change, actor, graph, alarm.task_inputs, title=alarm.title)
        except StoreError:
            raise
        except Problem as problem:
            text = Text("alarms.no_run", name=name, cause=problem.text)
            self._destinations.tell(change, place, Post(text))
        else:
            if due.late:
                text = Text("alarms.late_run", name=name, time=self._shown(due))
                self._destinations.tell(change, place, Post(text))

    async def _is_still_going(self, place: Destination, alarm: Alarm) -> bool:
        title = " ".join(alarm.title.split())[:100]
        return any(
            key_of(run.graph) == key_of(alarm.graph or "")
            and (run.title, run.starter, run.by_model) == (title or run.graph, "", False)
            for run in await self._runs.listing(place.space, (State.RUNNING, State.WAITING), 1000)
        )

    def _shown(self, due: Due) -> str:
        return f"{datetime.fromtimestamp(due.at, self._settings().zone):%Y-%m-%d %H:%M}"


class Triggers:
    def __init__(
        self, engine: Engine, paradigms: Paradigms, destinations: Destinations, firing: AlarmFiring
    ) -> None:
        self._engine, self._paradigms = engine, paradigms
        self._destinations, self._firing = destinations, firing
        self._seen: object = None
        self._slots: list[Slot] = []

    async def slots(self) -> Sequence[Slot]:
        triggers = [
            (entry.name, trigger.cron.time, trigger.cron.injection)
            for entry in await self._paradigms.entries()
            for trigger in (entry.version.paradigm.trigger if entry.version else ())
        ]
        if (seen := (triggers, self._engine.settings().timezone)) != self._seen:
            self._seen, self._slots = seen, [self._slot(*each) for each in triggers]
        return self._slots

    def _slot(self, paradigm: str, clock: str, injection: str) -> Slot:
        daily = Alarm(trigger_time=clock, repeat_rule="everyday")
        zone = self._engine.settings().zone

        def next_after(since: float) -> float | None:
            due = daily.next_time(datetime.fromtimestamp(since, UTC), zone)
            return due.timestamp() if due else None

        async def ring(change: Change, due: Due) -> None:
            for place in await self._using(paradigm):
                await self._firing.wake(change, place, Role.OWNER, paradigm, injection, due)

        key = f"trigger:{derived_id([paradigm, clock])}{derived_id(injection)}"
        return Slot(key, f"{clock} {zone.key}", next_after, ring, time.time())

    async def _using(self, paradigm: str) -> list[Destination]:
        """One conversation for each chat: a group's own before any of its threads."""
        active = [
            each
            for each in await self._engine.sessions.all_active()
            if isinstance(each.conversation, PEOPLES_CHATS)
        ]
        uses: dict[str | None, bool] = {}
        for name in {session.paradigm for session in active}:
            hooks = await self._paradigms.hooks_for(name)
            uses[name] = hooks is not None and hooks.name == paradigm
        active.sort(key=lambda each: (each.conversation.key == each.space.key, each.created))
        chats = {each.space: each.conversation for each in active if uses[each.paradigm]}
        destinations = map(self._destinations.find, chats.values())
        return [place for place in destinations if place]

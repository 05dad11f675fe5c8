"""Listing and changing a space's alarms."""

import itertools
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from core.alarms.entry import Alarm, Maker
from core.alarms.file import CronFile, derived_id, usable
from core.base.chat import inline
from core.base.conversation import Conversation, is_a_groups
from core.base.rights import NOBODY, OWNER_SPACE, Author, Role, Space, highest_role
from core.base.serialization import dump
from core.base.shares import current_claimant
from core.base.texts import Problem, Text
from core.config.document import Document
from core.config.files import Report
from core.config.home import Home
from core.config.named_files import name_key
from core.config.schema import fold_keys, suggestion, validate
from core.config.settings import Settings

Fields = Mapping[str, Any]
Added = tuple[list[Alarm], list[tuple[Fields, Text]]]
T = TypeVar("T")

_MOST_ENTRIES = {Role.OWNER: 1000, Role.MEMBER: 50}
_OWNERS_RESERVE = 25  # In a group, beyond what its members can fill.
_SHORTEST_GAP = 60  # Seconds. Only an entry that is written by hand may ring more often.
_LONGEST_INPUTS = 10_000  # Characters.
SCHEDULE = ("trigger_time", "repeat_rule", "at", "cron", "every")


class Alarms:
    def __init__(
        self,
        home: Home,
        settings: Callable[[], Settings],
        report: Report,
        now: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self._settings, self._now = settings, now
        self._file = CronFile(home, report, lambda: settings().limits.bounds)
        # Awaited after each change to a group's entries: by whom, what was done, and to which.
        self.on_group_change: list[Callable[[Author, str, Sequence[Alarm]], Awaitable[None]]] = []

    async def list(self, space: Space) -> Sequence[Alarm]:
        """List a space's alarms. Raises `Problem` while no version of the file could be read."""
        if (alarms := await self.every()) is None:
            details = self._file.problem if space == OWNER_SPACE else ""
            raise Problem(Text("alarms.unreadable", details=details))
        return [alarm for alarm in alarms if alarm.space == space]

    async def every(self) -> Sequence[Alarm] | None:
        """List all alarms, as one object until the file changes. None if it was never readable."""
        alarms = (await self._file.current()).root
        return None if self._file.problem and not alarms else alarms

    @property
    def problem(self) -> Text | None:
        """Say why the file is not the version that `every` last gave."""
        return self._file.problem

    def modified_at(self) -> float:
        """Tell when the file was last changed: every entry is at least that old."""
        try:
            return min(self._file.path.stat().st_mtime, self._now().timestamp())
        except OSError:
            return self._now().timestamp()

    def next_time(self, alarm: Alarm) -> datetime | None:
        return alarm.next_time(self._now(), self._settings().zone) if alarm.active else None

    async def add(
        self, role: Role, conversation: Conversation, fields: Fields, by: Author = NOBODY
    ) -> Alarm:
        """Add an alarm, whose `fields` are named as in the file."""
        maker = _maker(role, conversation, by.identity)
        alarm = await self._edit(
            conversation.space, lambda data, ours: self._append(data, ours, maker, fields)
        )
        await self._report(by, "added", [alarm])
        return alarm

    async def add_all(
        self, role: Role, conversation: Conversation, entries: Sequence[Fields], by: Author = NOBODY
    ) -> Added:
        """Add entries under unique titles. Return those added, and the others with the reason."""
        maker = _maker(role, conversation, by.identity)

        def append(data: Any, ours: dict[int, Alarm]) -> Added:
            added, refused = [], []
            titles = {name_key(alarm.title) for alarm in ours.values()}
            for entry in entries:
                numbered = (f"{entry['title']} {number}" for number in itertools.count(2))
                names = itertools.chain([entry["title"]], numbered)
                title = next(name for name in names if name_key(name) not in titles)
                try:
                    added.append(self._append(data, ours, maker, {**entry, "title": title}))
                    titles.add(name_key(title))
                except Problem as problem:
                    refused.append((entry, problem.text))
            return added, refused

        result = await self._edit(conversation.space, append)
        await self._report(by, "added", result[0])
        return result

    async def retire(self, rung: Collection[Alarm]) -> None:
        """Retire one-offs that have rung: delete ours, and pause those written by hand. A feed
        stays, and is read as it comes."""
        schedules = {alarm.id: alarm.schedule for alarm in rung}

        def apply(data: Any) -> None:
            alarms, _ = usable(Document(self._file.name, "", data))
            for place, alarm in reversed(alarms.items()):
                if schedules.get(alarm.id) != alarm.schedule:
                    continue
                entry = fold_keys(data[place], Alarm.known_keys())
                if alarm.feed_url:
                    data[place] = {k: v for k, v in entry.items() if k not in (*SCHEDULE, "pinned")}
                elif alarm.maker:
                    del data[place]
                else:
                    data[place] = entry | {"active": False, "rung": True}

        await self._file.edit(apply)

    async def revive(self, entries: Collection[Fields]) -> None:
        """Undo `retire` for these one-offs, which rang before their time."""

        def apply(data: Any) -> None:
            alarms, _ = usable(Document(self._file.name, "", data))
            places = {alarm.id: place for place, alarm in alarms.items()}
            for entry in entries:
                place = places.get(entry["id"])
                if place is None and entry.get("maker"):
                    data.append(dict(entry))
                elif place is not None and alarms[place].rung:
                    data[place] = fold_keys(data[place], Alarm.known_keys()) | {"active": True}
                    del data[place]["rung"]

        await self._file.edit(apply)

    async def update(
        self, role: Role, conversation: Conversation, name: str, fields: Fields, by: Author = NOBODY
    ) -> Alarm:
        """Change the alarm with this id or title. A new kind of schedule replaces the old one."""

        def alter(data: Any, alarms: dict[int, Alarm]) -> Alarm:
            place = _find(alarms, name)
            self._require_author(old := alarms.pop(place), by)
            entry = data[place] = fold_keys(data[place], Alarm.known_keys())
            entry["id"] = old.id
            if role < old.role:
                rings_in = old.conversation if old.maker else conversation
                entry["maker"] = (entry.get("maker") or {}) | _maker(role, rings_in, old.author)
            return self._set(entry, fields, list(alarms.values()), old)

        alarm = await self._edit(conversation.space, alter)
        await self._report(by, "changed", [alarm])
        return alarm

    async def find(self, space: Space, name: str) -> Alarm:
        """Find a space's alarm by its id or title. Raises `Problem`."""
        alarms = dict(enumerate(await self.list(space)))
        return alarms[_find(alarms, name)]

    async def changes(self, space: Space, name: str, fields: Fields) -> set[str]:
        """Name those of `fields` that differ from what the alarm has now."""
        old = await self.find(space, name)
        now = old.model_dump(mode="json") | {"timezone": old.timezone or self._settings().zone.key}
        return {key for key, value in fields.items() if value != now[key]}

    async def delete(self, space: Space, name: str, by: Author = NOBODY) -> Alarm:
        def remove(data: Any, alarms: dict[int, Alarm]) -> Alarm:
            place = _find(alarms, name)
            self._require_author(alarms[place], by)
            del data[place]
            return alarms[place]

        alarm = await self._edit(space, remove)
        await self._report(by, "deleted", [alarm])
        return alarm

    def _require_author(self, alarm: Alarm, by: Author) -> None:
        """Raise `Problem` if it is a group's, and neither `by` set it up nor are they an admin."""
        if is_a_groups(alarm.space) and not self._settings().may_change(by.identity, alarm.author):
            key = "alarms.anothers" if alarm.author else "alarms.no_author"
            raise Problem(Text(key, name=inline(alarm.title or alarm.id)))

    async def _report(self, by: Author, done: str, alarms: Sequence[Alarm]) -> None:
        for listener in self.on_group_change if alarms and is_a_groups(alarms[0].space) else ():
            await listener(by, done, alarms)

    def _append(self, data: Any, ours: dict[int, Alarm], maker: Fields, fields: Fields) -> Alarm:
        most = _MOST_ENTRIES[highest_role(Space(maker["space"]))]
        if Space(maker["space"]) != OWNER_SPACE and current_claimant().is_an_owner:
            most += _OWNERS_RESERVE
        if len(ours) >= most:
            raise Problem(Text("alarms.too_many", limit=most))
        # PurrCat expects its own fields in every entry.
        entry: dict[str, Any] = {"id": "", "title": "", "description": ""}
        entry |= {"active": True, "task_hook": "Agent", "task_inputs": {}, "maker": maker}
        entry["id"] = derived_id([self._now().isoformat(), len(data), maker, str(fields)])
        alarm = ours[len(data)] = self._set(entry, fields, list(ours.values()), None)
        data.append(entry)
        return alarm

    async def _edit(self, space: Space, change: Callable[[Any, dict[int, Alarm]], T]) -> T:
        """Let `change` edit the file as it is at that moment, seeing only this space's entries."""
        changed = []

        def apply(data: Any) -> None:
            alarms, _ = usable(Document(self._file.name, "", data))
            changed.append(change(data, {at: a for at, a in alarms.items() if a.space == space}))

        await self._file.current()  # Reports what is wrong with a version not seen yet.
        if self._file.problem and space != OWNER_SPACE:
            raise Problem(Text("alarms.file_broken"))
        await self._file.edit(apply)
        return changed[0]

    def _set(
        self, entry: dict[str, Any], fields: Fields, others: Sequence[Alarm], old: Alarm | None
    ) -> Alarm:
        """Write `fields` into `entry`, and refuse a result that should not be stored."""
        given = {key: value for key, value in fields.items() if value not in (None, "")}
        if old:
            given = _keeping_days(given, old)
            self._clear_schedule(entry, given, old)
        if "active" in given:
            entry.pop("rung", None)
        entry |= given
        if "feed_url" in entry and "trigger_time" in given and not (old and old.trigger_time):
            entry.setdefault("repeat_rule", "everyday")  # A feed with a time is a daily digest.
        entry.setdefault("repeat_rule", "none")
        if given.keys() & {*SCHEDULE, "timezone"} or given.get("active"):
            self._pin(entry, given)
        alarm = _validated(entry)
        self._check(alarm, others, given)
        entry |= alarm.model_dump(mode="json", include=set(given))
        return alarm

    def _clear_schedule(self, entry: dict[str, Any], given: Fields, old: Alarm) -> None:
        """Take out of `entry` what a newly given schedule replaces."""
        now, zone = self._now(), self._settings().zone
        due, timing = old.next_time(now, zone), {k: given[k] for k in SCHEDULE if k in given}
        if timing:
            entry.pop("pinned", None)
        if "timezone" in given and due and old.at and old.trigger_time:
            entry["at"] = f"{due:%FT%T}"  # A time of day goes along to the new zone.
        as_it_comes = old.feed_url and timing == {"repeat_rule": "none"}
        if as_it_comes or given.keys() & {"at", "cron", "every"}:
            replaced: Sequence[str] = SCHEDULE
        elif timing:
            clock = old.trigger_time or (f"{due:%H:%M}" if due else None)
            new = _validated({"trigger_time": clock, "repeat_rule": old.repeat_rule} | dict(given))
            entry["trigger_time"] = new.trigger_time
            moved = old.model_copy(update={"trigger_time": new.trigger_time, "pinned": None})
            if old.is_one_off and new.is_one_off and moved.next_time(now, zone):
                return  # "Make it 10:00" keeps the day.
            replaced = ("at", "cron", "every", *(() if old.trigger_time else ("repeat_rule",)))
        else:
            return
        for key in replaced:
            entry.pop(key, None)

    def _pin(self, entry: dict[str, Any], given: Fields) -> None:
        """Fix the date of a one-off and the start of an interval: both count from now."""
        alarm, now, zone = _validated(entry), self._now(), self._settings().zone
        due = alarm.next_time(now, zone)
        if alarm.cron and due is None:
            raise Problem(Text("alarms.never"))
        start = alarm.model_copy(update={"trigger_time": None, "every": None}).next_time(now, zone)
        if (alarm.at and due is None) or ("at" in given and start is None):
            raise Problem(Text("alarms.past", now=f"{now.astimezone(zone):%F %R} {zone.key}"))
        if "at" in given and due != start:
            raise Problem(Text("alarms.two_schedules"))
        if due and alarm.is_one_off:
            entry["at"] = due.isoformat(timespec="seconds")
            if alarm.trigger_time:
                entry["pinned"] = alarm.trigger_time
        elif due and alarm.every and not alarm.at:
            first = now + timedelta(seconds=alarm.every)
            entry["at"] = first.astimezone(due.tzinfo).isoformat(timespec="seconds")

    def _check(self, alarm: Alarm, others: Sequence[Alarm], given: Fields) -> None:
        gap = max(self._settings().limits.alarm_gap_seconds, _SHORTEST_GAP)
        if alarm.rights < Role.OWNER and alarm.active and alarm.repeats_within(gap, self._now()):
            raise Problem(Text("alarms.too_often", seconds=gap))
        sets_going = "every" in given or given.get("active")
        if sets_going and alarm.every and alarm.every < _SHORTEST_GAP:
            raise Problem(Text("alarms.too_often", seconds=_SHORTEST_GAP))
        if "task_inputs" in given:
            require_short_inputs(alarm.task_inputs)
        if alarm.graph and alarm.feed_url and given.keys() & {"task_hook", "feed_url"}:
            raise Problem(Text("alarms.feed_and_graph"))
        for other in others:
            if "task_hook" in given and other.active and _run_of(other) == _run_of(alarm):
                raise Problem(Text("alarms.scheduled", name=inline(other.title), id=other.id))
            if "title" in given and name_key(other.title) == name_key(alarm.title):
                raise Problem(Text("alarms.name_taken", name=other.title, id=other.id))
            if "feed_url" in given and other.feed_url == alarm.feed_url:
                raise Problem(Text("alarms.subscribed", name=other.title, id=other.id))


def require_short_inputs(inputs: Fields) -> None:
    """Raise `Problem` if a graph's inputs are too long for a file that all chats share."""
    if len(dump(inputs)) > _LONGEST_INPUTS:
        raise Problem(Text("alarms.long_inputs", limit=_LONGEST_INPUTS))


def _run_of(alarm: Alarm) -> tuple[object, ...]:
    """Give what an entry runs, where and when. An interval is the same whenever it began."""
    when = alarm.every or alarm.schedule
    return alarm.graph or alarm.id, alarm.task_inputs, alarm.conversation, when


def _maker(role: Role, conversation: Conversation, person: str) -> dict[str, Any]:
    if role < Role.MEMBER:
        raise Problem(Text("alarms.not_allowed"))
    return Maker(
        role="owner" if role is Role.OWNER else "member",
        space=conversation.space.key,
        conversation=conversation.key,
        person=person if is_a_groups(conversation.space) else "",
    ).model_dump(exclude_defaults=True)


def _keeping_days(given: dict[str, Any], old: Alarm) -> dict[str, Any]:
    """Apply a new time of day to a repeating alarm, without turning it into a one-off."""
    if given.keys() & SCHEDULE != {"trigger_time"} or not (old.cron or old.every):
        return given
    fields = (old.cron or "").split()
    if not "".join(fields[:2]).isdigit():
        raise Problem(Text("alarms.no_time_of_day"))
    rest = dict(given)
    clock = _validated({"trigger_time": rest.pop("trigger_time")}).trigger_time or ""
    return rest | {"cron": " ".join([str(int(clock[3:])), str(int(clock[:2])), *fields[2:]])}


def _validated(entry: Fields) -> Alarm:
    return validate(Document("Cron", "", entry), Alarm)[0]


def _find(alarms: dict[int, Alarm], name: str) -> int:
    wanted = name_key(name)
    places = [place for place, alarm in alarms.items() if name_key(alarm.id) == wanted]
    places = places or [at for at, alarm in alarms.items() if name_key(alarm.title) == wanted]
    if not places:
        hint = suggestion(name, (alarm.title for alarm in alarms.values()))
        raise Problem(Text("alarms.unknown", name=name[:60], hint=hint))
    if len(places) > 1:
        ids = ", ".join(alarms[place].id for place in places)
        raise Problem(Text("alarms.ambiguous", name=name[:60], ids=ids))
    return places[0]

"""One entry of `core/cron.json`, and when it is due."""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from core.base.conversation import OWNER_CHAT, Conversation, read_conversation
from core.base.rights import Role, Space, highest_role
from core.base.texts import Text
from core.config.schema import NOT_BOOLEAN, Invalid, Section
from core.config.settings import Zone

_TIME = re.compile(r"(\d\d?) ?: ?(\d\d)(?::00)?")
_DATE_TIME = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)[T ]+(\d\d?)(:\d\d.*)")
_YEAR = timedelta(366)


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def time_of_day(text: str) -> str:
    match = _TIME.fullmatch(_plain(text))
    if not match or int(match[1]) > 23 or int(match[2]) > 59:
        raise Invalid(Text("alarms.bad_time"))
    return f"{int(match[1]):02}:{int(match[2]):02}"


def _repeat_rule(text: str) -> str:
    rule = re.sub("[- ]", "_", _plain(text).lower())
    rule = {"daily": "everyday", "every_day": "everyday", "once": "none"}.get(rule, rule)
    if not re.fullmatch("none|everyday|weekly_[1-7]", rule):
        raise Invalid(Text("alarms.bad_rule"))
    return rule


def date_and_time(value: Any) -> datetime:
    if match := _DATE_TIME.fullmatch(_plain(str(value)).upper()):
        try:
            moment = datetime.fromisoformat("{}-{:0>2}-{:0>2}T{:0>2}{}".format(*match.groups()))
            if 1970 < moment.year < 3000:
                return moment
        except ValueError:
            pass
    raise Invalid(Text("alarms.bad_at"))


def _expression(text: str) -> str:
    text = _plain(text)
    if len(text.split()) != 5:
        raise Invalid(Text("alarms.bad_cron", cause=Text("alarms.five_fields")))
    try:
        CronSim(text, datetime.now(UTC))
    except (CronSimError, ValueError, TypeError, AssertionError) as error:
        raise Invalid(Text("alarms.bad_cron", cause=error)) from None
    return text


def _feed_address(text: str) -> str:
    text = text.strip()
    try:
        parts = urlsplit(text)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or " " in text or not text.isprintable() or parts.username is not None:
        raise Invalid(Text("alarms.bad_feed"))
    return text


class Maker(Section):
    """Whose rights an entry has, whose workspace it uses, and in which conversation it rings."""

    role: Literal["owner", "member"]
    space: str
    conversation: str
    person: str = ""  # In a group, the identity of whoever set it up.

    @model_validator(mode="after")
    def _names_a_conversation(self) -> Self:
        read_conversation(self.space, self.conversation)  # Or one entry would break every list.
        return self


class Alarm(Section):
    id: Annotated[str, Field(max_length=64)] = ""
    title: Annotated[str, Field(max_length=200), AfterValidator(str.strip)] = ""
    description: Annotated[str, Field(max_length=10_000)] = ""
    trigger_time: Annotated[str, AfterValidator(time_of_day)] | None = None
    repeat_rule: Annotated[str, AfterValidator(_repeat_rule)] = "none"
    active: bool = True
    task_hook: str = "Agent"
    task_inputs: dict[str, Any] = Field(default_factory=dict)
    at: Annotated[datetime, BeforeValidator(date_and_time)] | None = None
    cron: Annotated[str, Field(max_length=300), AfterValidator(_expression)] | None = None
    every: Annotated[int, Field(ge=1, le=10**9), NOT_BOOLEAN] | None = None
    timezone: Zone | None = None
    feed_url: Annotated[str, Field(max_length=2000), AfterValidator(_feed_address)] | None = None
    guarded: bool = False  # The model chose `feed_url`, so it is checked even for the owner.
    exposed: bool = False  # A model wrote it after reading outside text, so it counts as such.
    maker: Maker | None = None
    pinned: str | None = None  # The `trigger_time` that `at` was made from, to tell an edit.
    rung: bool = False  # Why a one-off is no longer active.

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        """Drop the fields that are "", which forms and models write for what they leave out."""
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value != ""}

    @model_validator(mode="after")
    def _one_schedule(self) -> Self:
        repeats = self.repeat_rule != "none"
        if not (self.trigger_time or self.at or self.cron or self.every):
            if repeats or not self.feed_url:
                raise Invalid(Text("alarms.no_time"))
        elif (
            (self.cron and (self.trigger_time or self.at or self.every or repeats))
            or (self.every and (self.trigger_time or repeats))
            or (self.at and repeats)
        ):
            raise Invalid(Text("alarms.two_schedules"))
        return self

    @property
    def conversation(self) -> Conversation:
        maker = self.maker
        return read_conversation(maker.space, maker.conversation) if maker else OWNER_CHAT

    @property
    def space(self) -> Space:
        return self.conversation.space

    @property
    def role(self) -> Role:
        return Role[self.maker.role.upper()] if self.maker else Role.OWNER

    @property
    def author(self) -> str:
        """Give the identity of whoever set it up in a group; "" if that is not known."""
        return self.maker.person if self.maker else ""

    @property
    def rights(self) -> Role:
        """Give its maker's role, as far as its space allows."""
        return min(self.role, highest_role(self.space))

    @property
    def graph(self) -> str | None:
        hook = self.task_hook.strip()
        return None if hook.lower() in ("agent", "") else hook

    @property
    def schedule(self) -> str:
        """Give a key that differs whenever the due times may; "" for a feed read as it comes."""
        given = (self._expression or self.trigger_time, self.at, self.every)
        return f"{' '.join(map(str, given))} {self.timezone}" if any(given) else ""

    @property
    def is_one_off(self) -> bool:
        return bool(self.at or self.trigger_time) and not (self.every or self._expression)

    @property
    def _expression(self) -> str | None:
        if self.trigger_time and self.repeat_rule != "none":
            clock = time.fromisoformat(self.trigger_time)
            return f"{clock.minute} {clock.hour} * * {self.repeat_rule.partition('_')[2] or '*'}"
        return self.cron

    def next_time(self, after: datetime, usual_zone: tzinfo) -> datetime | None:
        """Give the next due time in the entry's zone, active or not. None if there is no more."""
        zone = ZoneInfo(self.timezone) if self.timezone else usual_zone
        # Timestamps, because times of one zone compare by the wall clock, which can go back.
        times = self._times(after.astimezone(zone), zone)
        return next((due for due in times if due.timestamp() > after.timestamp()), None)

    def _times(self, after: datetime, zone: tzinfo) -> Iterator[datetime]:
        at = self.at and self.at.replace(tzinfo=self.at.tzinfo or zone).astimezone(zone)
        clock = time.fromisoformat(self.trigger_time) if self.trigger_time else None
        if self._expression:
            yield from CronSim(self._expression, after)
        elif self.every:
            start = at.timestamp() if at else 0
            passed = max((after.timestamp() - start) // self.every + 1, 0)
            yield datetime.fromtimestamp(start + passed * self.every, zone)
        elif at and clock and self.trigger_time not in (self.pinned, f"{at:%H:%M}"):
            # Someone changed the time of a pinned alarm by hand: `at` still gives the day.
            yield datetime.combine(at.date(), clock, zone)
        elif at:
            yield at
        elif clock:
            yield from CronSim(f"{clock.minute} {clock.hour} * * *", after)

    def repeats_within(self, seconds: int, now: datetime) -> bool:
        """Tell whether two firings are this close, among the next 2,000 or eight years. Blocks."""
        if not self._expression:
            return self.every is not None and self.every < seconds
        firings = itertools.islice(CronSim(self._expression, now.astimezone(UTC)), 2000)
        soon = itertools.takewhile(lambda due: due - now < 8 * _YEAR, firings)
        return any((b - a).total_seconds() < seconds for a, b in itertools.pairwise(soon))

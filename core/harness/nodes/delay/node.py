"""Waits for some seconds, or until a time."""

import contextlib
import time
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from core.alarms.entry import date_and_time, time_of_day
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.schema import Invalid
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.execution.job import NeedsTime
from core.harness.values import LONGEST_WAIT, as_number, as_text, duration_in

_FIRST_UNIX_TIME = 10**9  # A smaller number is rather a mistake.


def _end(given: Json, zone: tzinfo) -> float | None:
    """Give the time at which the wait ends, or None if neither input says. Raises `Problem`."""
    seconds, until = duration_in(given, "seconds"), as_text(given.get("until"))
    if not until.strip():
        return None if seconds is None else time.time() + seconds
    if seconds is not None:
        raise Problem(Text("nodes.two_delays"))
    if (end := _moment(until, zone)) > time.time() + LONGEST_WAIT:
        raise Problem(Text("nodes.late_until", value=until[:80], days=LONGEST_WAIT // 86_400))
    return end


def _moment(until: Any, zone: tzinfo) -> float:
    if (number := as_number(until) or 0) >= _FIRST_UNIX_TIME:
        return float(number)
    for written in (until, f"{until} 00:00"):
        with contextlib.suppress(Invalid):
            moment = date_and_time(written)
            return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    try:
        hour, minute = map(int, time_of_day(until).split(":"))
    except Invalid:
        raise Problem(Text("nodes.bad_until", value=until[:80])) from None
    now = datetime.fromtimestamp(time.time(), zone)
    today = now.replace(hour=hour, minute=minute, second=0, microsecond=0)
    return (today if today > now else today + timedelta(1)).timestamp()


class Node(BaseNode):
    config_checks = (lambda config: _end(config, UTC),)

    async def execute(self, inputs: Json, context: Context) -> Json | NeedsTime:
        if context.job.resumed is not None:
            return {"done": True}
        zone = context.services.settings().zone
        if (end := _end(inputs, zone)) is None:
            raise Problem(Text("nodes.no_delay"))
        shown = f"{datetime.fromtimestamp(end, zone):%Y-%m-%d %H:%M:%S}"
        return NeedsTime(end, context.words(Text("nodes.waits_until", time=shown)))

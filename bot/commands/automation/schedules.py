"""Reads a schedule as a person types it after `/cron add`."""

import re
import unicodedata

from core.alarms.entry import time_of_day
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.schema import Invalid

_WEEK = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WEEK_IN_CHINESE = ("周", "每周", "星期", "每星期")
_DAYS = {  # As cron's fifth field has them.
    **dict.fromkeys(("daily", "everyday", "day", "每天", "每日"), "*"),
    **dict.fromkeys(("weekdays", "weekday", "工作日", "每个工作日"), "1-5"),
    **{
        word: str(number)
        for number, (name, numeral) in enumerate(zip(_WEEK, "一二三四五六日", strict=True), 1)
        for word in (name, f"{name}s", name[:3], *(each + numeral for each in _WEEK_IN_CHINESE))
    },
}
_UNITS = {
    **dict.fromkeys(("", "s", "sec", "second", "seconds", "秒"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes", "分", "分钟"), 60),
    **dict.fromkeys(("h", "hour", "hours", "小时"), 3600),
    **dict.fromkeys(("d", "day", "days", "天"), 86_400),
}
_SHORTHANDS = {
    "hourly": "0 * * * *",
    "daily": "0 0 * * *",
    "weekly": "0 0 * * 0",
    "monthly": "0 0 1 * *",
}
_AFTERNOON = "pm", "下午", "晚上"
_CLOCK = (
    r"(?P<before>早上|上午|下午|晚上)?\s*(?P<hour>\d\d?)"
    r"(?:[:点](?P<minute>\d\d)分?|点(?P<half>半)?|(?=\s?[ap]m\b))(?:\s?(?P<after>[ap]m))?"
)
_UNIT = "|".join(filter(None, _UNITS))
_FIELD = r"[\d*][\d*/,-]*"
_FORMS = [
    re.compile(rf"""["'“”`]?(?:{form})["'“”`]?(?!\S)""", re.IGNORECASE)
    for form in (
        r"(?:at\s+)?(?P<at>\d{4}[-/]\d\d?[-/]\d\d?[T ]\d\d?:\d\d[\d:+Z-]*)",
        rf"(?:once|at|一次)\s*(?P<once>){_CLOCK}",
        rf"(?:(?:every\s+)?(?P<days>{'|'.join(_DAYS)})\s*(?:at\s+)?)?{_CLOCK}",
        rf"(?:every|每隔?)\s*(?P<count>\d{{0,9}})\s*(?P<unit>{_UNIT}|(?<=\d))",
        rf"@(?P<shorthand>{'|'.join(_SHORTHANDS)})",
        rf"(?P<cron>{_FIELD}\s+{_FIELD}(?:\s+[\w*/,#-]+){{3}})",
    )
]


def typed_schedule(words: str) -> tuple[Json, str]:
    """Give the fields of `cron.json` that the words begin with, and the words that follow."""
    # One character for each, so that the rest is cut where the schedule ends and stays as typed.
    start = "".join(unicodedata.normalize("NFKC", char)[0] for char in words[:300])
    for form in _FORMS:
        if found := form.match(start):
            return _fields(found.groupdict()), words[found.end() :].strip()
    raise Problem(Text("alarms.bad_schedule"))


def _fields(parts: dict[str, str]) -> Json:
    if "shorthand" in parts:
        return {"cron": _SHORTHANDS[parts["shorthand"].lower()]}
    if "unit" in parts:
        return {"every": int(parts["count"] or 1) * _UNITS[parts["unit"].lower()]}
    if "hour" not in parts:
        return parts
    try:
        clock = time_of_day(_clock(parts))
    except Invalid:
        raise Problem(Text("alarms.bad_schedule")) from None
    if "once" in parts:
        return {"trigger_time": clock}
    days = _DAYS[(parts["days"] or "daily").lower()]
    if days == "1-5":
        return {"cron": f"{int(clock[3:])} {int(clock[:2])} * * {days}"}
    return {"trigger_time": clock, "repeat_rule": "everyday" if days == "*" else f"weekly_{days}"}


def _clock(parts: dict[str, str]) -> str:
    """Write a time such as `9:30pm` or `下午3点半` on the 24-hour clock."""
    hour, half_day = int(parts["hour"]), (parts["after"] or parts["before"] or "").lower()
    if half_day == "晚上" and not 5 <= hour % 12 <= 11:  # It may mean the next day.
        raise Problem(Text("alarms.bad_schedule"))
    if half_day in _AFTERNOON and hour < 12:
        hour += 12
    elif (half_day, hour) == ("am", 12):
        hour = 0
    return f"{hour}:{parts['minute'] or ('30' if parts['half'] else '00')}"

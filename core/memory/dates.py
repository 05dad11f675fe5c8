"""Dates as people and models write them."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

from core.base.texts import Problem, Text

_DATE = re.compile(
    r"(\d{4})(?:(?:[-/.]|\s*年\s*)(\d\d?)(?:(?:[-/.]|\s*月\s*)(\d\d?)\s*[日号]?|\s*月)?|\s*年)?"
)
_COMPACT = re.compile(r"\b(\d{4})(\d\d)(\d\d)(?!\d)")
_CLOCK = re.compile(r"[T ]*(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:?\d\d)?", re.IGNORECASE)
_THROUGH = re.compile(r"\s*(?:\.\.+|~|–|—|到|至|\bto\b|\s-\s|[/,-](?=\s*\d{4}))\s*")
_DAYS_AGO = {"today": 0, "今天": 0, "yesterday": 1, "昨天": 1}
_YEARS = range(1901, 2400)
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_CHINESE_MONTHS = ("一", "二", "三", "四", "五", "六", "七", "八", "九", "十", "十一", "十二")
_MONTH_NUMBERS = {
    name: n for names in (_MONTHS, _CHINESE_MONTHS) for n, name in enumerate(names, 1)
}
_NAMED_MONTH = (
    rf"\b({'|'.join(month for month in _MONTHS if month != 'may')})\b"
    r"|(?:\b(?:in|of|last|this|early|late|since)|\d)\s(may)\b|\b(may)\s\d"  # Not the verb.
    r"|(?<!\d)(\d\d?|十[一二]?|[一二三四五六七八九])\s?月|\b\d{4}[-/](\d\d?)\b"
)


@dataclass(frozen=True)
class Period:
    start: float
    end: float  # The first moment after it.


@dataclass(frozen=True)
class Month:
    """A month of one year, or of any."""

    number: int
    year: int | None
    zone: tzinfo

    def holds(self, at: float) -> bool:
        day = datetime.fromtimestamp(at, self.zone)
        return day.month == self.number and self.year in (None, day.year)

    def latest(self) -> Period:
        """Give the last time that it began."""
        today = datetime.now(self.zone)
        year = self.year or today.year - (self.number > today.month)
        return _whole(f"{year}-{self.number}", self.zone)


def month_in(text: str, zone: tzinfo) -> Month | None:
    """Find the first month that a question names."""
    text = unicodedata.normalize("NFKC", text).lower()
    if not (found := re.search(_NAMED_MONTH, text)):
        return None
    name = next(filter(None, found.groups()))
    number = _MONTH_NUMBERS.get(name) or int(name)
    year = re.search(r"(?<!\d)(?:19[7-9]|20\d)\d(?!\d)", text)
    return Month(number, int(year[0]) if year else None, zone) if 1 <= number <= 12 else None


def period(text: str, zone: tzinfo) -> Period:
    """Read a day, a month, a year, or `FIRST..LAST`, where either end may be left out."""
    try:
        ends = _THROUGH.split(_tidy(text))
        if len(ends) > 2 or not any(ends):
            raise ValueError
        start = _whole(ends[0], zone).start if ends[0] else -1e12
        end = _whole(ends[-1], zone).end if ends[-1] else 1e12
        if start >= end:
            raise ValueError
    except ValueError:
        raise Problem(Text("memory.bad_period", date=text[:60])) from None
    return Period(start, end)


def moment(text: str, zone: tzinfo) -> float:
    """Read when something happened: a date, with or without the time of day."""
    try:
        tidy = _tidy(text)
        if (date := _DATE.match(tidy)) and (clock := _CLOCK.fullmatch(tidy, date.end())):
            day = datetime.fromtimestamp(_whole(date[0], zone).start, zone).date()
            given = datetime.fromisoformat(
                f"{day}T{clock[1]:0>2}{clock[2]}{clock[3] or ''}".upper()
            )
            return given.replace(tzinfo=given.tzinfo or zone).timestamp()
        return _whole(tidy, zone).start
    except ValueError:
        raise Problem(Text("memory.bad_time", time=text[:60])) from None


def _tidy(text: str) -> str:
    return _COMPACT.sub(r"\1-\2-\3", unicodedata.normalize("NFKC", text[:100]).strip().lower())


def _whole(text: str, zone: tzinfo) -> Period:
    if text in _DAYS_AGO:
        text = str(datetime.now(zone).date() - timedelta(_DAYS_AGO[text]))
    if not (date := _DATE.fullmatch(text)) or int(date[1]) not in _YEARS:
        raise ValueError
    year, month, day = date.groups()
    start = datetime(int(year), int(month or 1), int(day or 1), tzinfo=zone)
    if day:
        end = start + timedelta(1)
    elif month:
        end = (start + timedelta(31)).replace(day=1)
    else:
        end = start.replace(year=start.year + 1)
    return Period(start.timestamp(), end.timestamp())

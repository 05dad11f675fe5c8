"""The format of `core/heartbeat.json`."""

import re
import unicodedata
from datetime import datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PositiveInt

from core.alarms.entry import time_of_day
from core.base.texts import Text
from core.config.schema import NOT_BOOLEAN, Invalid, Section


def _span(value: Any) -> tuple[str, str] | None:
    if not value:
        return None
    if isinstance(value, dict):
        value = [value.get("start"), value.get("end")]
    elif isinstance(value, str):
        value = re.split(r"[-–—~]|to|至|到", unicodedata.normalize("NFKC", value))
    try:
        ends = [str(end).strip() for end in value]
        clocks = (f"{end}:00" if end.isdigit() else end for end in ends)
        start, end = (time_of_day("00:00" if each == "24:00" else each) for each in clocks)
    except (ValueError, TypeError):
        raise Invalid(Text("heartbeat.bad_hours")) from None
    return start, "24:00" if ends[1] in ("24", "24:00") else end


class HeartbeatConfig(Section):
    interval: Annotated[int, Field(ge=1, le=10**8), NOT_BOOLEAN] = 1800
    active: bool = False
    quiet_hours: Annotated[tuple[str, str] | None, BeforeValidator(_span)] = None
    daily_token_budget: PositiveInt = 200_000

    def is_quiet(self, now: datetime) -> bool:
        if self.quiet_hours is None:
            return False
        (start, end), clock = self.quiet_hours, f"{now:%H:%M}"
        return start <= clock < end if start <= end else not end <= clock < start

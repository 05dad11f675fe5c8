"""Reads Feishu's timestamps."""

from datetime import datetime
from zoneinfo import ZoneInfo


def seconds_of(stamp: object) -> float | None:
    """Convert to Unix seconds, or None for no time. A message counts milliseconds, and a press
    microseconds or milliseconds."""
    digits = str(stamp)
    if not (digits.isdecimal() and len(digits) < 20 and (count := int(digits))):
        return None
    return count / (1e6 if count > 1e14 else 1e3)


def format_time(stamp: object, timezone: str) -> str:
    """Write the time in that zone, with its offset. Empty for no time."""
    seconds = seconds_of(stamp)
    if not seconds:
        return ""
    return datetime.fromtimestamp(seconds, ZoneInfo(timezone)).isoformat(" ", "minutes")

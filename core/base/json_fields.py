"""Reads JSON from outside, where no field can be trusted to have its documented type."""

import json
import math
from typing import Any

from pydantic_core import from_json

_DEEPEST = 64


def parse_line(line: bytes) -> Any:
    """Parse a line of a protocol. Raises `ValueError` or `RecursionError`."""
    try:
        return from_json(line, cache_strings="keys")  # It makes no copy of the line as text.
    except ValueError:
        return json.loads(line)  # It forgives lone surrogates, deep nesting and a byte order mark.


def text_in(value: object) -> str:
    return value if isinstance(value, str) else ""


def object_in(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def objects_in(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def count_in(value: object) -> int:
    return value if type(value) is int and 0 < value < 10**9 else 0


def amount_in(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if 0 <= value < 10**9 else None


def join_surrogates(text: str) -> str:
    """Join the surrogate pairs that a stream has split, and replace lone ones."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def storable(value: Any, depth: int = 0) -> Any:
    """Copy JSON data so that any parser reads it back, or raise `ValueError`."""
    if depth > _DEEPEST or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError("it is nested too deep, or a number is not finite")
    if isinstance(value, dict):
        return {join_surrogates(key): storable(each, depth + 1) for key, each in value.items()}
    if isinstance(value, list):
        return [storable(each, depth + 1) for each in value]
    return join_surrogates(value) if isinstance(value, str) else value

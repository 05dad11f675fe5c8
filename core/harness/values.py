"""The values that travel along edges, and how one kind is read as another."""

import datetime
import json
import math
import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from typing import Any

from pydantic_core import from_json

from core.base.json_weight import outweighs
from core.base.messages import Json
from core.base.serialization import well_formed
from core.base.texts import Problem, Text
from core.config.schema import suggestion
from core.config.settings import Limits

_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,3})?")
_LONGEST_NUMBER = 400
_OPENING = re.compile(r"\ufeff?\s*[\[{]")
_SAMPLE = 1000
_MOST_WEIGHT = 64 * 2**20
_LONGEST_OPTION = 1000
LONGEST_WAIT = 366 * 86_400  # Seconds.
SECONDS_PER = {
    "s|secs?|seconds?|秒钟?": 1,
    "m|mins?|minutes?|分钟?": 60,
    "h|hrs?|hours?|个?小时": 3600,
    "d|days?|天": 86_400,
}
BETWEEN_NAMES = re.compile(r"[,，、;；\n]|\s(?=[@＠])")


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False)


def as_number(value: Any) -> Decimal | None:
    """Read a number exactly, so that two long ids that differ in their last digit differ."""
    text = str(value).strip() if isinstance(value, str | int | float) else ""
    return Decimal(text) if len(text) <= _LONGEST_NUMBER and _NUMBER.fullmatch(text) else None


def json_number(number: Decimal) -> int | float:
    return int(number) if number == int(number) else float(number)


def same(first: Any, second: Any) -> bool:
    """Compare two values as numbers when both are, else as text without the space around it."""
    if (a := as_number(first)) is not None and (b := as_number(second)) is not None:
        return a == b
    if isinstance(first, dict | list) or isinstance(second, dict | list):
        return bool(decoded(first) == decoded(second))
    one, other = as_text(first).strip(), as_text(second).strip()
    if isinstance(first, bool) or isinstance(second, bool):
        return one.lower() == other.lower()
    return one == other


def chosen(field: str, value: object, choices: Sequence[str]) -> str:
    """Read one of `choices`, in whatever letter case it was written. Raises `Problem`."""
    if (word := str(value).strip().lower()) in choices:
        return word
    hint, every = suggestion(word, choices), ", ".join(choices)
    shown = str(value)[:500]
    raise Problem(Text("nodes.bad_choice", field=field, value=shown, choices=every, hint=hint))


def plain_reply(text: str) -> str:
    """Give what is equal for all the ways in which a person may type one short reply."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).strip(" .,!。")


def option_named(options: Sequence[str], reply: str) -> str | None:
    """Pick the one option that a reply is, whatever its case or width, and an option's emoji."""
    if reply in options:
        return reply
    if len(reply) > _LONGEST_OPTION or not (said := plain_reply(reply)):
        return None
    meant = [each for each in options if plain_reply(each) == said]
    meant = meant or [each for each in options if plain_reply(_without_emoji(each)) == said]
    return meant[0] if len(meant) == 1 else None


def _without_emoji(text: str) -> str:
    return "".join(c for c in text if unicodedata.category(c) != "So" and c not in "\ufe0f\u200d")


def fenced(text: str) -> Iterator[str]:
    """Yield what may be the contents of a text's code fences."""
    blocks = text.split("```")
    # A fence may hold another, inside a string.
    for block in (*blocks[1::2], "```".join(blocks[1:-1])):
        yield re.sub(r"\A[A-Za-z]\w*", "", block).strip()


def parse(text: str) -> Any:
    """Parse strict JSON, but for line breaks inside strings.

    Raises `ValueError` if it is none, and `Problem` if it has too many values.
    """

    def refuse(name: str) -> None:
        raise ValueError(name)

    if _OPENING.match(text) and outweighs(text, _MOST_WEIGHT):
        from_json(text.lstrip("\ufeff")[:_SAMPLE], allow_partial=True)  # A log may begin with `[`.
        raise Problem(Text("nodes.heavy_json"))
    try:
        return json.loads(text.removeprefix("\ufeff"), parse_constant=refuse, strict=False)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def decoded(value: Any) -> Any:
    """Parse a text that is JSON, and give any other value as it is."""
    try:
        return parse(value) if isinstance(value, str) else value
    except ValueError:
        return value


def as_list(value: Any) -> list[Any]:
    """Read a list, or its JSON text. Nothing is an empty one, and anything else one item."""
    if isinstance(found := decoded(value), list):
        return found
    return [] if value is None or value == "" else [value]


def as_json(outputs: dict[Any, Any], limits: Limits) -> Json:
    """Make a node's outputs what they will be after being stored. Raises `Problem`."""
    room = limits.file_bytes

    def plain(value: Any, port: str, depth: int) -> Any:
        nonlocal room
        room -= len(value) if isinstance(value, str) else 16
        if room < 0:
            raise Problem(Text("nodes.large_output", port=port, limit=limits.file_bytes))
        if depth > limits.config_depth:
            raise Problem(Text("nodes.deep_output", port=port, limit=limits.config_depth))
        match value:
            case None | bool():
                return value
            case str():
                return well_formed(value)
            case int() if value.bit_length() < 10_000:
                return int(value)
            case float() | Decimal():
                return float(value) if math.isfinite(value) else None
            case dict():
                below = depth + 1
                return {plain(str(k), port, 0): plain(v, port, below) for k, v in value.items()}
            case list() | tuple() | set() | frozenset():
                return [plain(item, port, depth + 1) for item in value]
            case datetime.date() | datetime.time():
                return value.isoformat()
            case os.PathLike():
                return plain(os.fsdecode(value), port, depth)
        raise Problem(Text("nodes.not_json_output", port=port, kind=type(value).__name__))

    return {str(port): plain(value, str(port), 0) for port, value in outputs.items()}


def listed(value: Any) -> list[Json]:
    """Read a list such as `[{"name": "a"}]`, also when it is written `["a"]` or `"a, b"`."""
    if isinstance(value, str):
        value = re.split(r"[,，\n]", value)
    entries = []
    for item in value if isinstance(value, list) else ():
        entry = item if isinstance(item, dict) else {"name": item}
        if isinstance(name := entry.get("name"), str | int | float) and str(name).strip():
            entries.append({**entry, "name": str(name).strip()})
    return entries


def names_in(value: Any) -> list[str]:
    return [entry["name"] for entry in listed(value)]


def people_in(value: Any) -> list[str]:
    """Read names or identities: a list, also of objects that have one, or a text with commas."""
    entries = as_list(value)
    if entries == [value] and isinstance(value, str):
        entries = [*filter(str.strip, BETWEEN_NAMES.split(value))]
    names = (e.get("identity") or e.get("name") if isinstance(e, dict) else e for e in entries)
    return [as_text(name).strip() for name in names]


def numbered(name: str, taken: Collection[str]) -> str:
    """Give a name that is not taken: itself, or else itself with a number."""
    if name not in taken:
        return name
    return next(each for n in range(2, len(taken) + 3) if (each := f"{name} {n}") not in taken)


def text_in(inputs: Json, port: str) -> str:
    """Read an input that may not be blank, such as a path. Raises `Problem`."""
    if not (text := as_text(inputs.get(port)).strip()):
        raise Problem(Text("nodes.blank", port=port))
    return text


def timeout_of(config: Json) -> float:
    """Read a script's time limit, in seconds. Raises `Problem`."""
    if (seconds := _as_seconds(config["timeout"]) or 0) <= 0:
        raise Problem(Text("nodes.bad_timeout"))
    return float(seconds)


def duration_in(given: Json, field: str, least: float = 0) -> float | None:
    """Read seconds, or a time such as `10m`, or None if it is blank. Raises `Problem`."""
    if not (text := as_text(given.get(field))[:500].strip()):
        return None
    if (seconds := _as_seconds(text)) is None or not least <= float(seconds) <= LONGEST_WAIT:
        days = LONGEST_WAIT // 86_400
        raise Problem(Text("nodes.bad_duration", field=field, value=text[:80], days=days))
    return float(seconds)


def _as_seconds(value: Any) -> Decimal | None:
    text = unicodedata.normalize("NFKC", as_text(value)[:500]).strip().lower()
    for names, seconds in SECONDS_PER.items():
        if (found := re.fullmatch(rf"([\d.]+) ?(?:{names})", text)) and as_number(
            found[1]
        ) is not None:
            return Decimal(found[1]) * seconds
    return as_number(text)


def number_in(
    given: Json, field: str, least: float, most: float, *, whole: bool = False
) -> float | None:
    """Read a number within bounds, or None if it is blank. Raises `Problem`."""
    if not (text := unicodedata.normalize("NFKC", as_text(given.get(field))[:500]).strip()):
        return None
    number = as_number(text)
    if number is None or not least <= float(number) <= most or (whole and number != int(number)):
        key = "nodes.bad_whole_number" if whole else "nodes.bad_number"
        raise Problem(Text(key, field=field, value=text[:80], least=least, most=most))
    return float(number)

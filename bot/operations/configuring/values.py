"""Values as people type them on a phone, and as they are shown back."""

import json
import os
import re
import unicodedata
from decimal import Decimal
from typing import Any, get_origin

from bot.operations.configuring.keys import FILES, Key, loose
from bot.operations.configuring.masking import HIDDEN, hidden
from core.base.texts import Problem, Text
from core.config.document import Bounds, parse_json
from core.harness.values import SECONDS_PER

IDENTITIES = ("owners", "admins", "members", "groups", "linked", "blocked", "blocked_in")
_RESET = ("reset", "default", "unset", "重置", "默认")
_NOTHING = ("none", "empty", "clear", "无", "清空")
_ON = ("on", "true", "yes", "y", "1", "enable", "enabled", "开", "开启", "打开", "启用", "是")
_OFF = ("off", "false", "no", "n", "0", "disable", "disabled", "关", "关闭", "关掉", "停用", "否")
_ADD = re.compile(r"(?:(?:add|append)(?:\s+|$)|[+＋]=?|添加|增加)\s*", re.IGNORECASE)
_REMOVE = re.compile(r"(?:(?:remove|delete|del|rm)(?:\s+|$)|[-−–]=?|删除|移除)\s*", re.IGNORECASE)
_QUOTES = ('""', "''", "“”", "””", "‘’", "``", "「」", "<>")
_PLAIN_JSON = str.maketrans("“”：，｛｝［］", '"":,{}[]')
_NUMBER = re.compile(r"(-?(?:\d{1,3}(?:[,_ ]\d{3}){1,5}|\d{1,18})(?:\.\d{1,9})?) ?(\D{0,10})")
_UNITS = {
    "bytes": {"b|bytes?": 1, "ki?b?": 2**10, "mi?b?|兆": 2**20, "gi?b?": 2**30},
    "seconds": SECONDS_PER,
    "days": {"d|days?|天": 1, "w|weeks?|周": 7, "months?|个月": 30, "y|years?|年": 365},
    "count": {"k|千": 10**3, "万": 10**4, "m": 10**6},
}


def is_reset(typed: str) -> bool:
    return _word(typed) in _RESET


def read(key: Key, typed: str, written: Any) -> Any:
    """Work out the key's next value. `written` is what the file has for it now, if anything."""
    if key.is_list:
        present = [written] if isinstance(written, str) else written
        return _list(key, typed, list(key.default if present is None else present))
    if key.kind is bool:
        if _word(typed) not in (*_ON, *_OFF):
            raise Problem(Text("upkeep.want_switch", key=key.name))
        return _word(typed) in _ON
    if key.kind in (int, float):
        return _number(key, typed)
    if get_origin(key.kind) is dict:
        return _json(key, typed)
    if key.choices:
        return _word(typed)
    if key.kind is not str and _word(typed) in (*_NOTHING, *_OFF):
        return None
    return _unquoted(typed)


def shown(key: Key, value: Any) -> str:
    """Put a value as plain text, which is empty if there is none."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        return ", ".join(shown(key, each) for each in value)
    if isinstance(value, tuple):
        return "-".join(value)
    if isinstance(value, int | float):
        megabytes, rest = divmod(value, 2**20)
        is_round = _unit(key) == "bytes" and megabytes and not rest
        return f"{megabytes} MB" if is_round else str(value).removesuffix(".0")
    if not value:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if key.secret:
        return text if re.fullmatch(r"(Bearer )?\$\{\w+\}", text) else HIDDEN
    return text if key.name in IDENTITIES else hidden(text)


def _word(typed: str) -> str:
    return unicodedata.normalize("NFKC", _unquoted(typed.rstrip(".。!！"))).lower()


def _unquoted(typed: str) -> str:
    typed = typed.strip()
    return typed[1:-1].strip() if len(typed) > 1 and typed[0] + typed[-1] in _QUOTES else typed


def _unit(key: Key) -> str:
    name = key.path[-1]
    last = "seconds" if name in ("interval", "timeout") else name.rpartition("_")[2]
    return last if last in _UNITS else "count"


def _number(key: Key, typed: str) -> int | float:
    if match := _NUMBER.fullmatch(_word(typed)):
        for unit, size in {"": 1, **_UNITS[_unit(key)]}.items():
            if re.fullmatch(unit, match[2]):
                number = Decimal(re.sub("[,_ ]", "", match[1])) * size
                is_whole = number == int(number) or (_unit(key) == "bytes" and size > 1)
                return int(number) if is_whole else float(number)
    example = {"bytes": "20MB", "seconds": "90s, 30min, 2h", "days": "90", "count": "50, 128k"}
    raise Problem(Text("upkeep.want_number", key=key.name, example=example[_unit(key)]))


def _json(key: Key, typed: str) -> Any:
    try:
        return parse_json(key.name, _unquoted(typed).translate(_PLAIN_JSON), Bounds()).data
    except Problem:
        raise Problem(Text("upkeep.want_json", key=key.name)) from None


def _list(key: Key, typed: str, present: list[Any]) -> list[Any]:
    if _word(typed) in _NOTHING:
        return []
    adding, removing = _ADD.match(typed), _REMOVE.match(typed)
    verb = adding or removing
    items = _items(key, typed[verb.end() :] if verb else typed)
    if verb and not items:
        raise Problem(Text("upkeep.how_to_list", key=key.name))
    if removing:
        places = {_place(key, item, present) for item in items}
        return [each for place, each in enumerate(present) if place not in places]
    return list(dict.fromkeys([*present, *items] if adding else items))


def _items(key: Key, typed: str) -> list[str]:
    typed = typed.strip()
    if typed[:1] + typed[-1:] in ("[]", "［］"):
        typed = typed[1:-1]
    between = ",，、\n" if key.file == FILES["file"] else r",，、;；\s"  # A path may hold spaces.
    pieces = re.findall(rf'"[^"]*"|“[^”]*”|[^{between}\s][^{between}]*', typed)
    return [item for piece in pieces if (item := _unquoted(piece))]


def _place(key: Key, item: str, present: list[Any]) -> int:
    """Find an item of a list by its value or, since a secret is never shown, by its number."""

    def alike(text: str) -> str:
        return loose(os.path.expanduser(text)).rstrip("/")  # noqa: PTH111 (it never raises)

    for spell in (str, alike):
        if spell(item) in (spellings := [spell(str(each)) for each in present]):
            return spellings.index(spell(item))
    if item in (numbers := [str(place + 1) for place in range(len(present))]):
        return numbers.index(item)
    raise Problem(Text("upkeep.not_in_list", key=key.name))

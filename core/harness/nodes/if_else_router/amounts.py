"""Reads amounts as people write them, for ordering tests: `1,200`, `$900`, `1.5万元`."""

import re
from decimal import Decimal
from typing import Any, NamedTuple

from core.base.chat import inline
from core.base.texts import Problem, Text
from core.harness.values import as_number, as_text

_LONGEST = 400
# Not NFKC, which would make 52 of 5².
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("￥￡−", "¥£-")
_SCALES = {"百": 2, "千": 3, "k": 3, "万": 4, "萬": 4, "百万": 6, "千万": 7, "亿": 8, "億": 8}
# A row is one currency. A sign that several use stands in each of their rows.
_CURRENCIES = [
    row.split()
    for row in (
        "usd $ us$ dollar dollars 美元 美金",
        "cny ¥ rmb yuan 元 圆 块 块钱 人民币",
        "eur € euro euros 欧元",
        "gbp £ 英镑",
        "jpy ¥ yen 円 日元",
        "hkd $ hk$ 港元 港币",
        "twd $ nt$",
        "cad $ c$",
        "aud $ a$",
        "sgd $ s$",
        "inr ₹",
        "krw ₩",
        "rub ₽",
        "chf",
    )
]
_UNIT = "|".join(re.escape(name) for row in _CURRENCIES for name in row)
_AMOUNT = (
    rf"(?P<sign>[+-]?)\s*(?P<before>{_UNIT})?\s*(?P<later_sign>[+-]?)"
    rf"(?P<digits>\.?\d(?:[\d.,'\s]*\d)?)\s*(?P<scale>{'|'.join(_SCALES)})?\s*(?P<after>{_UNIT})?"
)
# Thousands in threes, or as in India, and a point before any decimals.
_GROUPED = r"(?:[1-9]\d{0,2}([,'\s])\d{3}(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d+)?"
_POINT_OR_THOUSANDS = r"[1-9]\d{0,2}\.\d{3}"


class _Amount(NamedTuple):
    number: Decimal | None  # None if it is written like an amount, but can be read in two ways.
    units: tuple[str, ...] = ()


def comparable(a: Any, b: Any) -> tuple[Any, Any]:
    """Give two values as numbers, or as text if neither is an amount. Raises `Problem`."""
    first, second = _amount(a), _amount(b)
    if not first and not second:
        return as_text(a).strip(), as_text(b).strip()
    shown = {"a": inline(as_text(a), 80), "b": inline(as_text(b), 80)}
    if not first or first.number is None:
        raise Problem(Text("nodes.no_amount", value=shown["a"], **shown))
    if not second or second.number is None:
        raise Problem(Text("nodes.no_amount", value=shown["b"], **shown))
    if not any({*first.units, *second.units}.issubset(row) for row in _CURRENCIES):
        raise Problem(Text("nodes.two_currencies", **shown))
    return first.number, second.number


def _amount(value: Any) -> _Amount | None:
    if (number := as_number(value)) is not None:
        return _Amount(number)
    if not isinstance(value, str) or len(value) > _LONGEST:
        return None
    if not (found := re.fullmatch(_AMOUNT, " ".join(value.translate(_NARROW).lower().split()))):
        return None
    digits, units = found["digits"], tuple(filter(None, found.group("before", "after")))
    if re.fullmatch(_GROUPED, digits):
        digits = re.sub(r"[,'\s]", "", digits)
    elif units and not found["scale"] and re.fullmatch(_POINT_OR_THOUSANDS, digits):
        return _Amount(None)
    exponent = _SCALES.get(found["scale"], 0)
    number = as_number(f"{found['sign']}{found['later_sign']}{digits}e{exponent}")
    is_text = number is None and not units and "," not in digits  # Such as the date 2026.01.05.
    return None if is_text else _Amount(number, units)

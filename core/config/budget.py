"""Budgets and currencies, as people type them: `500000`, `2M tokens`, `$5`, `¥100/month`."""

import functools
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator

from core.base.texts import Text
from core.config.schema import Invalid

Period = Literal["day", "month"]

UNLIMITED = "unlimited"
_NO_LIMIT = (UNLIMITED, "no limit", "none", "off", "不限", "无限", "无限制", "无", "关闭")
_LONGEST = 60  # characters
_FEWEST_UNNAMED = 1000  # A smaller number alone is more likely money than tokens.
_SIGNS = {"USD": "$", "CNY": "¥", "EUR": "€", "GBP": "£"}
_CURRENCY_NAMES = {
    "USD": r"(us)?\$|dollars?|美元|美金|刀",
    "CNY": r"(cn)?¥|rmb|yuan|元|块钱?|人民币|元人民币",
    "EUR": r"€|euros?|欧元",
    "GBP": r"£|pounds?|英镑",
    "JPY": r"jp¥|yen|円|日元",
    "HKD": r"hk\$|港币|港元",
}
_PERIODS: dict[Period, str] = {
    "day": r"(/ ?|\b(a|per|each|every) )day\b|/ ?[d天日]$|\bdaily\b|[每一][天日]",
    "month": r"(/ ?|\b(a|per|each|every) )month\b|/ ?(mo|月)$|\bmonthly\b|[每一]个?月",
}
_SCALES = {"k": 10**3, "千": 10**3, "万": 10**4, "m": 10**6, "million": 10**6, "亿": 10**8}
_AMOUNT = re.compile(
    r"(?P<before>[^\d\s.,-]*) ?(?P<number>(?:\d{1,3}(?:[,_ ]\d{3}){1,4}|\d{1,15})(?:\.\d{1,6})?) ?"
    r"(?P<scale>(?:million|k|m)(?![a-z])|[千万亿])? ?个? ?(?P<after>\D*)"
)


def currency_code(name: str) -> str:
    """Give the three-letter code of a currency's sign, name or code. Raises `Invalid`."""
    word = unicodedata.normalize("NFKC", name).strip().lower()
    for code, names in _CURRENCY_NAMES.items():
        if re.fullmatch(names, word):
            return code
    if not re.fullmatch("[a-z]{3}", word) or word in ("day", "tok", "mil"):
        raise Invalid(Text("usage.bad_currency"))
    return word.upper()


def with_currency(number: str, currency: str) -> str:
    """Write `$5`, or `5 CHF` for a currency with no sign of its own."""
    return f"{_SIGNS[currency]}{number}" if currency in _SIGNS else f"{number} {currency}"


def money(amount: float, currency: str) -> str:
    """Write an amount to the cent, or a small one to three digits, so that none looks like 0."""
    if amount >= 1 or amount <= 0:
        return with_currency(f"{amount:,.2f}".removesuffix(".00"), currency)
    digits = Decimal(f"{amount:.3g}")
    return with_currency(f"{digits:f}" if digits != round(digits, 1) else f"{digits:.2f}", currency)


@dataclass(frozen=True)
class Budget:
    """How much a chat may spend in a calendar day or month."""

    amount: Decimal
    currency: str = ""  # With none, the amount is in tokens.
    period: Period = "day"

    @classmethod
    def parse(cls, typed: str) -> Self | None:
        """Read a budget. None is no limit. Raises `Invalid`."""
        words = " ".join(unicodedata.normalize("NFKC", typed[: _LONGEST + 1]).lower().split())
        words = words.strip("\"'`“”.。 ")
        if words in _NO_LIMIT:
            return None
        periods = [period for period, marks in _PERIODS.items() if re.search(marks, words)]
        period = periods[0] if periods else "day"
        match = _AMOUNT.fullmatch(re.sub(_PERIODS[period], "", words, count=1).strip())
        if not match or len(typed) > _LONGEST:
            raise Invalid(Text("usage.bad_budget"))
        amount = Decimal(re.sub("[,_ ]", "", match["number"])) * _SCALES.get(match["scale"], 1)
        units = {_unit(word) for word in (match["before"], match["after"]) if word} or {""}
        currency = units.pop()
        if units or not amount or not (currency or amount == int(amount)):
            raise Invalid(Text("usage.bad_budget"))
        if amount < _FEWEST_UNNAMED and not (match["before"] or match["after"]):
            raise Invalid(Text("usage.budget_of_what", number=f"{amount.normalize():f}"))
        return cls(amount, currency, period)

    def __str__(self) -> str:
        number = f"{self.amount.normalize():,f}"
        amount = with_currency(number, self.currency) if self.currency else f"{number} tokens"
        return f"{amount}/{self.period}"


@functools.lru_cache(maxsize=1024)
def budget_in(setting: str) -> Budget | None:
    """Give the budget of a `BudgetSetting`. None if it is empty, or sets no limit."""
    return Budget.parse(setting) if setting else None


def _unit(word: str) -> str:
    try:
        return "" if re.fullmatch("tokens?|词元", word) else currency_code(word)
    except Invalid:
        raise Invalid(Text("usage.bad_budget")) from None


def _spelt_out(value: Any) -> str:
    return str(Budget.parse(str(value)) or UNLIMITED) if str(value).strip() else ""


Currency = Annotated[str, AfterValidator(currency_code)]
# A number or a text in a file, and one spelling once it is read: "$5/day". Empty is not set.
BudgetSetting = Annotated[str, BeforeValidator(_spelt_out)]

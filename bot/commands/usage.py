"""`/usage`. Only the owner and the admins see other chats, and only in their own direct chats."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from typing import get_args

from bot.commands.framework import Chat, at_most, command, folded
from bot.operations.usage import NOBODY, Grouping, Line, UsageReports
from core.base.chat import Button, Post, inline
from core.base.conversation import SensorEvents, main_conversation
from core.base.rights import OWNER_SPACE, Space
from core.base.shares import SERVICE
from core.base.texts import Problem, Text
from core.config.budget import money
from core.store.budgets import Standing, spaces_of
from core.store.usage import UNKNOWN, Scope, Totals

_MOST_LINES = 31
_ALL = "all"
_GROUPINGS: dict[Grouping, str] = {
    "chat": "chats?|groups?|按?(聊天|群组?)",
    "person": "persons?|people|users?|members?|按?(人|人员|成员|用户)",
    "model": "models?|按?模型",
    "day": "days?|daily|[按每]?[天日]",
    "month": "months?|monthly|[按每]?月",
}
_BUTTONS: dict[Grouping, Text] = {
    "chat": Text("usage.button_chat"),
    "person": Text("usage.button_person"),
    "model": Text("usage.button_model"),
    "day": Text("usage.button_day"),
    "month": Text("usage.button_month"),
}
_NAMELESS = {
    OWNER_SPACE.key: Text("usage.owners_chat"),
    SERVICE.space.key: Text("usage.upkeep"),
    NOBODY: Text("usage.nobody"),
    UNKNOWN: Text("usage.unrecorded"),
}


@dataclass(frozen=True)
class UsageCommand:
    reports: UsageReports

    @command("usage", Text("usage.about"), args="[chat|person|model|day|month] [period]")
    async def usage(self, chat: Chat, words: str) -> Post:
        today = date.fromisoformat(self.reports.ledger.today())
        by, period = _read(words, today)
        if not (by or period):
            return await chat.patiently(self._overview(chat, today))
        by = by or ("chat" if _sees_all(chat) else "person" if chat.who.group else "model")
        period = period or (_ALL if by in ("day", "month") else f"{today:%Y-%m}")
        return await chat.patiently(self._breakdown(chat, by, period, today))

    async def _overview(self, chat: Chat, today: date) -> Post:
        ledger, own = self.reports.ledger, spaces_of(chat.who.space)
        day, month = today.isoformat(), f"{today:%Y-%m}"
        lines = [_used(Text("usage.session"), await ledger.of_session((await chat.session()).id))]
        scopes = [
            (Text("usage.chat_today"), Scope(own, day)),
            (Text("usage.chat_this_month"), Scope(own, month)),
            (Text("usage.chat_in_all"), Scope(own)),
        ]
        if _sees_all(chat):
            scopes.append((Text("usage.all_today"), Scope((), day)))
            scopes.append((Text("usage.all_this_month"), Scope((), month)))
        lines += [_used(label, await ledger.totals(scope)) for label, scope in scopes]
        standings = ledger.budgets.standings(chat.who.space)
        lines += [_budget(each) for each in standings if each.spent or not each.limit.besides]
        return Post(Text("usage.overview", lines=lines), tuple(_other_groupings(chat)))

    async def _breakdown(self, chat: Chat, by: Grouping, period: str, today: date) -> Post:
        spaces = () if _sees_all(chat) else spaces_of(chat.who.space)
        scope = Scope(spaces) if period == _ALL else Scope(spaces, period, f"{period}-99")
        found = await self.reports.report(by, scope)
        names = Counter(line.name for line in found)
        lines = [_used(_label(by, line, names), line.totals) for line in found]
        listed = at_most(_MOST_LINES, lines)
        if len(found) > 1:
            listed.append(_used(Text("usage.total"), Totals.of_all([x.totals for x in found])))
        text = Text(
            "usage.breakdown",
            by=_BUTTONS[by],
            whose=Text("usage.all_chats" if _sees_all(chat) else "usage.this_chat"),
            period=Text("usage.all_time") if period == _ALL else period,
            lines=listed or Text("usage.nothing"),
        )
        periods = {
            today.isoformat(): Text("usage.today"),
            f"{today:%Y-%m}": Text("usage.this_month"),
            _last_month(today): Text("usage.last_month"),
            _ALL: Text("usage.all_time"),
        }
        buttons = _other_groupings(chat, by, "" if by in ("day", "month") else period)
        if by != "month":
            others = (each for each in periods if each != period)
            buttons += [Button(periods[each], f"/usage {by} {each}") for each in others]
        return Post(text, tuple(buttons))


def _sees_all(chat: Chat) -> bool:
    return chat.who.manages and not chat.who.group


def _read(words: str, today: date) -> tuple[Grouping | None, str]:
    """Read a grouping and a period, which is a day, a month or `all`. Either may be missing."""
    month = f"{today:%Y-%m}"
    wrong = Problem(Text("usage.wrong_words", month=month, day=today.isoformat()))
    named = {
        "today|今[天日]": today.isoformat(),
        "yesterday|昨[天日]": (today - timedelta(days=1)).isoformat(),
        "this[ -]?month|本月|这个月": month,
        "last[ -]?month|上个?月": _last_month(today),
        r"\ball( time)?\b|全部": _ALL,
    }
    rest, period = folded(words), ""
    if written := re.search(r"(\d{4})[-/.年](\d\d?)(?:[-/.月](\d\d?)日?|月)?", rest):
        try:
            day = date(int(written[1]), int(written[2]), int(written[3] or 1))
        except ValueError:
            raise wrong from None
        rest, period = rest.replace(written[0], ""), day.isoformat()[: 10 if written[3] else 7]
    for spellings, meant in named.items():
        if not period and re.search(spellings, rest):
            rest, period = re.sub(spellings, "", rest), meant
    if not (rest := re.sub(r"\b(by|per|for|in)\b", "", rest).strip(" =,，")):
        return None, period
    for by, spellings in _GROUPINGS.items():
        if re.fullmatch(spellings, rest):
            return by, period
    raise wrong


def _last_month(today: date) -> str:
    return f"{today.replace(day=1) - timedelta(days=1):%Y-%m}"


def _other_groupings(chat: Chat, shown: str = "", period: str = "") -> list[Button]:
    """Offer the groupings that can have more than one line here. Dates take no period along."""
    single = () if _sees_all(chat) else ("chat",) if chat.who.group else ("chat", "person")
    return [
        Button(_BUTTONS[by], f"/usage {by} {'' if by in ('day', 'month') else period}".rstrip())
        for by in get_args(Grouping)
        if by not in (shown, *single)
    ]


def _label(by: Grouping, line: Line, names: Counter[str]) -> Text | str:
    """Name a line. An identity is shown only where no name, or no name alone, tells whose it is."""
    if line.key in _NAMELESS:
        return _NAMELESS[line.key]
    if by == "chat" and isinstance(chat := main_conversation(Space(line.key)), SensorEvents):
        return Text("usage.events_of", sensor=inline(chat.sensor))
    if line.name and names[line.name] > 1:
        return f"{inline(line.name)} ({inline(line.key)})"
    return inline(line.name or line.key)


def _used(label: Text | str, totals: Totals) -> Text:
    figures = {name: getattr(totals, name) for name in ("calls", "prompt", "output")}
    cost = _cost(totals) if totals.calls else ""
    return Text("usage.line", label=label, share=totals.cached_share, cost=cost, **figures)


def _cost(totals: Totals) -> Text:
    if not totals.costs:
        return Text("usage.cost_unknown")
    saved = {currency: amount for currency, amount in totals.saved.items() if amount > 0}
    return Text(
        "usage.cost",
        amount=_amounts(totals.costs),
        unknown=Text("usage.and_unknown", calls=totals.unpriced) if totals.unpriced else "",
        saved=Text("usage.saved", amount=_amounts(saved)) if saved else "",
    )


def _amounts(by_currency: dict[str, float]) -> str:
    return " + ".join(money(amount, currency) for currency, amount in sorted(by_currency.items()))


def _budget(standing: Standing) -> Text:
    limit = standing.limit
    figures = Text("usage.used_of", spent=limit.amount(standing.spent), budget=limit.size)
    if limit.besides:
        return Text("usage.budget_besides", currency=limit.besides, figures=figures)
    note = "" if limit.budget.currency else Text("usage.cached_are_free")
    return Text("usage.budget", period=limit.period, figures=figures, note=note)

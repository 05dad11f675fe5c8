"""Holds chats to their budgets, and says when one runs low. It answers from memory."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Literal

from core.base.charges import Charge
from core.base.conversation import PEOPLES_CHATS, FeedReading, main_conversation
from core.base.rights import OWNER_SPACE, Space
from core.base.shares import SERVICE, Claimant
from core.base.texts import Text
from core.config.budget import Budget, budget_in, money
from core.config.settings import Settings
from core.store.database import Change, Database
from core.store.key_values import KeyValues

WARNING_SHARE = 0.8
_MARKS = "budget "
_FEEDS = "feeds"  # In place of a speaker.
_FREE_OF_TOKENS = "embedding"  # Its tokens cost about a hundredth of others, and are not counted.
_ROUNDING = 1e-9  # So that sums of fractions reach a budget that they equal.


@dataclass(frozen=True)
class Limit:
    """A budget, and whose calls it counts."""

    chat: Space
    budget: Budget
    source: Literal["chat", "default", "tokens"] = "tokens"  # The setting that gives it.
    besides: str = ""  # It counts only calls that cannot be counted in this currency.

    def amount(self, number: float) -> Text | str:
        """Write an amount in the budget's unit."""
        currency = self.budget.currency
        return money(number, currency) if currency else Text("usage.tokens", count=round(number))

    @property
    def size(self) -> Text | str:
        return self.amount(float(self.budget.amount))

    @property
    def period(self) -> Text:
        return Text("usage.for_today" if self.budget.period == "day" else "usage.for_this_month")

    @property
    def renewal(self) -> Text:
        return Text("usage.tomorrow" if self.budget.period == "day" else "usage.next_month")

    @property
    def how_to_raise(self) -> Text:
        if self.besides:
            return Text("usage.raise_unpriced")
        if isinstance(main_conversation(self.chat), PEOPLES_CHATS):
            return Text("usage.raise_chat")
        return Text("usage.raise_default" if self.source == "default" else "usage.raise_tokens")


@dataclass(frozen=True)
class Standing:
    limit: Limit
    by_speaker: dict[str, float]  # Each person by their main identity.

    @property
    def spent(self) -> float:
        return sum(self.by_speaker.values())

    @property
    def share(self) -> float:
        return self.spent / float(self.limit.budget.amount) + _ROUNDING


@dataclass(frozen=True)
class Uncountable:
    """A chat with a budget in money has used a model whose price is not known in that money."""

    limit: Limit
    charge: Charge


Alert = Standing | Uncountable  # A standing has reached `WARNING_SHARE`, or all of its budget.


@dataclass
class _Spent:
    """What one space has spent in a day or a month, by speaker and currency."""

    tokens: Counter[tuple[str, str]]
    money: defaultdict[tuple[str, str], float]


class Budgets:
    def __init__(self, db: Database, settings: Callable[[], Settings], marks: KeyValues) -> None:
        self._db, self._settings, self._marks = db, settings, marks
        self.on_alert: list[Callable[[Change, Alert], None]] = []  # Each hears of an alert once.
        self._day = ""
        self._spent: dict[str, dict[Space, _Spent]] = {}  # By day, and by month.
        self._told: dict[str, str] = {}

    async def start(self) -> None:
        """Read this month's spending. A change of time zone can bring yesterday back."""
        yesterday = _day_before(self.today())
        for day, space, speaker, currency, tokens, cost in await self._db.rows(
            "SELECT iif(day >= ?1, day, substr(day, 1, 7)), space, speaker, currency,"
            " sum((prompt - cached + output) * (kind != ?2)), sum(cost)"
            " FROM daily_usage WHERE day >= substr(?1, 1, 7) GROUP BY 1, 2, 3, 4",
            *(yesterday, _FREE_OF_TOKENS),
        ):
            self._add(day, Space(space), (speaker, currency), tokens, cost)
        self._told = await self._marks.under(_MARKS)

    def today(self) -> str:
        """Give the date in the owner's time zone. A new day drops the older sums from memory."""
        day = datetime.now(self._settings().zone).date().isoformat()
        if day != self._day:
            self._day, kept = day, _day_before(day)
            self._spent = {k: each for k, each in self._spent.items() if k >= kept[: len(k)]}
        return day

    def count(self, change: Change, payer: Claimant, charge: Charge) -> None:
        """Count a call, and put into `change` the alerts that it gives rise to."""
        usage, cost = charge.usage, charge.cost
        tokens = (usage.prompt - usage.cached + usage.output) * (charge.kind != _FREE_OF_TOKENS)
        currency, amount = (cost.currency, cost.amount) if cost else ("", 0)
        self._add(self.today(), payer.space, (payer.speaker, currency), tokens, amount)
        for standing in self.standings(payer.space):
            limit = standing.limit
            is_free = cost and not amount
            if limit.budget.currency not in ("", currency) and not is_free:
                # The default is every chat's budget, and one word of it does for them all.
                whose = limit.chat.key if limit.source == "chat" else limit.source
                state = f"{limit.budget.currency} {currency}"
                self._alert(change, f"{whose} {charge.model}", state, Uncountable(limit, charge))
            self._review(change, standing)

    def refusal(self, payer: Claimant) -> Text | None:
        """Say why no more may be spent for someone now. An owner is never refused."""
        if payer.is_an_owner or payer.space == OWNER_SPACE:
            return None
        for standing in self.standings(payer.space):
            limit = standing.limit
            if standing.share >= 1:
                self._review(change := Change(), standing)  # The budget may have been lowered.
                if change.steps:
                    self._db.commit_later(change)
                when = {"period": limit.period, "again": limit.renewal}
                return Text("usage.chat_spent", budget=limit.size, how=limit.how_to_raise, **when)
            if refusal := self._past_share(payer, standing):
                return refusal
        return None

    def _past_share(self, payer: Claimant, standing: Standing) -> Text | None:
        """Refuse a group's speaker, or any chat's feeds, once they have had their share."""
        settings, limit = self._settings(), standing.limit
        speaker = settings.person(payer.speaker) if payer.space == limit.chat else _FEEDS
        if speaker != _FEEDS and limit.chat.key not in settings.groups:
            return None
        part = float(limit.budget.amount) * settings.limits.speaker_share
        if standing.by_speaker.get(speaker, 0) < part * (1 - _ROUNDING):
            return None
        if currency := limit.budget.currency:
            share, unit = money(part, currency), Text("usage.unit_money")
        else:
            share, unit = f"{math.ceil(part):,}", Text("usage.unit_tokens")
        when = {"period": limit.period, "again": limit.renewal}
        return Text("usage.share_spent", share=share, unit=unit, **when)

    def standings(self, space: Space) -> list[Standing]:
        """Say how much is used of each limit that a space's calls go against."""
        return [Standing(limit, self._by_speaker(limit)) for limit in self._limits(space)]

    def _limits(self, space: Space) -> list[Limit]:
        """List a space's limits. One in money brings one in tokens, for what it cannot count."""
        if space == SERVICE.space:
            return []
        settings, chat = self._settings(), chat_of(space)
        setting, tokens = settings.chat(chat).budget, settings.allowance(space).tokens_per_day
        usual = [Limit(space, Budget(Decimal(tokens)))] if tokens else []
        if chat == OWNER_SPACE:  # Its budget stops nothing, so its feeds keep a limit of their own.
            own = budget_in(setting)
            return [*usual, Limit(chat, own, "chat")] if own and space == chat else usual
        if not (setting or settings.budget):
            return usual
        if (budget := budget_in(setting or settings.budget)) is None:
            return []
        limit = Limit(chat, budget, "chat" if setting else "default")
        rest = [replace(limit, budget=each.budget, besides=budget.currency) for each in usual]
        return [limit, *(rest if budget.currency else [])]

    def _by_speaker(self, limit: Limit) -> dict[str, float]:
        """Add up what goes against a limit. What the owner spends in another's chat does not."""
        settings, currency = self._settings(), limit.budget.currency
        spaces = self._spent.get(self._period_of(limit), {})
        found: dict[str, float] = defaultdict(float)
        for space in spaces_of(limit.chat) if limit.source != "tokens" else [limit.chat]:
            if (spent := spaces.get(space)) is None:
                continue
            for (speaker, paid_in), amount in (spent.money if currency else spent.tokens).items():
                counts = paid_in == currency if currency else paid_in != (limit.besides or None)
                if counts and (speaker not in settings.owners or limit.chat == OWNER_SPACE):
                    found[settings.person(speaker) if space == limit.chat else _FEEDS] += amount
        return found

    def _period_of(self, limit: Limit) -> str:
        return self.today()[: 10 if limit.budget.period == "day" else 7]

    def _add(self, day: str, space: Space, key: tuple[str, str], tokens: int, cost: float) -> None:
        for period in {day, day[:7]}:
            spaces = self._spent.setdefault(period, {})
            if (spent := spaces.get(space)) is None:
                spent = spaces[space] = _Spent(Counter(), defaultdict(float))
            spent.tokens[key] += tokens
            spent.money[key] += cost

    def _review(self, change: Change, standing: Standing) -> None:
        if (share := standing.share) >= WARNING_SHARE:
            limit = standing.limit
            topic = f"{limit.chat.key} {'spent' if share >= 1 else 'low'} {limit.besides}"
            self._alert(change, topic, f"{self._period_of(limit)} {limit.budget}", standing)

    def _alert(self, change: Change, topic: str, state: str, alert: Alert) -> None:
        """Raise an alert, unless the last one on this topic was about this `state`."""
        if self._told.get(topic) != state:
            self._told[topic] = state
            self._marks.set(change, _MARKS + topic, state)
            for listener in self.on_alert:
                listener(change, alert)


def chat_of(space: Space) -> Space:
    """Give the chat that a space's calls are made for: its own, or the one whose feeds it reads."""
    conversation = main_conversation(space)
    return conversation.chat.space if isinstance(conversation, FeedReading) else space


def spaces_of(chat: Space) -> list[Space]:
    """List the spaces in which calls are made for a chat."""
    return [chat, FeedReading(main_conversation(chat)).space]


def _day_before(day: str) -> str:
    return (date.fromisoformat(day) - timedelta(days=1)).isoformat()

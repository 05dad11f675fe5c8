"""Reports what was used and what it cost, by chat, person, model, day or month."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from bot.access.chats import Chats
from bot.access.participants import Participants
from core.base.conversation import DirectChat, OwnerChat, main_conversation
from core.base.rights import Space
from core.config.settings import Settings
from core.store.budgets import chat_of
from core.store.usage import Column, Ledger, Scope, Totals

Grouping = Literal["chat", "person", "model", "day", "month"]

NOBODY = "nobody"  # The person of a group's alarms and feeds, of events, and of upkeep.


@dataclass(frozen=True)
class Line:
    key: str  # A chat as chats.json names it, a person's main identity, an entry, or a date.
    name: str  # Of a chat or a person, if it is known.
    totals: Totals


@dataclass(frozen=True)
class UsageReports:
    ledger: Ledger
    settings: Callable[[], Settings]
    chats: Chats
    participants: Participants

    async def report(self, by: Grouping, scope: Scope) -> list[Line]:
        """Sum up calls. Dates come newest first, and all else dearest first."""
        keys: dict[Grouping, tuple[tuple[Column, ...], Callable[..., str]]] = {
            "chat": (("space",), self.chat_key),
            "person": (("space", "speaker"), self.person_key),
            "model": (("model",), str),
            "day": (("day",), str),
            "month": (("day",), lambda day: day[:7]),
        }
        sums = await self.ledger.sums(scope, *keys[by])
        names = await self._names(by, scope, sums)
        lines = [Line(key, names.get(key, ""), totals) for key, totals in sums.items()]
        if by in ("day", "month"):
            return sorted(lines, key=lambda line: line.key, reverse=True)
        # Amounts are compared only within a currency.
        currencies = sorted({currency for totals in sums.values() for currency in totals.costs})

        def size(line: Line) -> tuple[float, ...]:
            return *(line.totals.costs.get(each, 0) for each in currencies), line.totals.tokens

        return sorted(lines, key=size, reverse=True)

    def chat_key(self, space: str) -> str:
        chat = main_conversation(chat_of(Space(space)))
        return self.settings().person(chat.person) if isinstance(chat, DirectChat) else chat.key

    def person_key(self, space: str, speaker: str) -> str:
        """Say whose a call was. All of a direct chat's are its person's, whatever started them."""
        settings, chat = self.settings(), main_conversation(chat_of(Space(space)))
        if isinstance(chat, OwnerChat):
            return next(iter(settings.owners), chat.key)
        return settings.person(chat.person if isinstance(chat, DirectChat) else speaker) or NOBODY

    async def _names(self, by: Grouping, scope: Scope, keys: Iterable[str]) -> dict[str, str]:
        """Name chats or people. One who has no direct chat is named as the scope's groups do."""
        if by not in ("chat", "person"):
            return {}
        people = await self.participants.of(next(iter(scope.spaces), None))
        in_groups = {self.settings().person(each.identity): each.name for each in people}
        # One chat's report is shown there, where its people's given names do not belong.
        name_of = (
            self.chats.platform_name if scope.spaces and by == "person" else self.chats.name_of
        )
        return {key: name_of(key) or in_groups.get(key, "") for key in keys if ":" in key}

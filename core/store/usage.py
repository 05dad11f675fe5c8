"""Counts the tokens used, by space, day and session, and holds chats to their budgets."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from core.base.messages import Usage
from core.base.rights import Space
from core.base.shares import Claimant
from core.base.texts import Text
from core.config.settings import Settings
from core.store.database import Change, Database

_OWNERS = "owners"  # In place of a speaker. What they spend in a group is not the group's.


@dataclass(frozen=True)
class Totals:
    calls: int
    prompt: int
    cached: int
    output: int

    @property
    def cached_share(self) -> float:
        return self.cached / self.prompt if self.prompt else 0.0


class Ledger:
    def __init__(self, db: Database, settings: Callable[[], Settings]) -> None:
        self._db, self._settings = db, settings
        self._day = ""
        self._spent: dict[Space, int] = {}
        self._speakers: dict[Space, Counter[str]] = {}

    def today(self) -> str:
        """Give the date in the owner's time zone. A new day clears the totals in memory."""
        day = datetime.now(self._settings().zone).date().isoformat()
        if day != self._day:
            self._day, self._spent, self._speakers = day, {}, {}
        return day

    def record(self, change: Change, payer: Claimant, session_id: str, usage: Usage) -> None:
        space, tokens = payer.space, usage.prompt - usage.cached + usage.output
        change.sql(
            "INSERT INTO usage VALUES (?, ?, ?, 1, ?, ?, ?) ON CONFLICT DO UPDATE SET"
            " calls = calls + 1, prompt = prompt + excluded.prompt,"
            " cached = cached + excluded.cached, output = output + excluded.output",
            *(space.key, self.today(), session_id, usage.prompt, usage.cached, usage.output),
        )
        if space in self._spent:
            self._spent[space] += tokens
        if space.key in self._settings().groups:
            speaker = _OWNERS if payer.is_an_owner else payer.speaker
            change.sql(
                "INSERT INTO speaker_usage VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET"
                " tokens = excluded.tokens + tokens * (day = excluded.day), day = excluded.day",
                *(space.key, speaker, self.today(), tokens),
            )
            if space in self._speakers:
                self._speakers[space][speaker] += tokens

    async def refusal(self, payer: Claimant) -> Text | None:
        """Say why no more tokens may be spent for someone today. An owner is never refused."""
        settings, space = self._settings(), payer.space
        if (budget := settings.allowance(space).tokens_per_day) is None:
            return None
        spent = await self.spent_today(space)  # From now on it is kept in memory.
        if payer.is_an_owner:
            return None
        if spent >= budget:
            return Text("agent.budget_spent", budget=budget)
        share = settings.speakers_part(space, budget)
        if (await self._by_speaker(space))[payer.speaker] >= share:
            return Text("agent.share_spent", share=share)
        return None

    async def spent_today(self, space: Space) -> int:
        """Count the tokens that go against a chat's daily budget: neither cached nor an owner's."""
        owners, day = (await self._by_speaker(space))[_OWNERS], self.today()
        if space not in self._spent:
            used = await self.totals(space, day=day)
            self._spent.setdefault(space, used.prompt - used.cached + used.output)
        return self._spent[space] - owners

    async def _by_speaker(self, space: Space) -> Counter[str]:
        day = self.today()
        if space.key not in self._settings().groups:
            return Counter()
        if space not in self._speakers:
            query = "SELECT speaker, tokens FROM speaker_usage WHERE space = ? AND day = ?"
            rows = await self._db.rows(query, space.key, day)
            self._speakers.setdefault(space, Counter(dict(map(tuple, rows))))
        return self._speakers[space]

    async def totals(
        self, space: Space | None = None, *, day: str | None = None, session_id: str | None = None
    ) -> Totals:
        given = {"space": space and space.key, "day": day, "session_id": session_id}
        filters = {column: value for column, value in given.items() if value}
        where = "".join(f" AND {column} = ?" for column in filters)
        rows = await self._db.rows(
            f"SELECT sum(calls), sum(prompt), sum(cached), sum(output) FROM usage WHERE 1{where}",
            *filters.values(),
        )
        return Totals(*(value or 0 for value in rows[0]))

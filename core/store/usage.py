"""Counts the tokens used, by space, day and session."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from core.base.messages import Usage
from core.base.rights import Space
from core.config.settings import Settings
from core.store.database import Change, Database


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

    def today(self) -> str:
        """Give the date in the owner's time zone. A new day clears the totals in memory."""
        day = datetime.now(self._settings().zone).date().isoformat()
        if day != self._day:
            self._day, self._spent = day, {}
        return day

    def record(self, change: Change, space: Space, session_id: str, usage: Usage) -> None:
        change.sql(
            "INSERT INTO usage VALUES (?, ?, ?, 1, ?, ?, ?) ON CONFLICT DO UPDATE SET"
            " calls = calls + 1, prompt = prompt + excluded.prompt,"
            " cached = cached + excluded.cached, output = output + excluded.output",
            *(space.key, self.today(), session_id, usage.prompt, usage.cached, usage.output),
        )
        if space in self._spent:
            self._spent[space] += usage.prompt - usage.cached + usage.output

    async def spent_today(self, space: Space) -> int:
        """Count the tokens that go against a chat's daily budget: all that were not cached."""
        day = self.today()
        if space not in self._spent:
            used = await self.totals(space, day=day)
            self._spent.setdefault(space, used.prompt - used.cached + used.output)
        return self._spent[space]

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

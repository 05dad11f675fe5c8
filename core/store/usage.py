"""Records each model call with its price, and reads the records and their sums."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from sqlite3 import Connection, Row
from typing import Any, Literal

from core.base.charges import Charge, Cost, Meter, OverBudget, charged_work
from core.base.rights import Space
from core.base.shares import Claimant, current_claimant
from core.store.budgets import Budgets
from core.store.database import Change, Database

UNKNOWN = "unknown"  # The speaker and the model of calls from before those were recorded.
Column = Literal["day", "space", "speaker", "model"]

_SUMS = "currency, sum(calls), sum(prompt), sum(cached), sum(output), sum(cost), sum(saved)"
_RUN_OR_BELOW = "run_id BETWEEN ?3 AND ?3 || '.'"  # A child run's id is its parent's and `-N`.
_UNPRICED = Cost(0, "")


@dataclass
class Totals:
    """The sum of some calls. Money is kept by currency, and leaves out the `unpriced` calls."""

    calls: int = 0
    prompt: int = 0
    cached: int = 0
    output: int = 0
    unpriced: int = 0
    costs: dict[str, float] = field(default_factory=dict)
    saved: dict[str, float] = field(default_factory=dict)

    @property
    def tokens(self) -> int:
        return self.prompt + self.output

    @property
    def cached_share(self) -> float:
        return self.cached / self.prompt if self.prompt else 0.0

    def add(self, sums: Sequence[Any]) -> None:
        """Add the sums of one currency: it, calls, prompt, cached, output, cost and saved."""
        currency, calls, prompt, cached, output, cost, saved = sums
        self.calls += calls
        self.prompt += prompt
        self.cached += cached
        self.output += output
        if currency:
            self.costs[currency] = self.costs.get(currency, 0) + cost
            self.saved[currency] = self.saved.get(currency, 0) + saved
        else:
            self.unpriced += calls

    @classmethod
    def of_all(cls, parts: Sequence["Totals"]) -> "Totals":
        whole = cls()
        for part in parts:
            whole.add(("", part.calls, part.prompt, part.cached, part.output, 0, 0))
            for currency, cost in part.costs.items():
                whole.add((currency, 0, 0, 0, 0, cost, part.saved[currency]))
        whole.unpriced = sum(part.unpriced for part in parts)
        return whole


@dataclass(frozen=True)
class Scope:
    """The calls of some spaces, or with none of all, from one day to another."""

    spaces: Sequence[Space] = ()
    first: str = ""
    last: str = "9999"


class Ledger(Meter):
    def __init__(self, db: Database, budgets: Budgets) -> None:
        self._db, self.budgets, self.today = db, budgets, budgets.today

    def record(self, change: Change, payer: Claimant, charge: Charge) -> None:
        """Record a call in `change`, under the session and run that the task is charged to."""
        day, usage, cost = self.today(), charge.usage, charge.cost or _UNPRICED
        change.sql(
            "INSERT INTO model_calls VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(time.time(), day, payer.space.key, payer.speaker, *charged_work()),
            *(charge.model, charge.kind, cost.currency),
            *(usage.prompt, usage.cached, usage.output, cost.amount, cost.saved),
        )
        self.budgets.count(change, payer, charge)

    def charge(self, charge: Charge) -> None:
        """Record a call that is no turn's own. It is stored before anything that comes of it."""
        self.record(change := Change(), current_claimant(), charge)
        self._db.commit_later(change)

    def require_budget(self) -> None:
        if refusal := self.budgets.refusal(current_claimant()):
            raise OverBudget(refusal)

    async def of_session(self, session_id: str) -> Totals:
        query, totals = f"SELECT {_SUMS} FROM usage WHERE session_id = ? GROUP BY 1", Totals()
        for row in await self._db.rows(query, session_id):
            totals.add(row)
        return totals

    async def totals(self, scope: Scope) -> Totals:
        return (await self.sums(scope, (), lambda: "")).get("", Totals())

    async def sums(
        self, scope: Scope, columns: Sequence[Column], key_of: Callable[..., str]
    ) -> dict[str, Totals]:
        """Sum up calls by the key that `key_of` makes of their `columns`, off the event loop."""
        grouping, spaces = "".join(f"{each}, " for each in columns), [s.key for s in scope.spaces]
        among = f"AND space IN ({', '.join('?' * len(spaces))})" if spaces else ""
        query = (
            f"SELECT {grouping}{_SUMS} FROM daily_usage WHERE day BETWEEN ? AND ? {among}"
            f" GROUP BY {grouping}currency"
        )

        def read(db: Connection) -> dict[str, Totals]:
            found: dict[str, Totals] = defaultdict(Totals)
            for row in db.execute(query, (scope.first, scope.last, *spaces)):
                found[key_of(*row[: len(columns)])].add(row[len(columns) :])
            return dict(found)

        return await self._db.search(read)

    async def calls(self, limit: int, before: int | None = None, run_id: str = "") -> list[Row]:
        """Read single calls, newest first: those before an id, and of a run with its children."""
        of_run = f"AND {_RUN_OR_BELOW} AND run_id != ''" if run_id else "AND ?3 = ''"
        query = f"SELECT * FROM model_calls WHERE id < ?1 {of_run} ORDER BY id DESC LIMIT ?2"
        return await self._db.rows(query, before or 2**62, limit, run_id)

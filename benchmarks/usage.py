"""Reports of a million model calls: `python -m benchmarks.usage`.

The calls fall at random on a year, 50 groups of five speakers each, and two models.
"""

import asyncio
import random
import statistics
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path
from typing import get_args

from benchmarks.memory import timed
from bot.access.chats import Chats
from bot.access.participants import Participants
from bot.app.storage import Storage
from bot.operations.usage import Grouping, UsageReports
from core.base.charges import Charge, Cost
from core.base.messages import Usage
from core.base.rights import Role, Space
from core.base.shares import Claimant
from core.config.home import Home
from core.config.secrets import Secrets
from core.store.database import Change, Database
from core.store.usage import Scope

CALLS, GROUPS, SPEAKERS, BUDGET_MS, RUNS = 1_000_000, 50, 5, 1000, 3


def calls(today):
    pick = random.Random(1).randrange
    for number in range(CALLS):
        day = (today - timedelta(days=364 - number * 365 // CALLS)).isoformat()
        group, speaker, model = pick(GROUPS), pick(SPEAKERS), f"openai:m{pick(2)}"
        yield day, f"chat:g{group}", f"chat:p{group}-{speaker}", f"{group} {day}", model


async def measure(storage):
    ledger, today = storage.ledger, date.fromisoformat(storage.ledger.today())
    insert = (
        "INSERT INTO model_calls"
        " VALUES (NULL, 0, ?, ?, ?, ?, '', ?, 'chat', 'USD', 9000, 8000, 200, 0.002, 0.01)"
    )
    await storage.db.commit(Change().call(lambda db: db.executemany(insert, calls(today))))
    print(f"Reading the budgets at the start: {(await timed(storage.budgets.start()))[0]:.0f} ms")
    names = Chats(storage.db, storage.current), Participants(storage.db)
    reports = UsageReports(ledger, storage.current, *names)
    medians = []
    for name, scope in (("a month", Scope((), f"{today:%Y-%m}")), ("the year", Scope())):
        for by in get_args(Grouping):
            runs = [await timed(reports.report(by, scope)) for _ in range(RUNS)]
            if not scope.first and sum(line.totals.calls for line in runs[0][1]) != CALLS:
                raise SystemExit(f"The report by {by} has lost calls.")
            medians.append(statistics.median(ms for ms, _ in runs))
            print(f"{name} by {by}: {medians[-1]:.0f} ms")
    payer = Claimant(Role.MEMBER, Space("chat:g0"), "chat:p0-0")
    charge, start = Charge("openai:m0", Usage(1), Cost(0.002, "USD")), time.perf_counter()
    for _ in range(1000):
        storage.budgets.refusal(payer)
        ledger.record(Change(), payer, charge)
    print(f"Checking and counting one call: {time.perf_counter() - start:.3f} ms")
    return max(medians)


async def main():
    with tempfile.TemporaryDirectory() as folder:
        db = await Database.open(path := Path(folder) / "purrcat.db")
        slowest = await measure(Storage(Home(Path(folder)), Secrets(), db))
        await db.close()
        print(f"The database has {path.stat().st_size / 2**20:.0f} MB.")
    print(f"The slowest median is {slowest:.0f} ms; the budget is {BUDGET_MS} ms.")
    return slowest < BUDGET_MS


if __name__ == "__main__":
    sys.exit(0 if asyncio.run(main()) else 1)

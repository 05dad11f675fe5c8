"""The routes that show what was used and what it cost."""

from datetime import date
from sqlite3 import Row
from typing import Annotated

from aiohttp import web
from pydantic import Field

from bot.admin.handlers import get
from bot.operations.usage import Grouping, Line, UsageReports
from core.base.messages import Json
from core.config.document import Document
from core.config.schema import Section, validate
from core.store.usage import Scope

_DIGITS = 12  # Beyond them, a sum holds only the errors of floating point.


class _Report(Section):
    by: Grouping = "chat"
    first: date = Field(date.min, alias="from")
    last: date = Field(date.max, alias="to")


class _Page(Section):
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    before: Annotated[int, Field(ge=1, le=2**62)] | None = None
    run: Annotated[str, Field(max_length=200)] = ""


def routes(reports: UsageReports) -> list[web.RouteDef]:
    async def usage(request: web.Request) -> list[Json]:
        asked = validate(Document("query", "", dict(request.query)), _Report)[0]
        scope = Scope((), asked.first.isoformat(), asked.last.isoformat())
        return [_line(each) for each in await reports.report(asked.by, scope)]

    async def calls(request: web.Request) -> list[Json]:
        page = validate(Document("query", "", dict(request.query)), _Page)[0]
        found = await reports.ledger.calls(page.limit, page.before, page.run)
        return [_call(reports, each) for each in found]

    return [get("/api/usage", usage), get("/api/usage/calls", calls)]


def _line(line: Line) -> Json:
    """Give a line's figures. Its `cost` is null unless one number says all of it."""
    totals = line.totals
    costs = {currency: round(cost, _DIGITS) for currency, cost in totals.costs.items()}
    currency = next(iter(costs)) if len(costs) == 1 and not totals.unpriced else None
    return {
        "key": line.key,
        "name": line.name or None,
        "tokens": totals.tokens,
        "cost": currency and costs[currency],
        "currency": currency,
        "saved": currency and round(totals.saved[currency], _DIGITS),
        "costs": costs,
        "unpriced_calls": totals.unpriced,
        **{name: getattr(totals, name) for name in ("calls", "prompt", "cached", "output")},
    }


def _call(reports: UsageReports, row: Row) -> Json:
    currency = row["currency"] or None
    return {
        **{name: row[name] for name in ("id", "at", "model", "kind", "prompt", "cached", "output")},
        "chat": reports.chat_key(row["space"]),
        "person": reports.person_key(row["space"], row["speaker"]),
        "session": row["session_id"] or None,
        "run": row["run_id"] or None,
        "currency": currency,
        **{name: currency and round(row[name], _DIGITS) for name in ("cost", "saved")},
    }

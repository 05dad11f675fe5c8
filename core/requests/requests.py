"""Stores requests, keeps the open ones in memory, and settles each exactly once."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from core.base.chat import Target
from core.base.serialization import dump, load
from core.base.texts import Problem, Text
from core.requests.request import Answer, Answerers, Body, Request, RequestKind, State, Waiter
from core.store.database import Change, Database

_OPEN_ROW = "kind = ? AND id = ? AND state = 'open'"


class AlreadySettled(Problem):
    """An answer came second, so nothing in its change was stored."""


class Requests:
    """Every way of asking a person and waiting. Changes show here once they are committed."""

    def __init__(self, db: Database, kinds: Iterable[RequestKind[Any]]) -> None:
        self._db, self._kinds = db, {kind.name: kind for kind in kinds}
        self._open: dict[Hashable, dict[str, Request[Any]]] = {}  # By each of `_indexes`, then id.
        self._settled: dict[tuple[str, str], asyncio.Event] = {}
        self._on_expiry: dict[str, Callable[[Change, Request[Any]], None]] = {}

    async def start(self) -> None:
        """Load the open requests."""
        for request in await self._select("state = 'open' ORDER BY asked"):
            self._remember(request)

    def open(self, change: Change, request: Request[Any]) -> None:
        """Store a new request. Put the post that asks it into the same change."""
        change.sql(
            "INSERT INTO requests (kind, id, key, body, waiter, chat, answerers, asked, expires)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(request.kind.name, request.id, request.key),
            *map(dump, (request.body, request.waiter, request.chat, request.answerers)),
            *(request.asked, request.expires),
        )
        change.then(lambda: self._remember(request))

    async def find(self, kind: RequestKind[Body], request_id: str) -> Request[Body] | None:
        """Read a request by its id, whether it is open or not."""
        return next(iter(await self._select("kind = ? AND id = ?", kind.name, request_id)), None)

    async def find_by_key(self, kind: RequestKind[Body], key: str) -> Request[Body] | None:
        """Read a request by its waiter's key, whether it is open or not."""
        return next(iter(await self._select("kind = ? AND key = ?", kind.name, key)), None)

    def all_open(self, kind: RequestKind[Body]) -> list[Request[Body]]:
        """List the open requests of a kind, oldest first, from memory."""
        return list(self._listed(kind.name))

    def open_in(self, kind: RequestKind[Body], chat: Target | None) -> Iterator[Request[Body]]:
        """Yield those asked in any thread of a chat, or with None those asked of the owner.

        A chat can have thousands, so this is lazy: do not await while you iterate.
        """
        return self._listed(_by_chat(kind, chat))

    def open_to(self, kind: RequestKind[Body], identities: Iterable[str]) -> list[Request[Body]]:
        """List those whose answerers name any of these identities."""
        found = (each for who in identities for each in self._listed((kind.name, "person", who)))
        return list({each.id: each for each in found}.values())

    def open_for(self, kind: RequestKind[Body], waiter_id: str) -> list[Request[Body]]:
        """List those that one waiter waits for."""
        return list(self._listed(_by_waiter(kind, waiter_id)))

    def answer(self, change: Change, request: Request[Any], answer: Answer, too_late: Text) -> None:
        """Settle a request with a person's answer. The caller has checked `request.answerers`.

        If it was settled first, committing `change` raises `AlreadySettled(too_late)`.
        """

        def require_open(db: sqlite3.Connection) -> None:
            query = f"SELECT 1 FROM requests WHERE {_OPEN_ROW}"
            if not db.execute(query, (request.kind.name, request.id)).fetchone():
                raise AlreadySettled(too_late)

        self.settle(change.call(require_open), request, "answered", answer)

    def withdraw(self, change: Change, request: Request[Any]) -> Change:
        """Settle a request that is no longer needed. Returns what `settle` does."""
        return self.settle(change, request, "withdrawn")

    def settle(
        self, change: Change, request: Request[Any], state: State, answer: Answer | None = None
    ) -> Change:
        """Close a request, unless it was settled first; `change` is stored either way.

        Returns a change for the consequences, which are part of `change` only if this one stood.
        """
        consequences, stood = Change().then(lambda: self._forget(request)), False
        statement = "DELETE FROM requests"
        values: tuple[object, ...] = ()
        if request.kind.keep_settled:
            statement = "UPDATE requests SET state = ?, answer = ?, settled = ?"
            values = state, dump(answer), time.time()

        def store(db: sqlite3.Connection) -> None:
            nonlocal stood
            row = request.kind.name, request.id
            stood = db.execute(f"{statement} WHERE {_OPEN_ROW}", (*values, *row)).rowcount > 0
            for step in consequences.steps if stood else ():
                step(db)

        def follow() -> None:
            for follower in consequences.followers if stood else ():
                follower()

        change.call(store).then(follow)
        return consequences

    async def wait(self, request: Request[Body]) -> Request[Body]:
        """Return a committed request once it is settled. Its kind must keep settled ones."""
        if request.id in self._open.get(request.kind.name, {}):
            await self._settled.setdefault((request.kind.name, request.id), asyncio.Event()).wait()
        settled = await self.find(request.kind, request.id)
        assert settled
        return settled

    def on_expiry(
        self, kind: RequestKind[Body], handle: Callable[[Change, Request[Body]], None]
    ) -> None:
        """Have `handle` add the consequences to the change in which such a request expires."""
        self._on_expiry[kind.name] = handle

    def expire(self, change: Change, request: Request[Any]) -> None:
        """Settle a request as if its time were up."""
        consequences = self.settle(change, request, "expired")
        if handle := self._on_expiry.get(request.kind.name):
            handle(consequences, request)

    async def expire_due(self) -> None:
        """Settle the requests whose time is up. The service calls this every second."""
        change = Change()
        for name in self._kinds:
            for request in [each for each in self._open.get(name, {}).values() if not each.is_open]:
                self.expire(change, request)
        if change.steps:
            await self._db.commit(change)

    def _listed(self, index: Hashable) -> Iterator[Request[Any]]:
        return (each for each in self._open.get(index, {}).values() if each.is_open)

    def _remember(self, request: Request[Any]) -> None:
        for index in _indexes(request):
            self._open.setdefault(index, {})[request.id] = request

    def _forget(self, request: Request[Any]) -> None:
        for index in _indexes(request):
            del self._open[index][request.id]
            if not self._open[index]:
                del self._open[index]
        if settled := self._settled.pop((request.kind.name, request.id), None):
            settled.set()

    async def _select(self, where: str, *values: object) -> list[Request[Any]]:
        rows = await self._db.rows(f"SELECT * FROM requests WHERE {where}", *values)
        return [_read(self._kinds[row["kind"]], row) for row in rows]


def _read(kind: RequestKind[Body], row: sqlite3.Row) -> Request[Body]:
    return Request(
        kind,
        body=load(kind.body, row["body"]),
        waiter=load(Waiter, row["waiter"]),
        chat=load(Target | None, row["chat"]),
        answerers=load(Answerers, row["answerers"]),
        answer=load(Answer | None, row["answer"]),
        **{column: row[column] for column in ("id", "key", "asked", "expires", "state")},
    )


def _indexes(request: Request[Any]) -> tuple[Hashable, ...]:
    kind = request.kind
    people = {(kind.name, "person", each) for each in request.answerers.people}
    return kind.name, _by_chat(kind, request.chat), _by_waiter(kind, request.waiter.id), *people


def _by_chat(kind: RequestKind[Any], chat: Target | None) -> Hashable:
    return kind.name, "chat", chat and (chat.sensor, chat.chat_id)


def _by_waiter(kind: RequestKind[Any], waiter_id: str) -> Hashable:
    return kind.name, "waiter", waiter_id

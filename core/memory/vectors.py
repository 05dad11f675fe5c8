"""Search by meaning.

Only the sign of each dimension is held in memory, a 32nd of the vectors' size. The signs pick the
candidates, and the stored vectors rank them.
"""

import asyncio
import heapq
import json
import logging
import math
import operator
from array import array
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from sqlite3 import Connection, Row

from core.base.shares import SERVICE, Shares, Size, working_for
from core.base.texts import Text
from core.config.files import Report
from core.memory.dates import Period
from core.memory.shelves import Shelf
from core.models.model import ModelError, Refused
from core.store.database import Change, Database

Vectors = Sequence[Sequence[float]]
Embed = Callable[[list[str]], Awaitable[tuple[str, Vectors] | None]]

log = logging.getLogger(__name__)

_BATCH = 32
_QUERY_SECONDS = 5
_CANDIDATES = 128
_NEAREST = 50
_LEAST_SIMILARITY = 0.3
_LEAST_LEAD = 0.15  # Of the nearest entry over the others, for its full weight.
_WEIGHT = 1.5  # Of the nearest entry: a little less than a rare word's.


@dataclass(frozen=True)
class Embedding:
    model: str  # With the number of dimensions, which some models let one choose.
    signs: bytes
    vector: bytes


@dataclass
class _Signs:
    """One shelf's sign bits. A forgotten entry may linger, with no vector to be ranked by."""

    model: str
    ids: "array[int]" = field(default_factory=lambda: array("q"))
    bits: list[int] = field(default_factory=list)


class VectorIndex:
    def __init__(self, db: Database, embed: Embed, report: Report) -> None:
        self._db, self._embed, self._report = db, embed, report
        self._model: str | None = None  # Known once it has answered.
        self._failing = False
        self._signs: dict[int, _Signs] = {}
        self._signs_in_use = Shares(Size.of(1))
        self._filling = asyncio.Lock()

    async def fill(self) -> None:
        """Embed every entry that has no vector from the present model."""
        async with self._filling:
            after = 0
            while rows := await self._unembedded((after + 1, 2**63 - 1), _BATCH):
                try:
                    if not await self._embed_with([], rows):
                        return
                except Refused:
                    log.warning("The embedding model refused some entries; they keep no vector")
                except ModelError as error:
                    if not self._failing:
                        self._report(Text("memory.no_vectors", cause=error.text))
                    self._failing = True
                    return
                after = rows[-1]["id"]

    async def nearest(
        self, query: str, shelves: list[Shelf], period: Period | None
    ) -> dict[int, float]:
        """Score the entries nearest in meaning; none if the model is not set, fails or is slow."""
        # Fresh memos travel with the query, so that they are found at once. Of 1,000 and more,
        # the search for them would cost more than it is worth.
        memos = shelves[0]
        fresh = await self._unembedded(memos.span(), 8) if memos.entries < 1000 else []
        try:
            async with asyncio.timeout(_QUERY_SECONDS):
                try:
                    found = await self._embed_with([query], fresh)
                except Refused:
                    found = await self._embed_with([query], [])
        except (ModelError, TimeoutError) as error:
            log.warning("Searching memory without vectors: %s", str(error) or "no answer in time")
            return {}
        if not found:
            return {}
        # Shielded, because the thread goes on reading the signs when a search is cancelled.
        return await asyncio.shield(self._ranked(found[0], shelves, period))

    async def _unembedded(self, span: tuple[int, int], most: int) -> list[Row]:
        return await self._db.rows(
            "SELECT id, shelf, speaker, text FROM memories WHERE id BETWEEN ?1 AND ?2"
            " AND NOT EXISTS (SELECT 1 FROM memory_vectors AS v INDEXED BY memory_signs"
            " WHERE v.id = memories.id AND v.model = coalesce(?3, v.model)) ORDER BY id LIMIT ?4",
            *(*span, self._model, most),
        )

    async def _embed_with(self, queries: list[str], rows: list[Row]) -> list[Embedding]:
        """Embed queries and rows in one request, and store the rows' vectors."""
        texts = [": ".join(filter(None, (row["speaker"], row["text"]))) for row in rows]
        answer = await self._embed(queries + texts)
        if answer is None:
            return []
        embeddings = await asyncio.to_thread(_packed, *answer)
        self._model, self._failing = embeddings[0].model, False
        if pairs := list(zip(rows, embeddings[len(queries) :], strict=True)):
            await asyncio.shield(self._store(pairs))
        return embeddings

    async def _store(self, pairs: list[tuple[Row, Embedding]]) -> None:
        change = Change()
        for row, new in pairs:
            # The entry may have been forgotten while the model was at work.
            change.sql(
                "REPLACE INTO memory_vectors SELECT id, ?, ?, ? FROM memories"
                " WHERE id = ? AND text = ?",
                *(new.model, new.signs, new.vector, row["id"], row["text"]),
            )
        await self._db.commit(change)
        async with self._signs_in_use.claim():
            for row, new in pairs:
                if (signs := self._signs.get(row["shelf"])) and signs.model == new.model:
                    signs.ids.append(row["id"])
                    signs.bits.append(int.from_bytes(new.signs))

    async def _ranked(
        self, query: Embedding, shelves: list[Shelf], period: Period | None
    ) -> dict[int, float]:
        async with self._signs_in_use.claim():
            with working_for(SERVICE):  # Its turn has come, and others wait for it.
                return await self._db.search(lambda db: self._rank(db, query, shelves, period))

    def _rank(
        self, connection: Connection, query: Embedding, shelves: list[Shelf], period: Period | None
    ) -> dict[int, float]:
        """Score the nearest by their lead over the rest, since each model has its own scale."""
        candidates = []
        for shelf in shelves:
            candidates += self._candidates(connection, shelf, query, period)
        rows = connection.execute(
            "SELECT id, vector FROM memory_vectors"
            " WHERE id IN (SELECT value FROM json_each(?)) AND model = ?",
            (json.dumps(candidates), query.model),
        )
        wanted = array("b", query.vector)
        similar = ((_cosine(wanted, array("b", vector)), entry) for entry, vector in rows)
        if not (nearest := heapq.nlargest(_NEAREST, similar)):
            return {}
        floor = max(nearest[-1][0] if len(nearest) == _NEAREST else 0, _LEAST_SIMILARITY)
        scale = _WEIGHT / max(nearest[0][0] - floor, _LEAST_LEAD)
        return {entry: (value - floor) * scale for value, entry in nearest if value > floor}

    def _candidates(
        self, connection: Connection, shelf: Shelf, query: Embedding, period: Period | None
    ) -> list[int]:
        signs = self._signs.get(shelf.id)
        if signs is None or signs.model != query.model:
            signs = _Signs(query.model)
            for entry, bits in connection.execute(
                "SELECT id, signs FROM memory_vectors INDEXED BY memory_signs"
                " WHERE id BETWEEN ? AND ? AND model = ?",
                (*shelf.span(), query.model),
            ):
                signs.ids.append(entry)
                signs.bits.append(int.from_bytes(bits))
            self._signs[shelf.id] = signs
        wanted, (low, high) = int.from_bytes(query.signs), shelf.span(period)
        distances = (
            ((bits ^ wanted).bit_count(), entry)
            for entry, bits in zip(signs.ids, signs.bits, strict=True)
            if low <= entry <= high
        )
        return [entry for _, entry in heapq.nsmallest(_CANDIDATES, distances)]


def _cosine(one: "array[int]", other: "array[int]") -> float:
    product: int = sum(map(operator.mul, one, other))
    return product / max(math.hypot(*one) * math.hypot(*other), 1)


def _packed(model: str, vectors: Vectors) -> list[Embedding]:
    """Keep a byte and a sign of each dimension, padded to a multiple of 64 dimensions."""
    packed = []
    for vector in vectors:
        values = [each if math.isfinite(each) else 0 for each in vector]
        values += [0] * (-len(vector) % 64)
        scale = 127 / max(max(map(abs, values)), 1e-20)
        signs = int("".join("01"[each > 0] for each in values), 2).to_bytes(len(values) // 8)
        rounded = array("b", [round(each * scale) for each in values])
        packed.append(Embedding(f"{model}/{len(vector)}", signs, rounded.tobytes()))
    return packed

"""Finds a query's candidates on the shelves, at a cost that does not grow with a word's count.

FTS5's own `bm25()` scores every row that matches, and weighs a word by all the chats together.
Here the index only names candidates, and the statistics are those of the chat that asks.
"""

import heapq
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from sqlite3 import Connection, Row

from core.memory.dates import Period
from core.memory.relevance import REACH, Line, Query, Relevance, Scored
from core.memory.shelves import Shelf

_POSTINGS = 4000  # Read on each shelf, for all the words together; of a common one, the newest.
_CANDIDATES = 100
_MEMO_WEIGHT = 2.5  # What was saved on purpose goes before the talk around it.
_LINES = "SELECT id, at, speaker, terms, kind, gist IS NOT NULL AS is_memo FROM memories"


def quoted(term: str) -> str:
    return '"' + term.replace('"', '""') + '"'


def matching(connection: Connection, match: str, span: tuple[int, int], most: int) -> list[int]:
    """List the entries that match, newest first. `match` is built from `quoted` terms only."""
    query = (
        "SELECT json_group_array(rowid) FROM (SELECT rowid FROM memory_index"
        " WHERE memory_index MATCH ? AND rowid BETWEEN ? AND ? ORDER BY rowid DESC LIMIT ?)"
    )
    found: list[int] = json.loads(connection.execute(query, (match, *span, most)).fetchone()[0])
    return found


class Search:
    """One query on some shelves. It blocks, and never finds the entries in `but`."""

    def __init__(
        self,
        connection: Connection,
        shelves: list[Shelf],
        query: Query,
        period: Period | None = None,
        but: Collection[int] = (),
    ) -> None:
        self._connection, self._but = connection, but
        self._talk = [shelf.span(period) for shelf in shelves if shelf.talk]
        total = max(sum(shelf.entries for shelf in shelves), 1)
        most = _POSTINGS // max(len(query.words), 4)

        def postings_in(span: tuple[int, int]) -> dict[str, list[int]]:
            return {word: matching(connection, quoted(word), span, most) for word in query.words}

        postings = {shelf.span(period): postings_in(shelf.span(period)) for shelf in shelves}
        having: defaultdict[str, float] = defaultdict(float)
        for shelf in shelves:
            counts = _frequencies(connection, shelf, postings[shelf.span(period)], most, period)
            for word, count in counts.items():
                having[word] += count
        weights = query.weights(having, total)
        if query.month and not period:  # Or newer entries would crowd that month's out.
            spans = (shelf.span(query.month.latest()) for shelf in shelves)
            postings |= {span: postings_in(span) for span in spans}
        found = (_candidates(connection, *each, most, weights) for each in postings.items())
        self._candidates = self._lines([entry for entries in found for entry in entries])
        usual_length = max(sum(shelf.length for shelf in shelves) / total, 1)
        self._relevance = Relevance(query, weights, usual_length, self._beside)

    def by_words(self) -> list[Scored]:
        return self._relevance.rank(self._candidates, {})

    def with_meaning(self, meaning: Mapping[int, float]) -> list[Scored]:
        """Rank by words and by meaning, given how near some entries are in that."""
        return self._relevance.rank({*self._candidates, *self._lines(meaning)}, meaning)

    def _lines(self, entries: Iterable[int]) -> list[Line]:
        query = f"{_LINES} WHERE id IN (SELECT value FROM json_each(?))"
        return self._read(self._connection.execute(query, (json.dumps(list(entries)),)))

    def _beside(self, line: Line, direction: int) -> list[Line]:
        for low, high in self._talk:
            if low <= line.id <= high:
                span = (line.id + 1, high) if direction > 0 else (low, line.id - 1)
                order = "ASC" if direction > 0 else "DESC"
                query = f"{_LINES} WHERE id BETWEEN ? AND ? ORDER BY id {order} LIMIT {REACH}"
                return self._read(self._connection.execute(query, span))
        return []

    def _read(self, rows: Iterable[Row]) -> list[Line]:
        return [
            Line(entry, at, speaker, terms, kind == "reply", _MEMO_WEIGHT if is_memo else 1)
            for entry, at, speaker, terms, kind, is_memo in rows
            if entry not in self._but
        ]


def _frequencies(
    connection: Connection,
    shelf: Shelf,
    postings: dict[str, list[int]],
    most: int,
    period: Period | None,
) -> dict[str, float]:
    """Count the entries that have each word; for a common one, judge by the newest entries."""
    counts: dict[str, float] = {word: len(entries) for word, entries in postings.items()}
    if common := [word for word, count in counts.items() if count == most]:
        query = "SELECT id FROM memories WHERE id BETWEEN ? AND ? ORDER BY id DESC LIMIT ?, 1"
        row = connection.execute(query, (*shelf.span(period), most - 1)).fetchone()
        oldest = row[0] if row else 0
        for word in common:
            share = sum(entry >= oldest for entry in postings[word]) / most
            counts[word] = max(most, share * shelf.entries)
    return counts


def _candidates(
    connection: Connection,
    span: tuple[int, int],
    postings: dict[str, list[int]],
    most: int,
    weights: dict[str, float],
) -> list[int]:
    promise: defaultdict[int, float] = defaultdict(float)
    for word, weight in weights.items():
        for entry in postings[word]:
            promise[entry] += weight
    found = heapq.nlargest(_CANDIDATES, promise, key=promise.__getitem__)
    if any(len(entries) == most for entries in postings.values()):
        # An old entry can be the only one that has several common words together.
        rarest = sorted(filter(postings.get, weights), key=weights.__getitem__, reverse=True)
        for count in {min(count, len(rarest)) for count in (2, 3)} - {1}:
            match = " AND ".join(map(quoted, rarest[:count]))
            found += matching(connection, match, span, _CANDIDATES // 3)
    return found

"""BM25 over the full-text index, at a cost that does not grow with how common a word is.

FTS5's own `bm25()` scores every row that matches, and weighs a word by all the chats together.
Here the index only names candidates, and the statistics are those of the chat that asks.
"""

import heapq
import json
import math
from collections import defaultdict
from collections.abc import Iterable
from sqlite3 import Connection

from core.memory.dates import Period
from core.memory.facts import is_character
from core.memory.shelves import Shelf

_POSTINGS = 4000  # Read on each shelf, for all the words together; of a common one, the newest.
_CANDIDATES = 75
_MOST_TERMS = 24
_K1, _B = 1.2, 0.5
_MEMO_WEIGHT = 1.5  # What was saved on purpose goes before the talk around it.
_CHARACTER_WEIGHT = 0.4  # One character says less than a pair.
_FUSION = 60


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


def by_words(
    connection: Connection, shelves: list[Shelf], words: list[str], period: Period | None
) -> list[int]:
    """Rank entries by BM25, best first."""
    words = sorted(words, key=is_character)[:_MOST_TERMS]
    total = sum(shelf.entries for shelf in shelves)
    if not total or not words:
        return []
    most = _POSTINGS // max(len(words), 4)
    postings = {
        shelf: {w: matching(connection, quoted(w), shelf.span(period), most) for w in words}
        for shelf in shelves
    }
    counts = [_frequencies(connection, shelf, postings[shelf], most, period) for shelf in shelves]
    weights = {}
    for word in words:
        if count := sum(each[word] for each in counts):
            rarity = math.log(1 + (max(total - count, 0) + 0.5) / (count + 0.5))
            weights[word] = rarity * (_CHARACTER_WEIGHT if is_character(word) else 1)

    usual_length = sum(shelf.length for shelf in shelves) / total
    padded = [(f" {word} ", weight) for word, weight in weights.items()]
    scored = []
    for shelf in shelves:
        candidates = _candidates(connection, shelf.span(period), postings[shelf], most, weights)
        query = "SELECT id, terms FROM memories WHERE id IN (SELECT value FROM json_each(?))"
        for entry, text in connection.execute(query, (json.dumps(candidates),)):
            damping = _K1 * (1 - _B + _B * len(text) / usual_length)
            score = sum(
                weight * times / (times + damping)
                for word, weight in padded
                if (times := text.count(word))
            )
            scored.append((score * (1 if shelf.talk else _MEMO_WEIGHT), entry))
    return [entry for _, entry in sorted(scored, reverse=True)]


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


def fused(rankings: Iterable[list[int]]) -> list[int]:
    """Merge rankings by reciprocal rank, since scores of words and vectors are not comparable."""
    scores: defaultdict[int, float] = defaultdict(float)
    for ranking in rankings:
        for rank, entry in enumerate(ranking):
            scores[entry] += 1 / (_FUSION + rank)
    return sorted(scores, key=scores.__getitem__, reverse=True)

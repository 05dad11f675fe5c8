"""Finds words in one group's talk.

A line of a chat seldom stands by itself: one names the release, and the next says "Friday, then".
So a line is also credited with its neighbours' words, and is shown with them.
"""

import heapq
import math
from collections import defaultdict
from sqlite3 import Row

from core.memory.dates import Period
from core.memory.facts import is_character, keywords
from core.memory.talk_reading import SHORT_LINE, Excerpt, Reading

_MOST_TERMS = 24
_POSTINGS = 1000  # Read for each word: the newest.
_CANDIDATES = 80
_BEFORE, _AFTER = 2, 4
_CHARACTER_WEIGHT = 0.2  # One Chinese character says less than a pair.
_NEIGHBOUR_WEIGHT = 0.5
_KIND_WEIGHTS = {"asked": 0.6, "answer": 0.6}  # They often only repeat what people said.
_HALVING_LENGTH = 2000  # A long line has many words by chance.
_LEAST_SHARE = 0.25  # Of the best score.


def search(
    reading: Reading,
    query: str,
    period: Period | None,
    speaker: str,
    *,
    most: int,
    size: int,
    but: str | None,
) -> Excerpt:
    """Give the `most` best lines with their neighbours, in order and in about `size` bytes.

    `but` is the id of the message that asks, which would be the best match of all.
    """
    weights = _weights(reading, query)
    scored = []
    for row in reading.with_ids(_candidates(reading, weights, period, speaker)):
        if row["message_id"] != but:
            around = [*reading.beside(row, -_BEFORE), *reading.beside(row, _AFTER)]
            around = [each for each in around if each["message_id"] != but]
            scored.append((_score(row, around, weights), row["id"], row, around))
    scored.sort(key=lambda each: each[:2], reverse=True)
    good = [each for each in scored if each[0] >= scored[0][0] * _LEAST_SHARE]
    if not good:
        return Excerpt(remarks=(f"No match. Try other words, or read by date. {reading.extent()}",))

    lines: dict[int, tuple[Row, str]] = {}
    shown = 0
    for _, hit, row, around in good[:most]:
        passage = {each["id"]: (each, reading.line(each, SHORT_LINE)) for each in around}
        more = passage | lines | {hit: (row, f"> {reading.line(row)}")}
        if lines and sum(len(text.encode()) for _, text in more.values()) > size:
            break
        lines, shown = more, shown + 1
    which = f"The {shown} best matches" if shown < len(good) else "The matches"
    remark = f'{which} begin with ">", among their neighbours. Read by date for all that was said.'
    return reading.excerpt([lines[each] for each in sorted(lines)], remark)


def _weights(reading: Reading, query: str) -> dict[str, float]:
    """Weigh the query's terms by how rare they are in this group. The rarest comes first."""
    connection, span = reading.connection, reading.span()
    total = connection.execute("SELECT count(*) FROM talk WHERE grp = ?", (reading.group,))
    lines, weights = total.fetchone()[0], {}
    counting = "SELECT count(*) FROM talk_index WHERE talk_index MATCH ? AND rowid BETWEEN ? AND ?"
    for term in sorted(keywords(query), key=is_character)[:_MOST_TERMS]:
        if count := connection.execute(counting, (f'"{term}"', *span)).fetchone()[0]:
            rarity = math.log(1 + lines / count)
            weights[term] = rarity * (_CHARACTER_WEIGHT if is_character(term) else 1)
    return dict(sorted(weights.items(), key=lambda pair: -pair[1]))


def _candidates(
    reading: Reading, weights: dict[str, float], period: Period | None, speaker: str
) -> list[int]:
    where, values = reading.filter(period, speaker)

    def having(words: list[str], most: int) -> list[int]:
        rows = reading.connection.execute(
            "SELECT id FROM talk_index CROSS JOIN talk ON id = talk_index.rowid"
            f" WHERE talk_index MATCH ? AND talk_index.rowid BETWEEN ? AND ? AND {where}"
            " ORDER BY talk_index.rowid DESC LIMIT ?",
            (" AND ".join(f'"{word}"' for word in words), *reading.span(period), *values, most),
        )
        return [line for (line,) in rows]

    promise: defaultdict[int, float] = defaultdict(float)
    for term, weight in weights.items():
        for line in having([term], _POSTINGS):
            promise[line] += weight
    found = heapq.nlargest(_CANDIDATES, promise, key=lambda line: (promise[line], line))
    for count in range(2, min(len(weights), 3) + 1):  # Common words, together only in an old line.
        found += having(list(weights)[:count], _CANDIDATES // 4)
    return found


def _score(line: Row, around: list[Row], weights: dict[str, float]) -> float:
    own = set((line["terms"] or "").split())
    near = {term for each in around for term in (each["terms"] or "").split()}
    score = sum(
        weight * (1 if term in own else _NEIGHBOUR_WEIGHT * (term in near))
        for term, weight in weights.items()
    )
    return score * _KIND_WEIGHTS.get(line["kind"], 1) / (1 + len(line["text"]) / _HALVING_LENGTH)

"""Finds words in one group's talk, and shows each match among its neighbours."""

import heapq
from collections import defaultdict
from sqlite3 import Row

from core.memory.dates import Period
from core.memory.ranking import quoted
from core.memory.relevance import REACH, Line, Query, Relevance
from core.memory.talk.reading import SHORT_LINE, Excerpt, Reading

_POSTINGS = 1000  # Read for each word: the newest.
_CANDIDATES = 80
_BEFORE, _AFTER = 2, 4
_KIND_WEIGHTS = {"asked": 0.6, "answer": 0.6}  # They often only repeat what people said.
_USUAL_LENGTH = 100  # Of a line's terms.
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
    asked, rows = Query.of(query, reading.zone), dict[int, Row]()

    def read(found: list[Row]) -> list[Line]:
        wanted = {row["id"]: row for row in found if row["message_id"] != but}
        rows.update(wanted)
        return list(map(_line, wanted.values()))

    def beside(line: Line, direction: int) -> list[Line]:
        return read(reading.beside(rows[line.id], direction * REACH))

    weights = _weights(reading, asked)
    candidates = read(reading.with_ids(_candidates(reading, weights, period, speaker)))
    ranked = Relevance(asked, weights, _USUAL_LENGTH, beside).rank(candidates, {})
    # A neighbour that ranks well may be another speaker's, or outside the period.
    allowed = set(candidates)
    scored = [each for each in ranked if each.line in allowed]
    good = [rows[each.line.id] for each in scored if each.score >= scored[0].score * _LEAST_SHARE]
    if not good:
        return Excerpt(remarks=(f"No match. Try other words, or read by date. {reading.extent()}",))

    lines: dict[int, tuple[Row, str]] = {}
    shown = 0
    for row in good[:most]:
        around = [*reading.beside(row, -_BEFORE), *reading.beside(row, _AFTER)]
        around = [each for each in around if each["message_id"] != but]
        passage = {each["id"]: (each, reading.line(each, SHORT_LINE)) for each in around}
        more = passage | lines | {row["id"]: (row, f"> {reading.line(row)}")}
        if lines and sum(len(text.encode()) for _, text in more.values()) > size:
            break
        lines, shown = more, shown + 1
    which = f"The {shown} best matches" if shown < len(good) else "The matches"
    remark = f'{which} begin with ">", among their neighbours. Read by date for all that was said.'
    return reading.excerpt([lines[each] for each in sorted(lines)], remark)


def _weights(reading: Reading, query: Query) -> dict[str, float]:
    """Weigh the query's terms by how rare they are in this group. The rarest comes first."""
    connection, span = reading.connection, reading.span()
    total = connection.execute("SELECT count(*) FROM talk WHERE grp = ?", (reading.group,))
    lines = total.fetchone()[0]
    counting = "SELECT count(*) FROM talk_index WHERE talk_index MATCH ? AND rowid BETWEEN ? AND ?"
    having = {
        w: connection.execute(counting, (quoted(w), *span)).fetchone()[0] for w in query.words
    }
    weights = query.weights(having, lines)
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
            (" AND ".join(map(quoted, words)), *reading.span(period), *values, most),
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


def _line(row: Row) -> Line:
    kind, terms = row["kind"], f" {row['terms'] or ''} "
    return Line(
        row["id"], row["at"], row["name"], terms, kind == "answer", _KIND_WEIGHTS.get(kind, 1)
    )

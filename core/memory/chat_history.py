"""Past conversation: copied from the journal into the index, a batch at a time."""

import json
import re
from collections.abc import Iterator
from sqlite3 import Connection, Row

from core.base.rights import Space
from core.memory.facts import Fact, roots
from core.memory.redaction import without
from core.memory.shelves import Shelf, storable
from core.memory.terms import terms

_CURSOR = "(SELECT coalesce(max(value + 0), 0) FROM marks WHERE key = 'memory.journal')"
BEHIND = f"SELECT 1 WHERE {_CURSOR} < ?"

# A batch is small because it shares the one writer with every turn.
_BATCH_ROWS, _BATCH_CHARACTERS = 200, 3000
_MESSAGE_CHARACTERS = 20_000
_PIECE = re.compile(r".{1,600}\Z|.{300,600}(?:[\n。！？]|[.!?] )|.{300,600}\s|.{600}", re.DOTALL)


def index_batch(connection: Connection) -> None:
    rows = connection.execute(
        "SELECT journal.id, session_id, seq, kind, at, space, created,"
        " CASE WHEN kind IN ('input', 'reply') THEN body END AS body"
        " FROM journal LEFT JOIN sessions ON sessions.id = session_id"
        f" WHERE journal.id > {_CURSOR} ORDER BY journal.id LIMIT {_BATCH_ROWS}"
    )
    forgotten: dict[str, list[tuple[Fact, Row]]] = {}
    characters, last = 0, None
    for row in rows:
        last = row["id"]
        if row["body"] and row["space"]:
            if row["space"] not in forgotten:
                query = "SELECT * FROM memory_forgotten WHERE space = ?"
                found = connection.execute(query, (row["space"],))
                forgotten[row["space"]] = [(Fact.of(each["text"]), each) for each in found]
            facts = [fact for fact, since in forgotten[row["space"]] if _covers(since, row)]
            characters += _index(connection, row, facts)
        if characters > _BATCH_CHARACTERS:
            break
    rows.close()
    if last:
        connection.execute("REPLACE INTO marks VALUES ('memory.journal', ?)", (last,))


def _covers(forgetting: Row, row: Row) -> bool:
    """Tell whether a forgetting applies to a message. A person may say the thing again, but the
    model, which still has it in the history of a session that was open, may not bring it back."""
    if row["id"] <= forgetting["journal_id"]:
        return True
    return bool(row["kind"] == "reply" and row["created"] <= forgetting["at"])


def _index(connection: Connection, row: Row, forgotten: list[Fact]) -> int:
    body = json.loads(row["body"])
    text = (body.get("said" if row["kind"] == "input" else "text") or "")[:_MESSAGE_CHARACTERS]
    shelf = Shelf.open(connection, Space(row["space"]), talk=True)
    speaker = storable(body.get("name") or "")[:60]
    outside = bool(body.get("outside"))
    for piece in _pieces(storable(text)):
        said = roots(terms(piece)) if forgotten else frozenset()
        rest = piece
        for fact in forgotten:
            if fact.may_be_in(said):
                rest = without(rest, fact.is_stated_by)
        if rest:
            entry = shelf.put(
                connection, row["kind"], rest, row["at"], speaker=speaker, outside=outside
            )
            note_origin(connection, entry, row["session_id"], row["seq"])
    return len(text)


def _pieces(text: str) -> Iterator[str]:
    return filter(None, (piece.strip() for piece in _PIECE.findall(text)))


def note_origin(connection: Connection, entry: int, session_id: str, seq: int) -> None:
    query = "INSERT OR IGNORE INTO memory_origins VALUES (?, ?, ?)"
    connection.execute(query, (session_id, seq, entry))


def last_seq(connection: Connection, session_id: str) -> int | None:
    query = "SELECT max(seq) FROM journal WHERE session_id = ?"
    seq: int | None = connection.execute(query, (session_id,)).fetchone()[0]
    return seq


def exchange(connection: Connection, session_id: str, seq: int) -> range:
    """Find the entries around `seq`: what was said in one go, and everything that answered it."""

    def nearest(condition: str, order: str, place: int, otherwise: int) -> int:
        query = f"SELECT seq FROM journal WHERE session_id = ? AND {condition} ORDER BY seq {order}"
        row = connection.execute(f"{query} LIMIT 1", (session_id, place)).fetchone()
        return int(row[0]) if row else otherwise

    asked = nearest("kind = 'input' AND seq <= ?", "DESC", seq, seq)
    first = nearest("kind = 'reply' AND seq < ?", "DESC", asked, -1) + 1
    answered = nearest("kind = 'reply' AND seq >= ?", "ASC", seq, 2**62)
    if nearest("kind = 'reply' AND seq <= ?", "DESC", seq, -1) > asked:
        answered = seq
    return range(first, nearest("kind = 'input' AND seq > ?", "ASC", answered, 2**62))


def said_in(connection: Connection, session_id: str, seq: int) -> list[int]:
    """List the indexed conversation of the exchange around `seq`."""
    around = exchange(connection, session_id, seq)
    rows = connection.execute(
        "SELECT id FROM memory_origins JOIN memories USING (id)"
        " WHERE session_id = ? AND seq >= ? AND seq < ? AND gist IS NULL",
        (session_id, around.start, around.stop),
    )
    return [row["id"] for row in rows]

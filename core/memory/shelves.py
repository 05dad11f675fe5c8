"""How entries are stored.

An entry's row id is its shelf, then its minute, then a counter. "This chat, these days, newest
first" is therefore one range of ids, which the full-text index reads without visiting any other.
"""

import secrets
from dataclasses import dataclass
from sqlite3 import Connection, Row
from typing import Literal

from core.base.ids import ID_LETTERS
from core.base.rights import Space
from core.memory.dates import Period
from core.memory.terms import terms

MemoKind = Literal["short_term", "work_exp", "user_profile", "cognition", "events"]
Kind = MemoKind | Literal["input", "reply"]

STALE_MARK = "memory.stale_after"  # The entries after this id have an earlier release's terms.

_COUNTER_BITS, _MINUTE_BITS = 16, 28
_YEAR_1900 = -2_208_988_800


@dataclass(frozen=True)
class Hit:
    id: str
    kind: Kind  # `input` and `reply` are past conversation.
    text: str
    at: float
    speaker: str = ""
    outside: bool = False  # Outside text may have dictated it.
    entry: int = 0  # Its row, by which conversation is in order.

    @classmethod
    def of(cls, row: Row) -> "Hit":
        speaker, outside = row["speaker"], bool(row["outside"])
        return cls(row["code"], row["kind"], row["text"], row["at"], speaker, outside, row["id"])


@dataclass(frozen=True)
class Shelf:
    """One space's memos, or its past conversation: a range of ids with its own statistics."""

    id: int
    space: str
    talk: bool  # Past conversation, as opposed to memos.
    entries: int
    length: int

    @classmethod
    def all_of(cls, connection: Connection, space: Space) -> list["Shelf"]:
        query = "SELECT * FROM memory_shelves WHERE space = ? ORDER BY talk"
        return [cls(*row) for row in connection.execute(query, (space.key,))]

    @classmethod
    def open(cls, connection: Connection, space: Space, *, talk: bool = False) -> "Shelf":
        connection.execute(
            "INSERT OR IGNORE INTO memory_shelves (space, talk) VALUES (?1, 0), (?1, 1)",
            (space.key,),
        )
        return cls.all_of(connection, space)[talk]

    def span(self, period: Period | None = None) -> tuple[int, int]:
        """Give the lowest and the highest id that an entry of that period can have."""
        start, end = (period.start, period.end) if period else (-1e12, 1e12)
        return self._first_id(start), self._first_id(end) - 1

    def put(
        self,
        connection: Connection,
        kind: Kind,
        text: str,
        at: float,
        *,
        gist: str | None = None,
        speaker: str = "",
        outside: bool = False,
    ) -> int:
        entry, code, words = (
            self._free_id(connection, at),
            _free_code(connection),
            _stored_terms(text, speaker),
        )
        connection.execute(
            "INSERT INTO memories"
            " (id, code, shelf, kind, at, saved, gist, speaker, text, terms, outside)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (entry, code, self.id, kind, at, at, gist, speaker, text, words, outside),
        )
        # Not in the trigger: there, FTS5 would write a segment for every single entry.
        connection.execute("INSERT INTO memory_index (rowid, terms) VALUES (?, ?)", (entry, words))
        return entry

    def _first_id(self, at: float) -> int:
        minute = min(max(int(at - _YEAR_1900) // 60, 0), 2**_MINUTE_BITS - 1)
        return (self.id << _MINUTE_BITS | minute) << _COUNTER_BITS

    def _free_id(self, connection: Connection, at: float) -> int:
        first, end = self._first_id(at), self._first_id(at + 60)
        query = "SELECT max(id) FROM memories WHERE id >= ? AND id < ?"
        last: int | None = connection.execute(query, (first, end)).fetchone()[0]
        if last is None:
            return first
        return last + 1 if last + 1 < end else self._free_id(connection, at + 60)


def restem(connection: Connection) -> None:
    """Make the terms of a few older entries again, while the mark that a migration set is there."""
    rows = connection.execute(
        "SELECT id, shelf, speaker, text, terms FROM memories"
        f" WHERE id > (SELECT value + 0 FROM marks WHERE key = '{STALE_MARK}') ORDER BY id LIMIT 50"
    ).fetchall()
    for entry, shelf, speaker, text, old in rows:
        if (new := _stored_terms(text, speaker)) != old:
            add = "INSERT INTO memory_index (memory_index, rowid, terms) VALUES (?, ?, ?)"
            connection.executemany(add, [("delete", entry, old), (None, entry, new)])
            connection.execute("UPDATE memories SET terms = ? WHERE id = ?", (new, entry))
            resize = "UPDATE memory_shelves SET length = length + ? WHERE id = ?"
            connection.execute(resize, (len(new) - len(old), shelf))
    if rows:
        connection.execute("REPLACE INTO marks VALUES (?, ?)", (STALE_MARK, rows[-1]["id"]))
    else:
        connection.execute("DELETE FROM marks WHERE key = ?", (STALE_MARK,))


def _stored_terms(text: str, speaker: str) -> str:
    return f" {' '.join(terms(speaker) + terms(text))} "


def _free_code(connection: Connection) -> str:
    """Pick an unused code at random, so that a typo finds nothing instead of the next memo."""
    while True:
        code = "".join(secrets.choice(ID_LETTERS) for _ in range(5))
        if not connection.execute("SELECT 1 FROM memories WHERE code = ?", (code,)).fetchone():
            return code


def storable(text: str) -> str:
    """Replace each NUL, at which SQLite's text would end."""
    return text.replace("\0", " ")

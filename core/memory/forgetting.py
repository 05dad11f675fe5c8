"""Taking a fact out of every search."""

import json
import time
from collections import Counter
from collections.abc import Iterable
from sqlite3 import Connection, Row

from core.memory.conversation import last_seq, said_in
from core.memory.facts import STATED, Fact, agree, gist, is_cut, roots
from core.memory.profile import Profile
from core.memory.ranking import matching, quoted
from core.memory.shelves import Shelf
from core.rights import Space


def traces(connection: Connection, space: Space, target: Row) -> tuple[list[Row], list[str]]:
    """The entries that hold what `target` says, and the facts to keep out from now on.

    This can read much of a shelf, so it runs on a reader and does not hold up the writer.
    """
    memos, talk = Shelf.all_of(connection, space)
    fact = Fact.of(target["text"])
    related = _rows(connection, _sharing(connection, memos, fact))
    others = [row for row in related if _holds(row, target, fact)]
    facts = [target["text"]]
    if target["gist"] is None:
        # "OK" is no fact, and must not take every other "OK" with it.
        facts = [row["text"] for row in others] + (facts if fact.words >= 2 else [])
    found = [target, *others]
    for each in map(Fact.of, facts):
        shared, enough = _sharing(connection, talk, each), STATED * len(each.parts)
        found += _rows(connection, (entry for entry, count in shared.items() if count >= enough))
        found += _rows(connection, _having(connection, talk, each.values))
    return found, facts


def _holds(memo: Row, target: Row, fact: Fact) -> bool:
    """Stricter than for conversation: another memo is something that a person wants kept."""
    if not agree(memo["text"], target["text"]):
        return False
    if target["gist"] is None:
        saved = Fact.of(memo["text"])
        return saved.words >= 2 and saved.share_in(roots(target["terms"].split())) == 1
    inner, outer = gist(target["text"]), gist(memo["text"])
    return fact.words >= 3 and f" {inner} " in f" {outer} "


def _sharing(connection: Connection, shelf: Shelf, fact: Fact) -> Counter[int]:
    """How many of the fact's parts each entry has."""
    return Counter(entry for part in fact.parts for entry in _having(connection, shelf, part))


def _having(connection: Connection, shelf: Shelf, any_of: frozenset[str]) -> list[int]:
    match = " OR ".join(quoted(root) + "*" * is_cut(root) for root in any_of)
    return matching(connection, match, shelf.span(), -1) if match else []


def _rows(connection: Connection, entries: Iterable[int]) -> Iterable[Row]:
    query = "SELECT * FROM memories WHERE id IN (SELECT value FROM json_each(?))"
    return connection.execute(query, (json.dumps(list(entries)),))


def erase(
    connection: Connection, profile: Profile, found: list[Row], facts: list[str], session_id: str
) -> None:
    """`found[0]` is the entry that was named. The journal is only read."""
    saved = [found[0], *(row for row in found if row["gist"] is not None)]
    query = "SELECT session_id, seq FROM memory_origins JOIN memories USING (id) WHERE code = ?"
    places = [tuple(at) for row in saved for at in connection.execute(query, (row["code"],))]
    if (seq := last_seq(connection, session_id)) is not None:
        places.append((session_id, seq))
    for session, seq in places:
        connection.execute("REPLACE INTO memory_silenced VALUES (?, ?)", (session, seq))
        entries = [(entry,) for entry in said_in(connection, session, seq)]
        connection.executemany("DELETE FROM memories WHERE id = ?", entries)
    connection.executemany("DELETE FROM memories WHERE code = ?", [(row["code"],) for row in found])
    connection.executemany(
        "INSERT INTO memory_forgotten SELECT ?, ?, coalesce(max(id), 0), ? FROM journal",
        [(profile.space.key, text, time.time()) for text in facts],
    )
    profile.remove({row["gist"] for row in found if row["listed"]})

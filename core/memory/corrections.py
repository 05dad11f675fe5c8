"""Finds the memos that a new fact may replace, and drops one that it does."""

from collections.abc import Sequence
from datetime import tzinfo
from sqlite3 import Connection, Row

from core.base.rights import Space
from core.memory.facts import Fact, gist, roots
from core.memory.profile import Profile
from core.memory.ranking import Search
from core.memory.relevance import Query
from core.memory.shelves import Hit, Shelf, storable
from core.memory.terms import terms

_LOOKED_AT, _FOR_EACH, _MOST = 10, 3, 10
_LEAST_SHARE = 0.33  # Of either fact's words, that the other has.


def alike(connection: Connection, space: Space, new: Sequence[Hit], zone: tzinfo) -> list[Hit]:
    """List other memos that share much with these. An event replaces nothing, and stays true.

    "Moved to Lisbon" shares no word with "Lives in Berlin". So for a fact of the profile, that
    profile's other facts follow: those that share any word, and then the latest.
    """
    memos, own = Shelf.all_of(connection, space)[:1], [hit.entry for hit in new]
    found, related = list[Hit](), list[Hit]()
    for fact in (hit for hit in new if hit.kind != "events"):
        search = Search(connection, memos, Query.of(gist(fact.text), zone), but=own)
        rows = (
            row
            for each in search.by_words()[:_LOOKED_AT]
            for row in connection.execute("SELECT * FROM memories WHERE id = ?", (each.line.id,))
        )
        others = [Hit.of(row) for row in rows if row["kind"] != "events"]
        found += [hit for hit in others if _overlap(fact.text, hit.text)][:_FOR_EACH]
        related += (hit for hit in others if hit.kind == fact.kind == "user_profile")
    if any(hit.kind == "user_profile" for hit in new):
        query = (
            "SELECT * FROM memories WHERE shelf = ? AND listed IS NOT NULL"
            " ORDER BY saved DESC, id DESC LIMIT ?"
        )
        latest = map(Hit.of, connection.execute(query, (memos[0].id, _MOST + len(own))))
        related += (hit for hit in latest if hit.entry not in own)
    return list(dict.fromkeys(found + related))[:_MOST]


def _overlap(one: str, other: str) -> bool:
    pairs = (one, other), (other, one)
    return any(Fact.of(a).share_in(roots(terms(b))) >= _LEAST_SHARE for a, b in pairs)


def named(connection: Connection, space: Space, code: str, text: str) -> Row | None:
    """Find a memo by its code, or by its text as the profile in the prompt shows it."""
    query = (
        "SELECT memories.* FROM memories JOIN memory_shelves ON memory_shelves.id = shelf"
        " WHERE space = ? AND NOT talk AND gist IS NOT NULL AND (code = ? OR gist = ?)"
    )
    key = gist(storable(text).strip().removeprefix("- "))
    row: Row | None = connection.execute(query, (space.key, code, key)).fetchone()
    return row


def drop(connection: Connection, profile: Profile, memo: Row) -> None:
    """Delete a memo and its line. Unlike a forgotten fact, it may be said and saved again."""
    connection.execute("DELETE FROM memories WHERE code = ?", (memo["code"],))
    profile.remove([memo["gist"]] if memo["listed"] else [])

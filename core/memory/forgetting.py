"""Taking a fact out of every search."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from sqlite3 import Connection, Row

from core.base.rights import Space
from core.memory.chat_history import note_origin, said_in
from core.memory.facts import STATED, Fact, agree, follows, gist, is_cut, roots
from core.memory.profile import Profile
from core.memory.ranking import matching, quoted
from core.memory.redaction import sentences, without
from core.memory.shelves import Shelf
from core.memory.terms import terms


@dataclass
class Traces:
    facts: list[str] = field(default_factory=list)  # To keep out from now on.
    cuts: dict[int, tuple[Row, str]] = field(default_factory=dict)  # Entries, and what is left.

    @property
    def rows(self) -> list[Row]:
        return [row for row, _ in self.cuts.values()]

    def cut(self, row: Row, states: Callable[[str], bool]) -> None:
        _, text = self.cuts.get(row["id"], (row, row["text"]))
        if (rest := without(text, states)) != text:
            self.cuts[row["id"]] = row, rest


def traces(connection: Connection, space: Space, target: Row) -> Traces:
    """Find all that states an entry's fact. This can read much, so it runs on a reader."""
    memos, talk = Shelf.all_of(connection, space)
    found, named = Traces(cuts={target["id"]: (target, "")}), Fact.of(target["text"])
    sources = [target]
    if target["gist"] is None:
        related = _rows(connection, _shared_parts(connection, memos, named))
        made = [memo for memo in related if _is_made_of(memo, target)]
        found.cuts |= {memo["id"]: (memo, "") for memo in made}
        # "OK" is no fact, and must not take every other "OK" with it.
        sources = made + (sources if named.words >= 2 or named.values else [])
    for source in sources:
        fact = Fact.of(source["text"])
        found.facts.append(source["text"])
        for memo in _candidates(connection, memos, fact):
            found.cut(memo, partial(_holds, source["text"], fact))
        for message in _candidates(connection, talk, fact):
            found.cut(message, fact.is_stated_by)
        if source["gist"] is not None:
            _cut_origins(connection, found, source, fact)
    return found


def _is_made_of(memo: Row, message: Row) -> bool:
    saved = Fact.of(memo["text"])
    return saved.share_in(roots(message["terms"].split())) == 1 and any(
        agree(memo["text"], sentence) and saved.is_stated_by(sentence, 1)
        for sentence in sentences(message["text"])
    )


def _holds(wording: str, fact: Fact, memo: str) -> bool:
    """Tell whether a memo holds a fact. Strict, since one with most words may be the correction."""
    said = roots(terms(memo))
    # A number at the end is what the fact tells. One before it may only name the subject.
    if fact.values & said and (fact.values & fact.parts[-1] or fact.share_in(said) == 1):
        return True
    return fact.is_stated_by(memo, 1) and agree(memo, wording) and follows(memo, wording)


def _cut_origins(connection: Connection, found: Traces, memo: Row, fact: Fact) -> None:
    """Cut a memo's closest words from the exchange in which it was saved. If none are close, as
    with a translation, the whole exchange goes."""
    query = "SELECT session_id, seq FROM memory_origins WHERE id = ?"
    for session, seq in connection.execute(query, (memo["id"],)).fetchall():
        rows = list(_rows(connection, said_in(connection, session, seq)))
        said = (each for row in rows if row["kind"] == "input" for each in sentences(row["text"]))
        closest = max((fact.share_in(roots(terms(each))) for each in said), default=STATED)
        for row in rows:
            found.cut(row, partial(fact.is_stated_by, share=min(closest, STATED)))


def _candidates(connection: Connection, shelf: Shelf, fact: Fact) -> Iterable[Row]:
    shared, enough = _shared_parts(connection, shelf, fact), STATED * len(fact.parts)
    entries = [entry for entry, count in shared.items() if count >= enough]
    return _rows(connection, entries + _having(connection, shelf, fact.values))


def _shared_parts(connection: Connection, shelf: Shelf, fact: Fact) -> Counter[int]:
    """Count how many of the fact's parts each entry has."""
    return Counter(entry for part in fact.parts for entry in _having(connection, shelf, part))


def _having(connection: Connection, shelf: Shelf, any_of: frozenset[str]) -> list[int]:
    match = " OR ".join(quoted(root) + "*" * is_cut(root) for root in any_of)
    return matching(connection, match, shelf.span(), -1) if match else []


def _rows(connection: Connection, entries: Iterable[int]) -> Iterable[Row]:
    query = "SELECT * FROM memories WHERE id IN (SELECT value FROM json_each(?))"
    return connection.execute(query, (json.dumps(list(entries)),))


def erase(connection: Connection, profile: Profile, found: Traces) -> None:
    """Delete the traces, and keep their facts out from now on. The journal is only read."""
    for row, rest in found.cuts.values():
        query = "SELECT session_id, seq FROM memory_origins WHERE id = ?"
        origins = connection.execute(query, (row["id"],)).fetchall()
        deleted = connection.execute("DELETE FROM memories WHERE code = ?", (row["code"],))
        if deleted.rowcount and rest and (entry := _put_back(connection, profile.space, row, rest)):
            for origin in origins:
                note_origin(connection, entry, *origin)
    connection.executemany(
        "INSERT INTO memory_forgotten SELECT ?, ?, coalesce(max(id), 0), ? FROM journal",
        [(profile.space.key, text, time.time()) for text in found.facts],
    )
    profile.remove({row["gist"] for row in found.rows if row["listed"]})


def _put_back(connection: Connection, space: Space, row: Row, rest: str) -> int | None:
    """Store what is left of an entry. None if it repeats another memo."""
    shelf, key = Shelf.open(connection, space, talk=row["gist"] is None), None
    if not shelf.talk:
        key = "".join(row["gist"].rpartition("\n")[:2]) + gist(rest)  # An event's has its time.
        query = "SELECT 1 FROM memories WHERE shelf = ? AND gist = ?"
        if connection.execute(query, (shelf.id, key)).fetchone():
            return None
    return shelf.put(connection, row["kind"], rest, row["at"], gist=key, speaker=row["speaker"])

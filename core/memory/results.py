"""Chooses what a search shows, and writes it out for the model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from sqlite3 import Connection

from core.memory.facts import gist
from core.memory.shelves import Hit

MOST_CHARACTERS = 6000
_BY_WORDS = 4800  # The rest is kept for meaning, which so only ever adds to what words find.

Ranking = Iterable[tuple[int, bool]]  # Entries, best first, and whether each matches by itself.


@dataclass
class Results:
    """The hits of one search, best first, with no two that say the same."""

    connection: Connection
    zone: tzinfo
    with_neighbours: bool
    hits: dict[int, Hit] = field(default_factory=dict)
    _gists: set[str] = field(default_factory=set)
    _matches: int = 0
    _characters: int = 0

    def take(self, ranking: Ranking, count: int, characters: int = MOST_CHARACTERS) -> None:
        """Add entries until `count` of all match, and up to as many neighbours that rank above."""
        for entry, matches in ranking:
            if self._matches >= count:
                return
            has_room = self.with_neighbours and len(self.hits) - self._matches < count
            if entry in self.hits or not (matches or has_room):
                continue
            query = "SELECT * FROM memories WHERE id = ?"
            if not (row := self.connection.execute(query, (entry,)).fetchone()):
                continue  # It has been forgotten meanwhile.
            hit, key = Hit.of(row), row["gist"] or gist(row["text"])
            size = len(describe([hit], self.zone)) + 1
            if key not in self._gists and self._characters + size <= characters:
                self.hits[entry] = hit
                self._gists.add(key)
                self._matches += matches
                self._characters += size

    def take_both(self, by_words: Ranking, with_meaning: Ranking, count: int) -> None:
        """Take all that words alone would show, and up to half as many more by meaning."""
        self.take(by_words, count, _BY_WORDS)
        if ranking := list(with_meaning):
            self.take(ranking, count + count // 2)
            places = {entry: place for place, (entry, _) in enumerate(ranking)}
            order = sorted(self.hits, key=lambda entry: places.get(entry, len(places)))
            self.hits = {entry: self.hits[entry] for entry in order}


def describe(hits: Sequence[Hit], zone: tzinfo) -> str:
    """Write one line for each hit."""
    sources = {"input": "{} said", "reply": "you said"}
    return "\n".join(
        f"[{hit.id}] {datetime.fromtimestamp(hit.at, zone):%Y-%m-%d %H:%M}"
        f" {sources.get(hit.kind, hit.kind).format(hit.speaker or 'the user')}:"
        f" {' '.join(hit.text.split())}"
        for hit in hits
    )

"""Finds the passages that answer a question, at a cost that does not grow with a word's spread.

The index ranks by the rarer words only. Its best are then scored again here, by all the words, by
where they stand, and with the statistics of the libraries that the chat has. Everything blocks.
"""

import contextlib
import itertools
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from sqlite3 import Connection

from core.base.texts import Text
from core.libraries.index import PASSAGE_BITS, Index, StoredText
from core.memory.facts import is_character, keywords
from core.memory.ranking import quoted
from core.memory.relevance import MOST_TERMS, rarity

_POSTINGS = 6000  # How many the indexes rank, for all the words and libraries together.
_CANDIDATES = 150
_K1, _B = 1.2, 0.6
_TITLE_WEIGHT = 2.0  # Of a word in the file's name or the headings, beside one in the text.
_TITLE_BONUS = 0.25  # So that a title still counts where the text repeats the word.
_PAIR_WEIGHT = 0.4  # For two words that follow each other as in the question.
_REPEAT_WEIGHT = 0.85  # For each passage of the same file that is shown already.


@dataclass(frozen=True)
class Passage:
    library: str
    path: str
    link: str
    place: str
    text: str  # Empty if only the file's name matches, and its content could not be read.
    fault: Text | None
    is_current: bool = True  # Otherwise its wiki could not be asked whether it has changed.


@dataclass(frozen=True)
class _Candidate:
    score: float
    library: str
    row: int
    body: str

    @property
    def file(self) -> tuple[str, int]:
        return self.library, self.row >> PASSAGE_BITS


def search(indexes: Mapping[str, Index], query: str, count: int) -> list[Passage]:
    """Give the best passages of some libraries, best first. Raises `sqlite3.Error`."""
    in_order = keywords(query)
    words = sorted(in_order, key=is_character)[:MOST_TERMS]
    with contextlib.ExitStack() as stack:
        opened = {name: stack.enter_context(each.transaction()) for name, each in indexes.items()}
        sizes = {
            name: each.execute("SELECT passages, length FROM library").fetchone()
            for name, each in opened.items()
        }
        if not (total := sum(size["passages"] for size in sizes.values())):
            return []
        parts = {name: max(size["passages"] / total, 0.1) for name, size in sizes.items()}
        spreads = {
            name: _spreads(
                opened[name], words, int(_POSTINGS * parts[name]), sizes[name]["passages"]
            )
            for name in opened
        }
        spread = sum(spreads.values(), Counter[str]())
        weights = {word: rarity(word, spread[word], total) for word in in_order if spread[word]}
        scorer = _Scorer(weights, sum(size["length"] for size in sizes.values()) / total)
        scored = [
            _Candidate(scorer.score(title, body), name, row, body)
            for name, connection in opened.items()
            for row, title, body in connection.execute(
                "SELECT rowid, title, body FROM passages"
                " WHERE rowid IN (SELECT value FROM json_each(?))",
                (json.dumps(_candidates(connection, spreads[name], parts[name])),),
            )
        ]
        best = itertools.islice(_varied(scored), count)
        return [_passage(opened[each.library], each) for each in best]


def _spreads(connection: Connection, words: list[str], postings: int, size: int) -> Counter[str]:
    """Count the passages that have each word. For a common one, judge by the first of them."""
    query = (
        "SELECT count(*), max(rowid)"
        " FROM (SELECT rowid FROM passages WHERE passages MATCH ? LIMIT ?)"
    )
    first, last = connection.execute(
        "SELECT (SELECT min(id) FROM documents), (SELECT max(id) FROM documents)"
    ).fetchone()
    found = Counter[str]()
    for word in words:
        most = max(postings // (10 if is_character(word) else 2), 1)
        count, reached = connection.execute(query, (quoted(word), most)).fetchone()
        if count == most:  # A word that fills the first document need not be in all the others.
            guess = count * (last - first + 1) / ((reached >> PASSAGE_BITS) - first + 1)
            count = max(count, min(guess, size / 2))
        if count:
            found[word] = round(count)
    return found


def _candidates(connection: Connection, spreads: Counter[str], part: float) -> list[int]:
    """List the rows worth scoring. `part` is this library's share of the work."""
    postings, most = int(_POSTINGS * part), int(_CANDIDATES * part)
    words = sorted(spreads, key=lambda word: (is_character(word), spreads[word]))
    totals = itertools.accumulate(spreads[word] for word in words)
    rare = [word for word, total in zip(words, totals, strict=True) if total <= postings]

    def matching(match: str, limit: int) -> list[int]:
        query = "SELECT rowid FROM passages WHERE passages MATCH ? LIMIT ?"
        return [row for (row,) in connection.execute(query, (match, limit))]

    ranked = (  # The inner limit holds where a word was guessed to be rarer than it is.
        f"SELECT rowid FROM (SELECT rowid, bm25(passages, {_TITLE_WEIGHT}, 1) AS score"
        " FROM passages WHERE passages MATCH ? LIMIT ?) ORDER BY score LIMIT ?"
    )
    values = " OR ".join(map(quoted, rare)), 2 * postings, most
    found = [row for (row,) in connection.execute(ranked, values)] if rare else []
    if len(rare) < len(words):
        # A passage can stand out only by having several common words, or one in its title.
        for count in sorted({min(len(words), each) for each in (6, 3, 2)}, reverse=True):
            found += matching(" AND ".join(map(quoted, words[:count])), most // 3)
        for word in words[len(rare) : len(rare) + 2]:
            found += matching(f"title: {quoted(word)}", most // 6)
        found = found or matching(quoted(words[0]), most)
    return found


class _Scorer:
    """BM25 over the title and the text, with more for words that stand together."""

    def __init__(self, weights: dict[str, float], usual_length: float) -> None:
        self._usual_length = usual_length or 1
        self._words = [(f" {word} ", weight) for word, weight in weights.items()]
        self._pairs = [
            (
                f" {one} ",
                f" {other} ",
                f" {one} {other} ",
                _PAIR_WEIGHT * min(weights[one], weights[other]),
            )
            for one, other in itertools.pairwise(weights)
        ]

    def score(self, title: str, body: str) -> float:
        damping, score = 1 - _B + _B * len(body) / self._usual_length, 0.0
        present = set()
        for word, weight in self._words:
            in_title = word in title
            times = body.count(word) / damping + _TITLE_WEIGHT * in_title
            if times:
                present.add(word)
                score += weight * (times / (times + _K1) + _TITLE_BONUS * in_title)
        return score + sum(
            weight
            for one, other, pair, weight in self._pairs
            if one in present and other in present and (pair in body or pair in title)
        )


def _varied(candidates: list[_Candidate]) -> Iterator[_Candidate]:
    """Give the best first, each text once, and other files before a file's weaker passages."""
    shown = Counter[tuple[str, int]]()
    while candidates:
        best = max(candidates, key=lambda each: each.score * _REPEAT_WEIGHT ** shown[each.file])
        shown[best.file] += 1
        candidates = [
            each
            for each in candidates
            if each is not best and (each.body != best.body or not each.body)
        ]
        yield best


def _passage(connection: Connection, found: _Candidate) -> Passage:
    path, link, place, text, fault = connection.execute(
        "SELECT path, link, place, text, fault FROM documents, passages"
        " WHERE id = ? AND passages.rowid = ?",
        (found.file[1], found.row),
    ).fetchone()
    return Passage(found.library, path, link, place, text, StoredText(fault) if fault else None)

"""Scores the lines of a conversation for a question.

An answer seldom repeats the question that it answers. So a line counts each word of the query as
much as it has the word itself, or a little less if a line near it has. It counts more if the query
names its speaker or its month.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo

from core.memory.dates import Month, month_in
from core.memory.facts import is_character, keywords
from core.memory.terms import terms

REACH = 8  # How many lines on each side can matter: four of people's and four of the bot's.

MOST_TERMS = 24
_SEEDS = 40  # The best lines by themselves, whose neighbours are looked at.
_K1, _B = 1.2, 0.4
_CHARACTER_WEIGHT = 0.4  # One Chinese character says less than a pair.
# What a line's words are worth to the lines after it, which may answer it, and to those before.
_NEIGHBOUR_WEIGHTS = {1: (0.8, 0.5, 0.3, 0.3), -1: (0.6, 0.5, 0.3, 0.3)}
_CLOSE = 2  # A line that does not match is worth showing only this near to one that does.
_PAUSE_SECONDS = 3600  # After this, the talk is about something else.
_SPEAKER_WEIGHT, _MONTH_WEIGHT = 2, 3
_MEANING = ""  # Stands among the words for how near a line is in meaning.


def rarity(word: str, having: float, total: float) -> float:
    """Give a word's BM25 weight, where so many of all entries have it."""
    weight = math.log(1 + (max(total - having, 0) + 0.5) / (having + 0.5))
    return weight * (_CHARACTER_WEIGHT if is_character(word) else 1)


@dataclass(frozen=True)
class Query:
    words: tuple[str, ...]
    month: Month | None

    @classmethod
    def of(cls, text: str, zone: tzinfo) -> "Query":
        words = sorted(keywords(text), key=is_character)[:MOST_TERMS]
        return cls(tuple(words), month_in(text, zone))

    def weights(self, having: Mapping[str, float], total: float) -> dict[str, float]:
        """Weigh each word by its rarity, given how many of `total` entries have it."""
        return {word: rarity(word, having[word], total) for word in self.words if having.get(word)}

    def names(self, speaker: str) -> bool:
        """Tell whether it has a speaker's name, or a word of that."""
        own = terms(speaker)
        return any(word in self.words for word in own if len(word) > 1 or len(own) == 1)


@dataclass(frozen=True)
class Line:
    id: int
    at: float
    speaker: str
    terms: str  # With a space before and after each.
    is_bots: bool = False
    weight: float = 1


@dataclass(frozen=True)
class Scored:
    line: Line
    score: float
    matches: bool  # By itself. Otherwise it only stands beside a line that does.


class Relevance:
    """Scores one query. `beside(line, 1 or -1)` lists up to `REACH` lines after or before one."""

    def __init__(
        self,
        query: Query,
        weights: Mapping[str, float],
        usual_length: float,
        beside: Callable[[Line, int], Sequence[Line]],
    ) -> None:
        self._query, self._usual_length, self._beside = query, usual_length, beside
        self._weights = [(f" {word} ", weight) for word, weight in weights.items()]
        self._own: dict[int, dict[str, float]] = {}
        self._near: dict[int, list[tuple[Line, float, bool]]] = {}
        self._is_named: dict[str, bool] = {}

    def rank(self, lines: Iterable[Line], meaning: Mapping[int, float]) -> list[Scored]:
        """Rank the best of these lines and their neighbours, best first."""

        def own(line: Line) -> dict[str, float]:
            nearness = meaning.get(line.id)
            return self._by_words(line) | ({_MEANING: nearness} if nearness else {})

        def score(line: Line, parts: Mapping[str, float]) -> float:
            return sum(parts.values()) * self._emphasis(line)

        best = sorted(filter(own, lines), key=lambda line: (-score(line, own(line)), -line.id))
        parts = {line: own(line) for line in best}
        shown = set(best)
        for seed in best[:_SEEDS]:
            lent = own(seed)
            for line, weight, is_close in self._neighbours(seed):
                has = parts[line] = parts.get(line) or own(line)
                if is_close or own(line):
                    shown.add(line)
                for word, value in lent.items():
                    has[word] = max(has.get(word, 0), value * weight)
        scored = (Scored(line, score(line, parts[line]), bool(own(line))) for line in shown)
        return sorted(scored, key=lambda each: (-each.score, -each.line.id))

    def _by_words(self, line: Line) -> dict[str, float]:
        """Give each word's part of a line's BM25 score."""
        if line.id not in self._own:
            damping = _K1 * (1 - _B + _B * len(line.terms) / self._usual_length)
            self._own[line.id] = {
                word: weight * times / (times + damping)
                for word, weight in self._weights
                if (times := line.terms.count(word))
            }
        return self._own[line.id]

    def _emphasis(self, line: Line) -> float:
        if line.speaker not in self._is_named:
            self._is_named[line.speaker] = self._query.names(line.speaker)
        weight, month = line.weight, self._query.month
        weight *= _SPEAKER_WEIGHT if self._is_named[line.speaker] else 1
        return weight * (_MONTH_WEIGHT if month and month.holds(line.at) else 1)

    def _neighbours(self, line: Line) -> list[tuple[Line, float, bool]]:
        if line.id not in self._near:
            self._near[line.id] = [*self._walk(line, 1), *self._walk(line, -1)]
        return self._near[line.id]

    def _walk(self, line: Line, direction: int) -> Iterator[tuple[Line, float, bool]]:
        """Yield the lines on one side, with their weights. The bot's are counted apart from
        people's, so that its replies do not push two people's lines away from each other."""
        weights, passed = _NEIGHBOUR_WEIGHTS[direction], Counter[bool]()
        for each in self._beside(line, direction):
            if abs(each.at - line.at) > _PAUSE_SECONDS:
                return
            if (distance := passed[each.is_bots]) < len(weights):
                yield each, weights[distance], distance < _CLOSE
            passed[each.is_bots] += 1
            line = each

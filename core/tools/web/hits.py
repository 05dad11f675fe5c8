"""A search engine's hits, and whether they are about the query."""

import difflib
import itertools
import re
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from core.memory.terms import DENSE, terms

# An engine's own hits need not all repeat the query, so the page is judged as a whole.
_MATCHING_SHARE = 0.3
_LONG_QUERY = 8
_LONGEST_HIT = 2000
_SHORTEST_MISSPELT, _ALIKE = 4, 0.8
# In characters. Most is asked of a phrase's start, since that is what a decoy repeats.
_LONGEST_SPACED_WORD, _LONGEST_FIRST_WORD, _LONGEST_LATER_WORD = 8, 5, 3
_OPERATOR = re.compile(r"(?<!\S)(?:-\S+|(?:site|filetype|ext|before|after):\S+|in(?:title|url):)")
_FILLER = re.compile(
    r"\b(?:an?|and|are|at|by|can|do|does|for|from|how|i|in|is|it|my|of|on|or|the|to|vs|was|what"
    r"|when|where|which|who|why|with)\b|为什么|怎么样|是什么|有哪些|什么|怎么|怎样|如何|哪些|多少|[的吗呢]"
)
# Left to `re` to compile on first use: their ranges are large, and would slow every start.
_CHARACTER = f"[{DENSE}]"
_PHRASE = f"[{DENSE}]{{2,}}"
_WORD = rf"[^\W_{DENSE}]+(?:['’]s\b)?"


@dataclass(frozen=True)
class Hit:
    title: str
    url: str
    snippet: str


def related(query: str, hits: list[Hit]) -> list[Hit]:
    """Keep the hits that share a word with the query, or none if the page is a decoy.

    An engine that suspects a robot may answer with a well-formed page for the query's first word
    alone, or for another query.
    """
    plain = _FILLER.sub(" ", _OPERATOR.sub(" ", _folded(query)))
    phrases = list(dict.fromkeys(re.findall(_PHRASE, plain)))
    words = list(dict.fromkeys(re.findall(_WORD, plain)))
    if not (phrases or words):
        words = list(dict.fromkeys(re.findall(_CHARACTER, plain)))
    if not (size := len(words) + sum(max(len(phrase) // 3, 1) for phrase in phrases)):
        return hits
    needed = 1 if " OR " in query else 2 if size <= _LONG_QUERY else 3
    texts = [f"{hit.title} {hit.snippet} {unquote(hit.url)}"[:_LONGEST_HIT] for hit in hits]
    bags = [set(terms(text)) for text in texts]
    on_page = set[str]().union(*bags)
    spellings = [_spellings(word, on_page) for word in words]
    kept, matching = [], 0
    for hit, text, bag in zip(hits, texts, bags, strict=True):
        found = sum(not bag.isdisjoint(each) for each in spellings)
        shares = [_share(phrase, _folded(text), is_spaced=len(phrases) > 1) for phrase in phrases]
        if count := found + sum(share.words for share in shares):
            kept.append(hit)
            has_all = found == len(words) and all(share.is_whole for share in shares)
            matching += has_all or count >= needed
    return kept if matching >= _MATCHING_SHARE * len(hits) else []


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _spellings(word: str, on_page: set[str]) -> set[str]:
    """Give the terms that stand for a word. Engines correct a misspelt one without being asked."""
    whole, *parts = terms(word)
    own = {whole, *(part for part in parts if len(part) > 1 and part.isalpha())}
    if len(whole) < _SHORTEST_MISSPELT or not whole.isalpha():
        return own
    near = [term for term in on_page if abs(len(term) - len(whole)) <= 1]
    swapped = {term for term in near if term[0] == whole[0] and sorted(term) == sorted(whole)}
    if len(whole) == _SHORTEST_MISSPELT:  # One other letter makes it another word.
        return own | swapped
    return own | swapped | set(difflib.get_close_matches(whole, near, cutoff=_ALIKE))


class _Share(NamedTuple):
    words: int
    is_whole: bool  # But for one character at most.


def _share(phrase: str, text: str, *, is_spaced: bool) -> _Share:
    """Count the words of a phrase without spaces that a text has, with no dictionary.

    An unbroken stretch of the phrase is one word, or two if it is long. Two characters count when
    they stand a little apart too, since 股价 is short for 股票价格.
    """
    pairs = "".join("x" if _has_pair(text, *pair) else " " for pair in itertools.pairwise(phrase))
    words, covered = 0, 0
    for stretch in re.finditer("x+", pairs):
        length = len(stretch[0]) + 1
        if is_spaced and length == len(phrase):
            longest = _LONGEST_SPACED_WORD
        else:
            longest = _LONGEST_LATER_WORD if stretch.start() else _LONGEST_FIRST_WORD
        words, covered = words + 1 + (length > longest), covered + length
    return _Share(words, covered >= len(phrase) - 1)


def _has_pair(text: str, first: str, second: str) -> bool:
    return first in text and re.search(rf"{first}\w{{0,2}}{second}", text) is not None

"""What a text is about: its keywords, whether it repeats another, and whether it states a fact."""

import re
import unicodedata
from dataclasses import dataclass

from core.memory.terms import DENSE, terms

_FILLER_WORDS = """a an the is are was were be been am do does did has have had i me my we our you
your he she his her it its they their this that of to in on at for with from by as and or about
what which who when where how can could would should please"""
_FILLERS = frozenset(
    (*terms(_FILLER_WORDS), *"的了是我你他她它们吗呢吧啊在和与对把什么这那很也都就")
)
# Questions have these words and documents seldom do, which would make them seem to say much.
_ASKING = re.compile(
    r"\b(?:how (?:many|much|long|often)|why|tell me|anyone|is there|are there)\b"
    r"|请问|为什么|怎么样|怎么办|怎么|怎样|如何|多少|多久|哪些|哪里|哪个|是否|能否|有没有|可不可以",
    re.IGNORECASE,
)
_SUBJECT = re.compile(r"^\W*(?:(?:the )?user(?:['’]s)?\s|用户的?)", re.IGNORECASE)
_PERSON = re.compile(r"\b(?:i|you|user)\b(?:['’]\w+)?|[我你您]|用户", re.IGNORECASE)
_LETTER = rf"[^\W\d{DENSE}]"
_DASH = re.compile("[\u2010-\u2015\u2212]")
# A hyphen inside a word, or a dash between two. Any other is a sign, as in "A-" and "-5".
_JOINER = rf"(?<={_LETTER})-+(?={_LETTER})|(?<!\S)-+\s(?=\D)"
_TOKEN = (
    rf"[{DENSE}]|(?:(?<![^\s{DENSE}])\.)?\d+(?:[.,:/]\d+)*['\"]?|{_LETTER}+"
    r"|[^\w\s.,:;!?'\"`()\[\]“”‘’。、「」『』《》【】]"
)
_NEGATION = re.compile(r"\b(?:not|no|never|cannot)\b|n['’]t\b|[不没别未无]", re.IGNORECASE)
_DENSE_RUN = f"([{DENSE}]+)"
_ORDINARY = re.compile(r"(?:19|20)\d\d|\d\d?0{2,}")  # A year, or a round amount.
_ARTICLES = ("a", "an", "An", "the", "The", "的")  # Not "A", as in "vitamin A".
_ROOT = 6
STATED = 0.75  # The share of a fact's parts that a text must have to state it.


def keywords(query: str) -> list[str]:
    """Pick the terms worth looking up. Fillers count only in a query that has nothing else."""
    found: list[str] = []
    for part in re.split(_DENSE_RUN, _ASKING.sub(" ", unicodedata.normalize("NFKC", query))):
        words = [word for word in terms(part) if not _is_filler(word)]
        # Two characters by themselves are one word: 周报 does not ask for 周五 or 报告.
        found += [part] if len(part) == 2 and len(words) == 3 and is_character(part[0]) else words
    return list(dict.fromkeys(found or terms(query)))


def is_character(term: str) -> bool:
    return len(term) == 1 and re.match(_DENSE_RUN, term) is not None


def _is_filler(term: str) -> bool:
    return term in _FILLERS or (is_character(term[0]) and _FILLERS.issuperset(term))


def gist(text: str) -> str:
    """Give a key that is equal for two wordings of one fact. They may differ in case, pauses,
    quotes, articles, a plural or a leading "the user". A wrong merge loses a fact, so order, tense,
    numbers and signs count."""
    plain = _SUBJECT.sub("", unicodedata.normalize("NFKC", text))
    words = (
        word.casefold().removesuffix("s") if len(word) > 3 else word.casefold()
        for word in re.findall(_TOKEN, re.sub(_JOINER, " ", _DASH.sub("-", plain)))
        if word not in _ARTICLES
    )
    return " ".join(words) or plain


def follows(text: str, fact: str) -> bool:
    """Tell whether the text has the fact's words and signs, in their order."""
    ahead = iter(gist(text).split())
    return all(word in ahead for word in gist(fact).split() if word not in _FILLERS)


def agree(one: str, other: str) -> bool:
    return bool(_NEGATION.search(one)) == bool(_NEGATION.search(other))


def roots(words: list[str]) -> frozenset[str]:
    """Cut long words short, so that "allergic" meets "allergy"."""
    return frozenset(word[:_ROOT] if word.isalpha() else word for word in words)


def is_cut(root: str) -> bool:
    return len(root) == _ROOT and root.isalpha()


@dataclass(frozen=True)
class Fact:
    """Something to forget. Each part is a word, or a Chinese character with either neighbour."""

    parts: tuple[frozenset[str], ...]
    values: frozenset[str]  # Codes and long numbers, which give the fact away by themselves.

    @classmethod
    def of(cls, text: str) -> "Fact":
        parts: list[frozenset[str]] = []
        for run in re.split(_DENSE_RUN, _SUBJECT.sub("", unicodedata.normalize("NFKC", text))):
            if not re.match(_DENSE_RUN, run):
                parts += (roots([word]) for word in terms(run) if word not in _FILLERS)
                continue
            for word in "".join(" " if char in _FILLERS else char for char in run).split():
                pairs = [word[place : place + 2] for place in range(len(word) - 1)] or [word]
                parts += (frozenset(pairs[max(at - 1, 0) : at + 1]) for at in range(len(word)))
        values = (word for part in parts for word in part if re.search(r"\d{4}", word))
        return cls(
            tuple(dict.fromkeys(parts)),
            frozenset(word for word in values if not _ORDINARY.fullmatch(word)),
        )

    @property
    def words(self) -> float:
        """Estimate how many words it has: a Chinese word is most often two characters."""
        return sum(0.5 if is_character(min(part)[0]) else 1 for part in self.parts)

    def share_in(self, said: frozenset[str]) -> float:
        """Give the share of its parts that a text has. `said` is the `roots` of its terms."""
        return sum(not part.isdisjoint(said) for part in self.parts) / max(len(self.parts), 1)

    def may_be_in(self, said: frozenset[str], share: float = STATED) -> bool:
        return not self.values.isdisjoint(said) or self.share_in(said) >= share

    def is_stated_by(self, text: str, share: float = STATED) -> bool:
        """Tell whether a text states it. One word is a fact only alone or when said of a person: "I
        am vegetarian" states it, and "book a vegetarian caterer" does not."""
        if not self.may_be_in(roots(terms(text)), share):
            return False
        if self.words >= 2 or self.values or not share:
            return True
        own = frozenset().union(*self.parts)
        if all(part & own for part in Fact.of(text).parts):
            return True
        about = (Fact.of(rest).parts for rest in _PERSON.split(text)[1:])
        return any(own & (parts[0] | parts[-1]) for parts in about if parts)

"""What a text is about: its keywords, whether it repeats another, and whether it states a fact."""

import re
import unicodedata
from dataclasses import dataclass

from core.memory.words import DENSE, terms

_FILLER_WORDS = """a an the is are was were be been am do does did has have had i me my we our you
your he she his her it its they their this that of to in on at for with from by as and or about
what which who when where how can could would should please"""
_FILLERS = frozenset(
    (*terms(_FILLER_WORDS), *"的了是我你他她它们吗呢吧啊在和与对把什么这那很也都就")
)
_SUBJECT = re.compile(r"^\W*(?:(?:the )?user(?:['’]s)?\s|用户的?)", re.IGNORECASE)
_TOKEN = re.compile(
    rf"[{DENSE}]|(?<!\w)-(?=\d)|\d+(?:[.,:/]\d+)*|[^\W\d{DENSE}]+[+#]*|[^\w\s!-#'-/:;?\[\]`]"
)
_NEGATION = re.compile(r"\b(?:not|no|never|cannot)\b|n['’]t\b|[不没别未无]", re.IGNORECASE)
_DENSE_RUN = re.compile(f"([{DENSE}]+)")
_YEAR = re.compile(r"(?:19|20)\d\d")
_ARTICLES = ("a", "an", "An", "the", "The", "的")  # Not "A", as in "vitamin A".
_ROOT = 6
STATED = 0.75  # The share of a fact's parts that a text must have to state it.


def keywords(query: str) -> list[str]:
    """The terms worth looking up. Fillers count only in a query that has nothing else."""
    found: list[str] = []
    for part in _DENSE_RUN.split(unicodedata.normalize("NFKC", query)):
        words = [word for word in terms(part) if not _is_filler(word)]
        # Two characters by themselves are one word: 周报 does not ask for 周五 or 报告.
        found += [part] if len(part) == 2 and len(words) == 3 and is_character(part[0]) else words
    return list(dict.fromkeys(found or terms(query)))


def is_character(term: str) -> bool:
    return len(term) == 1 and _DENSE_RUN.match(term) is not None


def _is_filler(term: str) -> bool:
    return term in _FILLERS or (is_character(term[0]) and _FILLERS.issuperset(term))


def gist(text: str) -> str:
    """Equal for two wordings that differ only in case, punctuation, articles, a plural or a
    leading "the user". A wrong merge loses a fact, so order, tense and numbers all count."""
    plain = _SUBJECT.sub("", unicodedata.normalize("NFKC", text))
    words = (
        word.casefold().removesuffix("s") if len(word) > 3 else word.casefold()
        for word in _TOKEN.findall(plain)
        if word not in _ARTICLES and (word in "-%" or unicodedata.category(word[0])[0] != "P")
    )
    return " ".join(words) or plain


def agree(one: str, other: str) -> bool:
    return bool(_NEGATION.search(one)) == bool(_NEGATION.search(other))


def roots(words: list[str]) -> frozenset[str]:
    """Long words cut short, so that "allergic" meets "allergy"."""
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
        for run in _DENSE_RUN.split(_SUBJECT.sub("", unicodedata.normalize("NFKC", text))):
            if not _DENSE_RUN.match(run):
                parts += (roots([word]) for word in terms(run) if word not in _FILLERS)
                continue
            for word in "".join(" " if char in _FILLERS else char for char in run).split():
                pairs = [word[place : place + 2] for place in range(len(word) - 1)] or [word]
                parts += (frozenset(pairs[max(at - 1, 0) : at + 1]) for at in range(len(word)))
        values = (word for part in parts for word in part if re.search(r"\d{4}", word))
        return cls(
            tuple(dict.fromkeys(parts)),
            frozenset(word for word in values if not _YEAR.fullmatch(word)),
        )

    @property
    def words(self) -> float:
        """About how many it has: a Chinese word is most often two characters."""
        return sum(0.5 if is_character(min(part)[0]) else 1 for part in self.parts)

    def share_in(self, said: frozenset[str]) -> float:
        return sum(not part.isdisjoint(said) for part in self.parts) / max(len(self.parts), 1)

    def is_stated_by(self, said: frozenset[str]) -> bool:
        """`said` is the `roots` of a text's terms."""
        return not self.values.isdisjoint(said) or self.share_in(said) >= STATED

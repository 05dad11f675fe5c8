"""Cutting a fact out of a text, and leaving the rest."""

import re
from collections.abc import Callable
from itertools import groupby, pairwise

_GAP = "[…]"
_SENTENCE_END = re.compile(r"(?<=[\n。！？])|(?<=[.!?] )")
_CLAUSE_END = re.compile(r"(?<=[，；])|(?<=[,;] )")


def sentences(text: str) -> list[str]:
    return list(filter(None, _SENTENCE_END.split(text)))


def without(text: str, states: Callable[[str], bool]) -> str:
    """Cut out the least that states a fact: a clause, else a sentence, else two in a row. Two are
    needed for "Any allergy? Peanuts." Empty if no word is left."""
    whole = sentences(text)
    kept = [_clauses(sentence, states) for sentence in whole]
    untouched = [None not in clauses for clauses in kept]
    for at, pair in enumerate(pairwise(whole)):
        if untouched[at] and untouched[at + 1] and states("".join(pair)):
            kept[at] = kept[at + 1] = [None]
    pieces = [clause for clauses in kept for clause in clauses]
    if None not in pieces:
        return text
    runs = ("".join(filter(None, run)).strip() or _GAP for _, run in groupby(pieces, bool))
    rest = " ".join(runs)
    return rest if re.search(r"\w", rest) else ""


def _clauses(sentence: str, states: Callable[[str], bool]) -> list[str | None]:
    """Split a sentence into clauses, with None for each that goes."""
    clauses = filter(None, _CLAUSE_END.split(sentence))
    kept = [None if states(clause) else clause for clause in clauses]
    return [None] if states("".join(filter(None, kept))) else kept

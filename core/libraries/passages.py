"""Cuts a part of a document into passages that are short enough to rank and to quote."""

import re
from collections.abc import Iterator

LONGEST_BYTES = 1200  # In UTF-8: about 200 English words, or 400 Chinese characters.
_LONGEST_HEADER = LONGEST_BYTES // 3
# After a line, a sentence, a clause or a word: the first kind that makes a piece fit.
_BREAKS = (
    re.compile(r"(?<=\n)"),
    re.compile(r"(?<=[.!?;] )|(?<=[。！？；])"),
    re.compile(r"(?<=[ ，、,])"),
)
_TABLE_RULE = re.compile(r"\|?(?: *:?-+:? *\|)+ *:?-*:? *\n?")


def passages(text: str) -> Iterator[str]:
    """Give a text in pieces of even size. One that goes on with a table repeats its header."""
    size = len(text.encode())
    aim = size / -(-size // LONGEST_BYTES) if size else 0
    pieces: list[str] = []
    length, header, previous = 0, "", ""
    for piece in _pieces(text):
        added = len(piece.encode())
        if previous.endswith("\n") and not piece.startswith("|"):
            header = ""
        starts_section = piece.startswith("#") and length > aim / 2
        if pieces and (length + added > LONGEST_BYTES or length >= aim or starts_section):
            yield from filter(None, ["".join(pieces).strip()])
            pieces, length = [header], len(header.encode())
        if len(piece) < _LONGEST_HEADER and _TABLE_RULE.fullmatch(piece):
            header = previous + piece if len(previous.encode()) + added <= _LONGEST_HEADER else ""
        pieces.append(previous := piece)
        length += added
    yield from filter(None, ["".join(pieces).strip()])


def _pieces(text: str, level: int = 0) -> Iterator[str]:
    most = LONGEST_BYTES - _LONGEST_HEADER
    if level and len(text.encode()) <= most:
        yield text
    elif level < len(_BREAKS):
        for piece in _BREAKS[level].split(text):
            yield from _pieces(piece, level + 1)
    else:
        yield from (text[start : start + most // 4] for start in range(0, len(text), most // 4))

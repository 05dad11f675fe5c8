"""Cuts a part of a document into passages that are short enough to rank and to quote."""

import itertools
import re
from collections.abc import Iterator

LONGEST_BYTES = 1200  # In UTF-8: about 200 English words, or 400 Chinese characters.
_LONGEST_PIECE = LONGEST_BYTES * 2 // 3  # A table's header may be as long, beside such a piece.
_FIRST_ROWS = 8  # Of a table. Its columns are named in one of these.
# After a line, a sentence, a clause or a word: the first kind that makes a piece fit.
_BREAKS = (
    re.compile(r"(?<=\n)"),
    re.compile(r"(?<=[.!?;] )|(?<=[。！？；])"),
    re.compile(r"(?<=[ ，、,])"),
)
_TABLE_RULE = re.compile(r"\|?(?: *:?-+:? *\|)+ *:?-*:? *\n?")


def passages(text: str, *, is_csv: bool = False) -> Iterator[str]:
    """Give a text in pieces of even size. One that goes on with a table repeats its header."""
    size = len(text.encode())
    aim = size / -(-size // LONGEST_BYTES) if size else 0
    pieces, taken = list(_pieces(text)), list[str]()
    length, previous = 0, ""
    header = _header(pieces[:_FIRST_ROWS], r"[,;\t]") if is_csv else ""
    for at, piece in enumerate(pieces):
        added = len(piece.encode())
        if previous.endswith("\n") and not (is_csv or piece.startswith("|")):
            header = ""
        starts_section = piece.startswith("#") and length > aim / 2
        if taken and (length + added > LONGEST_BYTES or length >= aim or starts_section):
            yield from filter(None, ["".join(taken).strip()])
            taken, length = [header], min(len(header.encode()), LONGEST_BYTES - _LONGEST_PIECE)
        if at and _TABLE_RULE.fullmatch(piece):
            ahead = pieces[at + 1 : at + _FIRST_ROWS]
            rows = itertools.takewhile(lambda row: row.startswith("|"), ahead)
            header = _header([previous, *rows], r"\|", piece)
        taken.append(previous := piece)
        length += added
    yield from filter(None, ["".join(taken).strip()])


def _header(rows: list[str], separator: str, rule: str = "") -> str:
    """Give a table's rows down to the first that is mostly filled: above that stand only titles."""
    filled = [sum(bool(cell.strip()) for cell in re.split(separator, row)) for row in rows]
    last = next((at for at, count in enumerate(filled) if 2 * count > max(filled)), 0)
    for header in ([*rows[:1], rule, *rows[1 : last + 1]], rows[last : last + 1]):
        if len((text := "".join(header)).encode()) <= _LONGEST_PIECE and text.endswith("\n"):
            return text
    return ""


def _pieces(text: str, level: int = 0) -> Iterator[str]:
    most = _LONGEST_PIECE
    if level and len(text.encode()) <= most:
        yield text
    elif level < len(_BREAKS):
        for piece in _BREAKS[level].split(text):
            yield from _pieces(piece, level + 1)
    else:
        yield from (text[start : start + most // 4] for start in range(0, len(text), most // 4))

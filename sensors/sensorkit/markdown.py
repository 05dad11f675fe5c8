"""Fitting Markdown to a messenger. A sensor that uses this declares markdown-it-py."""

import bisect
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

CONTAINERS = {"bullet_list", "ordered_list", "list_item", "blockquote"}
CODE = {"fence", "code_block", "code_inline"}
LINE = re.compile(r"[^\n]*\n|[^\n]+")
LAST_BREAK = re.compile(r".*[\s。！？；，]", re.DOTALL)


@dataclass(frozen=True)
class Room:
    """What one message holds. `measure` counts as the platform does, and must add up over parts."""

    size: int
    measure: Callable[[str], int] = len
    tables: int = 1_000_000


def split(text: str, room: Room) -> list[str]:
    """Cut between blocks. A block too big by itself is cut so that each part still renders."""
    text = re.sub(r"\r\n?", "\n", text)
    tree = SyntaxTreeNode(_parser().disable("inline").parse(text))
    lines = LINE.findall(text)
    pieces: list[list[str]] = [[]]
    size = tables = 0
    for block, more_tables in _blocks(tree.children, lines, 0, len(lines), room):
        more = room.measure(block)
        if size + more > room.size or tables + more_tables > room.tables:
            pieces.append([])
            size = tables = 0
        pieces[-1].append(block)
        size += more
        tables += more_tables
    return [piece.strip("\n") for piece in map("".join, pieces) if piece.strip()]


def replace_outside_code(pattern: re.Pattern[str], new: Callable[[str], str], text: str) -> str:
    """Replace each match by `new(match)`, unless it is in a code block or a code span."""
    if not pattern.search(text):
        return text
    # The parser gives no positions within a line, so number the matches and see where they land.
    numbers = itertools.count()
    marked = pattern.sub(
        lambda m: f"\ufdd0{next(numbers)}\ufdd1{m[0]}", text.replace("\ufdd0", "?")
    )
    tokens = (t for block in _parser().parse(marked) for t in block.children or [block])
    code = "".join(token.content for token in tokens if token.type in CODE)
    kept = {int(number) for number in re.findall("\ufdd0([0-9]+)\ufdd1", code)}
    numbers = itertools.count()
    return pattern.sub(lambda m: m[0] if next(numbers) in kept else new(m[0]), text)


def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False}).enable("table")


def _blocks(
    nodes: Sequence[SyntaxTreeNode], lines: list[str], start: int, end: int, room: Room
) -> Iterator[tuple[str, int]]:
    """All of `lines[start:end]` in parts that each fit, with the number of tables in each."""
    for node in nodes:
        assert node.map is not None
        first, last = node.map
        yield from ((gap, 0) for gap in _cut("".join(lines[start:first]), room))
        yield from _block(node, lines, first, last, room)
        start = last
    yield from ((gap, 0) for gap in _cut("".join(lines[start:end]), room))


def _block(
    node: SyntaxTreeNode, lines: list[str], first: int, last: int, room: Room
) -> Iterator[tuple[str, int]]:
    source = "".join(lines[first:last])
    tables = sum(inner.type == "table" for inner in node.walk())
    if room.measure(source) <= room.size and tables <= room.tables:
        yield source, tables
        return
    if node.type in CONTAINERS:
        yield from _blocks(node.children, lines, first, last, room)
        return
    head, body, tail = "", source, ""
    if node.type == "fence":
        head, body, tail = f"{node.markup}{node.info}\n", node.content, f"{node.markup}\n"
    elif node.type == "table":
        head, body = "".join(lines[first : first + 2]), "".join(lines[first + 2 : last])
    frame = room.measure(f"{head}\n{tail}")
    if not head or frame > room.size // 2:
        yield from ((part, tables) for part in _cut(source, room))
        return
    for part in _cut(body, Room(room.size - frame, room.measure)):
        yield head + part.removesuffix("\n") + "\n" + tail, tables


def _cut(text: str, room: Room) -> Iterator[str]:
    """Parts as long as will fit, which end with a line, else a word or a clause, if they can."""
    start = 0
    while start < len(text):
        part = _longest_start(text[start : start + room.size], room)
        if start + len(part) < len(text):
            if "\n" in part:
                part = part[: part.rindex("\n") + 1]
            elif (words := LAST_BREAK.match(part)) and words.end() > len(part) // 2:
                part = words[0]
        yield part
        start += len(part)


def _longest_start(text: str, room: Room) -> str:
    lengths = range(1, len(text) + 1)
    return text[: bisect.bisect(lengths, room.size, key=lambda n: room.measure(text[:n])) or 1]

"""Fits Markdown to a messenger. A sensor that uses this declares markdown-it-py."""

import bisect
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

CONTAINERS = {"bullet_list", "ordered_list", "list_item", "blockquote"}
CODE = {"fence", "code_block", "code_inline"}
LINE = re.compile(r"[^\n]*\n|[^\n]+")
LAST_BREAK = re.compile(r".*[\s。！？；，]", re.DOTALL)
EMPHASIS = re.compile(r"(?<![*\\])\*{2,3}(?!\*)|(?<![~\\])~~(?!~)")
FILLER = "\ufdd2"  # Not a character, so no text has it.
BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
WORKSPACE_LINK = re.compile(
    r"(!?)(?<!\\)\[([^\[\]\n]{0,300})\]\(<?(?:sandbox:/{0,2}|file://)?/agent_vm/"
    r"((?:[^()<>\n]|\([^()\n]{0,50}\)){1,300}?)>?(?: \"[^\"\n]{0,300}\")?\)"
)


@dataclass(frozen=True)
class FileLink:
    """To a workspace file, which follows its text as a delivery of its own."""

    label: str
    path: str
    is_picture: bool

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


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
    starts = {found.start() for found in _outside_code(pattern, text)}
    return pattern.sub(lambda m: new(m[0]) if m.start() in starts else m[0], text)


def file_links(text: str) -> list[FileLink]:
    return [_file_link(found[0]) for found in _outside_code(WORKSPACE_LINK, text)]


def replace_file_links(new: Callable[[FileLink], str], text: str) -> str:
    """Rewrite the links to workspace files, whose paths would lead nowhere in a chat."""
    return replace_outside_code(WORKSPACE_LINK, lambda link: new(_file_link(link)), text)


def mend_emphasis(text: str, filler: str = "\u200b") -> str:
    """Put an invisible `filler` beside punctuation that keeps `**` from rendering. CommonMark takes
    `**` between punctuation and a letter for text, which spoils bold in Chinese."""
    places: list[int] = []
    opened: dict[str, re.Match[str]] = {}
    for mark in _outside_code(EMPHASIS, text):
        start, end = mark.span()
        opening = opened.pop(mark[0], None)
        if opening and not text[start - 1].isspace() and "\n" not in text[opening.end() : start]:
            if _is_stuck(text[opening.end()], text[opening.start() - 1 : opening.start()]):
                places.append(opening.end())
            if _is_stuck(text[start - 1], text[end : end + 1]):
                places.append(start)
        elif text[end : end + 1].strip():
            opened[mark[0]] = mark
    return filler.join(text[a:b] for a, b in itertools.pairwise([0, *sorted(places), len(text)]))


def chat_parser(**options: object) -> MarkdownIt:
    """Reads Markdown as models write it: with tables, `<br>` in their cells, and Chinese bold."""
    parser = MarkdownIt("commonmark", {"html": False, **options})
    parser.core.ruler.before("inline", "fill", _fill)
    parser.core.ruler.after("inline", "tidy", _tidy)
    return parser.enable(["table", "strikethrough"])


def _fill(state: StateCore) -> None:
    for token in state.tokens:
        if token.type == "inline":
            token.content = mend_emphasis(token.content, FILLER)


def _tidy(state: StateCore) -> None:
    for before, token in itertools.pairwise(state.tokens):
        for child in token.children or ():
            for each in (child, *(child.children or ())):
                each.content = each.content.replace(FILLER, "")
        if token.children and before.type in ("th_open", "td_open"):
            token.children = [part for child in token.children for part in _broken(child)]


def _broken(token: Token) -> Iterator[Token]:
    if token.type != "text":
        yield token
        return
    for number, line in enumerate(BREAK.split(token.content)):
        if number:
            yield Token("hardbreak", "br", 0)
        yield token.copy(content=line)


def _is_stuck(inner: str, outer: str) -> bool:
    """Say whether a mark between these two fails to render. ASCII, as in `2**(n)**2`, is meant."""
    is_punctuation = unicodedata.category(inner)[0] in "PS"
    return is_punctuation and outer.isalnum() and not (inner + outer).isascii()


def _file_link(link: str) -> FileLink:
    [(bang, label, path)] = WORKSPACE_LINK.findall(link)
    return FileLink(label, unquote(path), bool(bang))


def _outside_code(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    if not (matches := list(pattern.finditer(text))):
        return []
    # The parser gives no positions within a line, so number the matches and see where they land.
    numbers = itertools.count()
    marked = pattern.sub(
        lambda m: f"\ufdd0{next(numbers)}\ufdd1{m[0]}", text.replace("\ufdd0", "?")
    )
    tokens = (t for block in _parser().parse(marked) for t in block.children or [block])
    code = "".join(token.content for token in tokens if token.type in CODE)
    kept = {int(number) for number in re.findall("\ufdd0([0-9]+)\ufdd1", code)}
    return [found for number, found in enumerate(matches) if number not in kept]


def _parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False}).enable("table")


def _blocks(
    nodes: Sequence[SyntaxTreeNode], lines: list[str], start: int, end: int, room: Room
) -> Iterator[tuple[str, int]]:
    """Yield all of `lines[start:end]` in parts that fit, with the number of tables in each."""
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
    """Yield the longest parts that fit, ending with a line, else a word or a clause if they can."""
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

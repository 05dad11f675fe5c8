"""Splits a text into parts at its headings, and writes the marks that all formats share."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from core.documents.document import Part

Piece = tuple[int, str]  # A heading's level and title, or 0 and any other text.

REST = "Use Python in Bash for the rest."
DIAGRAM = "[Diagram, as its words:]"
_HEADING = re.compile(r"(#{1,6})[ \t]+(\S.*)")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")
_LONGEST_TITLE = 80
_ORDINARY_RAISED = re.compile(r"\s*(st|nd|rd|th|TM|\W*)\s*")


def by_headings(pieces: Iterable[Piece], between: str = "\n\n") -> Iterator[Part]:
    """Give each heading with its text. Its place is the headings above it, and itself."""
    path: dict[int, str] = {}
    texts: list[str] = []

    def finished() -> Iterator[Part]:
        if (text := between.join(texts).strip("\n")).strip():
            yield Part(" > ".join(path.values()), text)
        texts.clear()

    for level, text in pieces:
        if level:
            yield from finished()
            path = {above: title for above, title in path.items() if above < level}
            path[level] = text.strip("*# \t")[:_LONGEST_TITLE]
        texts.append(written((level, text)))
    yield from finished()


def of_markdown(markdown: str) -> Iterator[Part]:
    def pieces() -> Iterator[Piece]:
        fence = ""
        for line in markdown.split("\n"):
            if mark := _FENCE.match(line):
                fence = "" if fence and mark[1].startswith(fence) else fence or mark[1]
            heading = None if fence else _HEADING.match(line)
            yield (len(heading[1]), heading[2]) if heading else (0, line)

    return by_headings(pieces(), "\n")


def written(piece: Piece) -> str:
    return f"{'#' * piece[0]} {piece[1]}" if piece[0] else piece[1]


def titled(kind: str, name: object, texts: Iterable[str], *, hidden: bool = False) -> Part:
    """Make the part for a page, slide or sheet."""
    heading = f"## {kind.capitalize()} {name}{' (hidden)' * hidden}"
    body = "\n\n".join(filter(None, texts)) or f"[This {kind} is empty.]"
    return Part(f"{kind} {name}", f"{heading}\n\n{body}")


def damaged(kind: str, name: object) -> Part:
    return replace(
        titled(kind, name, [f"[This {kind} is damaged, and not shown.]"]), lost="damaged"
    )


def only_the_first(what: str) -> Part:
    return Part("", f"[Only the first {what} are shown. {REST}]", lost="long")


def not_shown(what: str, description: str = "", count: int = 1) -> str:
    """Mark something that cannot be given as text."""
    what = what.capitalize() if count == 1 else f"{count} {what}s"
    description = " ".join(description.split())
    return f"[{what} not shown{': ' * bool(description)}{description}]"


def hidden_note(rows: int, columns: int) -> str:
    counts = (f"{name}: {n}" for name, n in (("rows", rows), ("columns", columns)) if n)
    return f"[Hidden in the file, and shown here: {', '.join(counts)}]" if rows or columns else ""


def comment(author: str, text: str) -> str:
    return f"[Comment{' by ' * bool(author)}{author}: {' '.join(text.split())}]"


def raised(text: str) -> str:
    """Write a superscript so that 10^6 does not become 106."""
    return text if _ORDINARY_RAISED.fullmatch(text) else f"^{text}"


def table(rows: Iterable[list[str]]) -> str:
    """Write a Markdown table, without its empty rows and the empty cells that end a row."""
    kept = []
    for row in rows:
        while row and not row[-1]:
            row.pop()
        if row:
            kept.append(row)
    if not kept:
        return ""
    width = max(map(len, kept))
    head = kept[0] + [""] * (width - len(kept[0]))
    lines = (head, ["---"] * width, *kept[1:])
    return "\n".join(f"| {' | '.join(map(_in_a_cell, line))} |" for line in lines)


def _in_a_cell(text: str) -> str:
    return "<br>".join(filter(None, text.replace("|", "\\|").splitlines()))

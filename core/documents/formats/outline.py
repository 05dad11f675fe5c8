"""Splits Markdown into parts at its headings."""

import re
from collections.abc import Iterator

from core.documents.document import Part

_HEADING = re.compile(r"(#{1,6})[ \t]+(\S.*)")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")
_LONGEST_TITLE = 80


def by_headings(markdown: str, within: str = "") -> Iterator[Part]:
    """Give each heading with its text. Its place is `within`, the headings above it, and itself."""
    path: dict[int, str] = {0: within}
    lines: list[str] = []
    fence = ""

    def finished() -> Iterator[Part]:
        if text := "\n".join(lines).strip("\n"):
            yield Part(" > ".join(filter(None, path.values())), text)
        lines.clear()

    for line in markdown.split("\n"):
        if mark := _FENCE.match(line):
            fence = "" if fence and mark[1].startswith(fence) else fence or mark[1]
        elif not fence and (heading := _HEADING.match(line)):
            yield from finished()
            level = len(heading[1])
            path = {above: title for above, title in path.items() if above < level}
            path[level] = heading[2].strip("* \t")[:_LONGEST_TITLE]
        lines.append(line)
    yield from finished()

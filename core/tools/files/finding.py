"""FileSystem's actions that find things: list, glob and search."""

import asyncio
import fnmatch
import json
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from core.base import disk
from core.base.errors import ToolError
from core.base.processes import run_script
from core.tools.files.access import Access, Entry, Walk, existing
from core.tools.files.pages import Page
from core.tools.files.text import TextContent
from core.workspace.paths import Place, Zone
from core.workspace.provenance import is_foreign

_MOST_HITS = 1000
_MOST_ALTERNATIVES = 32
_BATCH_CHARACTERS = 2_000_000
_MATCHER = Path(__file__).with_name("match.py")
_MATCH_SECONDS = 10


def listing(access: Access, top: Place, depth: int, page: Page) -> str:
    if not stat.S_ISDIR((found := existing(top)).st_mode):
        return _described(top.shown, found)
    walk = Walk(access, top, depth, looking=True)
    with disk.explained(top.shown):
        lines = [_described(_relative(place, top), found) for place, found in walk]
    if top == access.view.workspace:
        lines = [line + " (read-only)" * (line == "skills/") for line in lines]
    if not lines and not walk.refused:
        return f"{top.shown} is empty."
    return page.of_results(sorted(lines), _left_out(walk))


def glob(access: Access, top: Place, pattern: str, depth: int | None, page: Page) -> str:
    """Find names as a shell does, except that a pattern without a slash matches at any depth."""
    choices = [_parts(choice) for choice in _alternatives(pattern)]
    if not any("**" in parts for parts in choices):
        depth = max(map(len, choices))
    walk, lines = Walk(access, top, depth, looking=True), []
    with disk.explained(top.shown):
        for place, found in walk:
            names = _relative(place, top).split("/")
            if any(_matches(parts, names) for parts in choices):
                lines.append(_printable(place.shown) + "/" * stat.S_ISDIR(found.st_mode))
    return page.of_results(sorted(lines), _left_out(walk))


class Search:
    """Searches texts in another process: a pattern that never ends would hold Python's lock."""

    def __init__(self, pattern: str, page: Page) -> None:
        self._pattern, self._page = pattern, page
        self._hits: list[str] = []
        self._passed_over = 0
        self._foreign: list[str] = []  # How the hits in others' host files begin.

    @property
    def found_foreign(self) -> bool:
        """Whether a folder's hits quote a host file that others may have written."""
        starts = tuple(self._foreign)
        return any(hit.startswith(starts) for hit in self._hits)

    async def in_text(self, shown: str, text: str) -> str:
        await self._match({_printable(shown): text})
        return self._results("")

    async def in_folder(self, walk: Walk, shown: str, file_bytes: int) -> str:
        entries = iter(walk)
        with disk.explained(shown):
            while len(self._hits) < _MOST_HITS:
                texts = await asyncio.to_thread(self._batch, entries, file_bytes)
                await self._match(texts)
                if not texts:
                    break
        note = _left_out(walk)
        if self._passed_over:
            note += (
                f"[Binary or huge files not searched: {self._passed_over}. To search a PDF, "
                "Word or Excel file, give it as the path.]\n"
            )
        return self._results(note)

    def _results(self, note: str) -> str:
        if len(self._hits) >= _MOST_HITS:
            note = f"[Stopped at {_MOST_HITS} matches. Narrow the pattern or the path.]"
        return self._page.of_results(self._hits, note)

    def _batch(self, entries: Iterator[Entry], file_bytes: int) -> dict[str, str]:
        texts, size = {}, 0
        for place, found in entries:
            if stat.S_ISREG(found.st_mode) and found.st_size:
                try:
                    raw = disk.read(place.real, place.shown, file_bytes)
                    texts[_printable(place.shown)] = TextContent(raw, place.shown).plain
                except ToolError:
                    self._passed_over += 1
                    continue
                if place.zone is Zone.HOST and is_foreign(place.real):
                    self._foreign.append(f"{_printable(place.shown)}:")
                size += len(raw)
                if size > _BATCH_CHARACTERS:
                    break
        return texts

    async def _match(self, texts: dict[str, str]) -> None:
        job = {"pattern": self._pattern, "texts": texts, "most": _MOST_HITS - len(self._hits)}
        given = await asyncio.to_thread(lambda: json.dumps(job).encode())
        output = await run_script(_MATCHER, given=given, seconds=_MATCH_SECONDS)
        if output is None:
            raise ToolError("The pattern takes too long. Simplify it: avoid repeats like (a+)+.")
        answer = json.loads(output)
        if "fault" in answer:
            raise ToolError(
                f"pattern is not a regular expression: {answer['fault']}. Put \\ before a special "
                "character that you mean literally. To find files by name, use glob."
            )
        self._hits += answer["hits"]


def _alternatives(pattern: str) -> list[str]:
    """Expand `*.{jpg,png}` into two patterns."""
    choices = [""]
    for index, piece in enumerate(re.split(r"\{([^{},]*,[^{}]*)\}", pattern)):
        ends = piece.split(",") if index % 2 else [piece]
        choices = [start + end for start in choices for end in ends]
        if len(choices) > _MOST_ALTERNATIVES:
            raise ToolError(f"pattern may have {_MOST_ALTERNATIVES} alternatives. Use * instead.")
    return choices


def _parts(pattern: str) -> list[str]:
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    return parts if "/" in pattern.rstrip("/") else ["**", *parts]


def _matches(parts: list[str], names: list[str]) -> bool:
    """Name by name, so that no pattern can take exponential time, as one expression could."""
    reached = {0}
    for part in parts:
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {n + 1 for n in reached - {len(names)} if fnmatch.fnmatchcase(names[n], part)}
        if not reached:
            return False
    return len(names) in reached


def _relative(place: Place, top: Place) -> str:
    return place.shown.removeprefix(top.shown).lstrip("/")


def _printable(name: str) -> str:
    """Escape a name's line breaks, and its bytes that are not UTF-8."""
    return name.encode(errors="backslashreplace").decode().replace("\n", "\\n")


def _described(name: str, found: os.stat_result) -> str:
    if stat.S_ISREG(found.st_mode):
        return f"{_printable(name)} ({found.st_size} bytes)"
    endings = {stat.S_IFDIR: "/", stat.S_IFLNK: " (link)"}
    return _printable(name) + endings.get(stat.S_IFMT(found.st_mode), " (not a file)")


def _left_out(walk: Walk) -> str:
    note = f"[Entries that may not be read, left out: {len(walk.refused)}.]\n" * bool(walk.refused)
    return note + "[Too large to go through in full. Give a narrower path.]\n" * walk.cut_short

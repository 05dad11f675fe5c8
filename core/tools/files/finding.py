"""FileSystem's actions that find files by name: list and glob."""

import fnmatch
import os
import re
import stat

from core.base import disk
from core.base.errors import ToolError
from core.tools.files.access import Access, Walk, existing
from core.tools.files.pages import Page
from core.workspace.libraries import FOLDER
from core.workspace.paths import Place

_MOST_ALTERNATIVES = 32


def listing(access: Access, top: Place, depth: int, page: Page) -> str:
    if not stat.S_ISDIR((found := existing(top)).st_mode):
        return _described(top.shown, found)
    walk = Walk(access, top, depth, looking=True)
    with disk.explained(top.shown):
        lines = [_described(_relative(place, top), found) for place, found in walk]
    if top == access.view.workspace:
        read_only = ("skills/", f"{FOLDER}/") if access.view.libraries else ("skills/",)
        lines = [line + " (read-only)" * (line in read_only) for line in lines]
    if not lines and not walk.refused:
        return f"{top.shown} is empty."
    return page.of_results(sorted(lines), left_out(walk))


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
                lines.append(printable(place.shown) + "/" * stat.S_ISDIR(found.st_mode))
    return page.of_results(sorted(lines), left_out(walk))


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


def printable(name: str) -> str:
    """Escape a name's line breaks, and its bytes that are not UTF-8."""
    return name.encode(errors="backslashreplace").decode().replace("\n", "\\n")


def _described(name: str, found: os.stat_result) -> str:
    if stat.S_ISREG(found.st_mode):
        return f"{printable(name)} ({found.st_size} bytes)"
    endings = {stat.S_IFDIR: "/", stat.S_IFLNK: " (link)"}
    return printable(name) + endings.get(stat.S_IFMT(found.st_mode), " (not a file)")


def left_out(walk: Walk) -> str:
    note = f"[Entries that may not be read, left out: {len(walk.refused)}.]\n" * bool(walk.refused)
    return note + "[Too large to go through in full. Give a narrower path.]\n" * walk.cut_short

"""`@NAME` and `{{ @NAME }}` in an author's text. What is filled in is never read again."""

import functools
import re
from collections.abc import Mapping

FILES = ("RULES", "SOUL", "MEMORY", "INFO")
_NAMES = "|".join((*FILES, "SYS", "SKILLS", "MCP", "USERQUERY", "TASKSPACE"))
# After a letter or a digit the sign belongs to a mail address. Chinese needs no space before it.
REFERENCE = re.compile(rf"\{{\{{\s*@({_NAMES})\s*\}}\}}|(?<!\w)@({_NAMES})(?!\w)", re.ASCII)

Values = Mapping[str, str]


def name_of(match: re.Match[str]) -> str:
    return match[1] or match[2]


@functools.lru_cache(maxsize=1024)
def pieces(text: str) -> tuple[tuple[str, str], ...]:
    """Each stretch of the author's own words, with the name of the reference after it, or none."""
    parts = [*REFERENCE.split(text), "", ""]
    return tuple((parts[at], parts[at + 1] or parts[at + 2]) for at in range(0, len(parts), 3))


def names_in(text: str) -> list[str]:
    return list(dict.fromkeys(name for _, name in pieces(text) if name))


def expand(text: str, values: Values) -> str:
    return "".join(words + (name and values[name]) for words, name in pieces(text))


def named_file(path: str) -> str | None:
    """The reference that is the whole of `path`, if it stands for a file."""
    match = REFERENCE.fullmatch(path.strip())
    return name_of(match) if match and name_of(match) in FILES else None


def first_unknown(text: str) -> re.Match[str] | None:
    """The first reference whose text the author cannot know: any but the working folder."""
    return next((each for each in REFERENCE.finditer(text) if name_of(each) != "TASKSPACE"), None)

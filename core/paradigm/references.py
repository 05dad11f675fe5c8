"""`@NAME` and `{{ @NAME }}` in an author's text. What is filled in is never read again."""

import difflib
import functools
import re
from collections.abc import Iterator, Mapping

FILES = ("RULES", "SOUL", "MEMORY", "INFO")
NAMES = (*FILES, "SYS", "SKILLS", "MCP", "USERQUERY", "TASKSPACE")
_NAMES = "|".join(NAMES)
# After a letter or a digit the sign belongs to a mail address. Chinese needs no space before it.
REFERENCE = re.compile(rf"\{{\{{\s*@({_NAMES})\s*\}}\}}|(?<!\w)@({_NAMES})(?!\w)", re.ASCII)

Values = Mapping[str, str]


def name_of(match: re.Match[str]) -> str:
    return match[1] or match[2]


@functools.lru_cache(maxsize=1024)
def pieces(text: str) -> tuple[tuple[str, str], ...]:
    """Split a text into stretches of the author's words, each with the reference after it."""
    parts = [*REFERENCE.split(text), "", ""]
    return tuple((parts[at], parts[at + 1] or parts[at + 2]) for at in range(0, len(parts), 3))


def names_in(text: str) -> list[str]:
    return list(dict.fromkeys(name for _, name in pieces(text) if name))


def mistyped(text: str) -> Iterator[str]:
    """Find what is no reference, but is in a reference's braces or nearly has the name of one."""
    for match in re.finditer(r"(\{\{ ?)?(?<!\w)@(\w{1,40})", text, re.ASCII):
        braces, word = match.groups()
        if word in NAMES:
            continue
        if braces or difflib.get_close_matches(word.upper(), NAMES, cutoff=0.8):
            yield word


def expand(text: str, values: Values) -> str:
    return "".join(words + (name and values[name]) for words, name in pieces(text))


def named_file(path: str) -> str | None:
    """Name the reference that is the whole of `path`, if it stands for a file."""
    match = REFERENCE.fullmatch(path.strip())
    return name_of(match) if match and name_of(match) in FILES else None


def first_unknown(text: str) -> re.Match[str] | None:
    """Find the first reference whose text the author cannot know: any but the working folder."""
    return next((each for each in REFERENCE.finditer(text) if name_of(each) != "TASKSPACE"), None)

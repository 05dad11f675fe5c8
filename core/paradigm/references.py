"""`@NAME` and `{{ @NAME }}` in an author's text. What is filled in is never read again."""

import re
from collections.abc import Mapping

FILES = ("RULES", "SOUL", "MEMORY", "INFO")
_NAMES = "|".join((*FILES, "SYS", "SKILLS", "MCP", "USERQUERY", "TASKSPACE"))
# After a letter or a digit the sign belongs to a mail address. Chinese needs no space before it.
REFERENCE = re.compile(rf"\{{\{{\s*@({_NAMES})\s*\}}\}}|(?<!\w)@({_NAMES})(?!\w)", re.ASCII)

Values = Mapping[str, str]


def name_of(match: re.Match[str]) -> str:
    return match[1] or match[2]


def names_in(text: str) -> list[str]:
    return list(dict.fromkeys(map(name_of, REFERENCE.finditer(text)))) if "@" in text else []


def expand(text: str, values: Values) -> str:
    return REFERENCE.sub(lambda match: values[name_of(match)], text) if values else text


def named_file(path: str) -> str | None:
    """The reference that is the whole of `path`, if it stands for a file."""
    match = REFERENCE.fullmatch(path.strip())
    return name_of(match) if match and name_of(match) in FILES else None


def first_unknown(text: str) -> re.Match[str] | None:
    """The first reference whose text the author cannot know: any but the working folder."""
    return next((each for each in REFERENCE.finditer(text) if name_of(each) != "TASKSPACE"), None)

"""What the chat knows of slash commands.

Their list comes with the whole service, so it is imported only once somebody types a slash.
"""

import functools
import re
import unicodedata
from typing import TYPE_CHECKING

from core.base.texts import Text
from core.config.secrets import LOGIN_ADDRESS

if TYPE_CHECKING:
    from bot.commands.framework import Commands, Typed

_OWN = {"attach": Text("terminal.about_attach"), "exit": Text("terminal.about_exit")}
_WITH_FILES = ("run", "feeds", "install")
_OWN_LINE = re.compile(r"[/／](attach|exit|quit)(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)
# Also where the slash was forgotten, or the command is not at the start.
_SECRET = re.compile(
    r"sensor\s+set\b|[/\\、](config|pair)\b|^\W*(config|pair)\s|\bsk-[\w-]{16}", re.I | re.M
)


@functools.cache
def _commands() -> "Commands":
    from bot.commands.families import FAMILIES
    from bot.commands.framework import Commands

    return Commands(FAMILIES)


def _read(text: str) -> "Typed | None":
    return _commands().read(text) if re.match(r"\W*(@\S+\s+){0,4}[/／]", text[:400]) else None


def descriptions() -> dict[str, Text]:
    return {name: each.about for name, each in _commands().by_name.items()} | _OWN


def own_command(text: str) -> tuple[str, str]:
    """Split a command that the terminal carries out itself into its name and words."""
    found = _OWN_LINE.fullmatch(text)
    return (found[1].lower().replace("quit", "exit"), found[2] or "") if found else ("", "")


def takes_files(text: str) -> bool:
    """Tell whether a text is a message, or a command that can use a file."""
    return not is_command(text) or text.lstrip()[1:].lower().split()[0] in _WITH_FILES


def is_command(text: str) -> bool:
    return _read(text) is not None


def messages_in(text: str) -> list[str]:
    """Split a paste into its lines if each is a command; else it is one message."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return lines if len(lines) < 2 or all(map(is_command, lines)) else [text.strip()]


def may_hold_a_secret(text: str) -> bool:
    if _SECRET.search(unicodedata.normalize("NFKC", text)) or LOGIN_ADDRESS.search(text):
        return True
    for line in text.splitlines():
        if (typed := _read(line)) and not own_command(line)[0]:
            known = typed.likely
            if not known or known.name != typed.name or (known.private and typed.words):
                return True
    return False

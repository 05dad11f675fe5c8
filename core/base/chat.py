"""A message to a chat, and where it goes. The engine knows no more of messengers than this."""

import re
from dataclasses import dataclass
from typing import Literal

from core.base.disk import Spool
from core.base.texts import Language, Text

StopReason = Literal["end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled"]

# Control codes, which a terminal obeys; marks that reorder text; halves of characters.
_MISLEADING = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class Target:
    sensor: str
    chat_id: str
    thread_id: str | None = None
    reply_to: str | None = None


@dataclass(frozen=True)
class Button:
    """Pressing it sends the command, as the person who pressed."""

    label: Text | str
    command: str


@dataclass(frozen=True)
class Mention:
    """The characters of a text, from an `@` on, that notify someone."""

    id: str  # The platform's. With none, those characters are a username that it knows.
    offset: int
    length: int


@dataclass(frozen=True)
class FormField:
    """One thing to fill in. With `options`, one of them is picked."""

    name: str
    label: str
    options: tuple[str, ...] = ()
    required: bool = True


@dataclass(frozen=True)
class Post:
    text: Text | str  # Markdown
    buttons: tuple[Button, ...] = ()
    key: str | None = None  # A later post with the same key replaces this one where it can.
    files: tuple[tuple[str, bytes | Spool], ...] = ()  # name, content
    field: Button | None = None  # A text field: what is typed there is added to the command.
    mentions: tuple[Mention, ...] = ()  # In `text` as it is sent, with its secrets masked.
    form: tuple[FormField, ...] = ()  # Stands for `field`: its values end a command, as JSON.


def inline(text: object, longest: int = 80) -> str:
    """Put someone's words as one line that Markdown shows as they are."""
    line = " ".join(str(text).split())
    line = line if len(line) <= longest else f"{line[: longest - 1]}…"
    return re.sub(r"[\\`*\[\]<|~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", line)


def command_word(name: str) -> str:
    """Spell a name as one word that can stand in a command and between backticks."""
    return re.sub(r"[\s`]", "_", name)


class Inline(Text):
    """`inline`, for a message that quotes someone's words and has no language yet."""

    def __init__(self, text: Text, longest: int) -> None:
        super().__init__("config.lines", lines=text)
        self._longest = longest

    def render(self, language: Language) -> str:
        return inline(super().render(language), self._longest)


def legible(text: str) -> str:
    """Replace whatever could make a text read otherwise than it is."""
    return _MISLEADING.sub("\ufffd", text)


def fenced(text: str, language: str = "") -> str:
    """Put someone's text into a code block that nothing in it can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"

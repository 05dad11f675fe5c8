"""What the scenario suite needs of a messenger: people who talk in chats, and what they see.

`tests/fakes/NAME_platform.py` has an async context manager `platform()` that gives a `Platform`.
"""

import re
from dataclasses import dataclass, field
from typing import Protocol

from tests.fakes.bot import eventually


@dataclass
class Seen:
    """One of the bot's messages as it looks now, after any edit."""

    text: str = ""  # What a person reads. Formatting marks may or may not be left in it.
    buttons: list[str] = field(default_factory=list)  # Their labels.
    file_name: str = ""
    file: bytes | None = None


class Chat(Protocol):
    async def say(self, person: str, text: str, *, mention: bool = False) -> None: ...

    async def send_file(self, person: str, name: str, content: bytes) -> None:
        """With no caption. A name that ends in .png is sent as a picture."""

    async def press(self, person: str, label: str) -> None:
        """The newest button with this label. Not called where there are no buttons."""

    async def seen(self) -> list[Seen]:
        """The bot's messages here, oldest first. One that was edited stands once."""


class Platform(Protocol):
    name: str  # The sensor's.
    env: dict[str, str]
    has_buttons: bool

    async def direct(self, person: str) -> Chat:
        """People are named by plain words, and made on first use. The bot is in the chat when
        this returns; a stranger's is opened only while a pairing code is open."""

    async def group(self, *people: str) -> Chat:
        """Made by the first of them, with the bot in it."""


async def sees(chat, words, after=0):
    """Wait for a message, past the first `after`, whose text or file name holds `words`."""

    async def found():
        later = (await chat.seen())[after:]
        return next((each for each in later if words in each.text + each.file_name), None)

    try:
        return await eventually(found)
    except TimeoutError:
        raise AssertionError(f"no {words!r} in {await chat.seen()}") from None


async def choose(platform, chat, person, message, label):
    """Press a button, or type its command where the messenger spells buttons out."""
    if platform.has_buttons:
        assert label in message.buttons, message
        await chat.press(person, label)
    else:
        await chat.say(person, re.search(rf"{label}: `?([/!][^`\n]+)", message.text)[1])

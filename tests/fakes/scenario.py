"""What the messengers' shared suites need of a stand-in: people in chats, and what they see.

Its folder has `platform.py`, with an async context manager `platform()` that gives a `Platform`,
and `contract.toml`, which is a `StandIn`. The suites find it by that file.
"""

import importlib
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from tests.fakes.bot import eventually

FAKES = Path(__file__).parent


@dataclass(frozen=True)
class StandIn:
    name: str
    sensor: str  # Its folder, from the repository's root.
    # Of: buttons, edit and stream, as in its manifest; deletes; groups; marks (a message as
    # seen); quotes (what is replied to); splits (a reply of 36 KB); mentions; direct; and
    # corrections and recalls (it tells of a person's edit, and of a message that they take back).
    can: list[str]
    # Run it with the packages that its script declares, so that the tests' own need not have them.
    own_environment: bool = False
    hurry: str = ""  # Python that cuts the sensor's own long waits short.

    @property
    def folder(self):
        return FAKES.parents[1] / self.sensor

    @property
    def script(self):
        return self.folder / f"{self.folder.name}.py"

    def platform(self):
        return importlib.import_module(f"tests.fakes.{self.name}.platform").platform()


STAND_INS = [
    StandIn(path.parent.name, **tomllib.loads(path.read_text()))
    for path in sorted(FAKES.glob("*/contract.toml"))
]


@dataclass
class Seen:
    """One of the bot's messages as it looks now, after any edit."""

    text: str = ""  # What a person reads. Formatting marks may or may not be left in it.
    buttons: list[str] = field(default_factory=list)  # Their labels.
    file_name: str = ""
    file: bytes | None = None
    id: object = field(default=None, compare=False)  # What the stand-in needs to reply to it.


class Chat(Protocol):
    async def say(
        self, person: str, text: str, *, mention=False, reply_to: Seen = None, about: str = ""
    ) -> Seen:
        """It may wait until the sensor has acknowledged the message. With `mentions`, the text is
        followed by a mention of the person whom it is `about`. In a group, it returns it."""

    async def notified(self, *ids: str) -> dict[str, list]:
        """With `mentions`: for each person's id, the `Seen.id` of each message that pinged them."""

    async def edit(self, person: str, message: Seen, text: str) -> None:
        """Change what they said. Called only where there are corrections."""

    async def recall(self, person: str, message: Seen) -> None:
        """Take back what they said. Called only where there are recalls."""

    async def send_file(self, person: str, name: str, content: bytes) -> None:
        """With no caption. A name that ends in .png is sent as a picture."""

    async def press(self, person: str, label: str) -> None:
        """The newest button with this label. Not called where there are no buttons."""

    async def seen(self) -> list[Seen]:
        """The bot's messages here, oldest first. One that was edited stands once."""

    async def is_marked(self) -> bool:
        """Whether the bot shows that it is at work on a message here."""


class Platform(Protocol):
    name: str  # The sensor's.
    env: dict[str, str]
    has_buttons: bool
    downloads: int  # How many the sensor has begun.
    encrypts: bool  # Set to False, it keeps later chats readable for `refuse`.

    async def direct(self, person: str) -> Chat:
        """People are named by plain words, and made on first use. The bot is in the chat when
        this returns; a stranger's is opened only while a pairing code is open."""

    async def group(self, *people: str) -> Chat:
        """Made by the first of them, with the bot in it."""

    async def id_of(self, person: str, *, started: bool = False) -> str:
        """With `mentions` or `direct`. One who has `started` lets bots write to them."""

    async def written_to(self, person: str) -> Chat:
        """With `direct`: the one chat that the bot has opened with them."""

    async def make_unreachable(self, person: str, write) -> str:
        """With `direct`: return words of the refusal. `await write()` has the bot write first."""

    def refuse(self, what: str, *, with_cause: bool = True) -> None:
        """From now on refuse each call that holds those words, or else "formatting", "edits" or
        "everything". It does so in words that the sensor cannot know, or as a server's error."""

    def mend(self) -> None:
        """Refuse nothing any more."""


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

"""What a messenger's sensor implements, and the values that it trades with the base.

A call to the platform returns, or raises `Refused`, `TryLater`, `Unexplained` or `Problem`.
`C` is the platform's own type for what one message holds.
"""

import contextlib
import sys
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from sensorkit.messages import Delivery, Draft, File, Origin, Person, Receipt, Target, Unread
from sensorkit.messenger.errors import Refused
from sensorkit.pacing import Pacer

C = TypeVar("C")


@dataclass(frozen=True)
class Attachment:
    """A file that is not downloaded yet. Without a `key` it is of a kind that cannot be had."""

    kind: str  # In the platform's words. One of the kind "folder" is called so to its sender.
    name: str
    key: str = ""
    message_id: str = ""  # The message that holds it.
    mime: str = ""
    size: int = 0  # What the platform claims, if anything.
    source: Any = field(default=None, compare=False)  # For `download`. It is never stored.


@dataclass(frozen=True)
class Quoted:
    """Someone else's words within a message, with their files."""

    sender: str
    text: str
    attachments: Sequence[Attachment] = ()
    own: bool = False  # The bot itself wrote them.


@dataclass(frozen=True)
class Incoming:
    """A person's message. `origin.mentioned` need only say whether it names the bot."""

    origin: Origin
    text: str  # Without the bot's own mention, so that `@bot /new` is a command.
    attachments: Sequence[Attachment] = ()
    reply_to: str | None = None
    quotes: Sequence[Quoted] = ()  # What it quotes or forwards, as far as the event holds that.
    references: Sequence[str] = ()  # The messages that it quotes or forwards, for `History.read`.
    thread_root: str | None = None  # A reference that its thread's session needs only once.
    keepable: Sequence[Attachment] = ()  # For its sender's next mention, if this is mere talk.
    mentions: Sequence[Person] = ()  # Whom its sender's own words mention, but for the bot.
    is_edited: bool = False  # In a `Page`.

    @property
    def is_command(self) -> bool:
        return self.text.startswith("/")


@dataclass(frozen=True)
class Outgoing(Generic[C]):
    """One message to write: a piece of a delivery, or a draft."""

    content: C
    delivery: Delivery
    target: Target
    key: str  # The same at every try and after a restart, for platforms that drop a repeat.
    number: int = 0  # Of the piece.


class Inbox(Protocol):
    """Where a platform's events go. Once a call has returned, its event may be acknowledged."""

    async def hear(self, message: Incoming) -> Receipt:
        """Pass a message on, with all that belongs to it. A chat's messages keep their order."""

    async def correct(self, message: Incoming) -> None:
        """Pass on what a message says after an edit, under its first id. It starts nothing."""

    async def recall(self, chat: str, message_id: str) -> None:
        """Pass on that a message was taken back."""

    def is_addressed(self, message: Incoming) -> bool:
        """Say whether it is for the bot. Of any other, a sensor keeps nothing on its disk."""

    def listens(self, chat: str) -> bool:
        """Say whether a group's talk is stored, so that it must not be lost on its way."""

    async def press(self, card: str, command: str, origin: Origin, *, once: bool) -> Receipt | None:
        """Pass on a button of the message `card`. If that takes a choice only `once`, and has had
        it, return None."""


class Receiver(ABC):
    """Brings a platform's events and files."""

    @abstractmethod
    async def receive(self, inbox: Inbox) -> None:
        """Poll once, or hold one connection. It is called for ever, with pauses after failures."""

    @abstractmethod
    async def download(self, attachment: Attachment, most: int) -> File | Unread | None:
        """Fetch a file, but stop past `most` bytes. None if its sender has taken it back."""

    async def name_of(self, origin: Origin, *, known: bool) -> str:
        """Look up a name that costs a call, for someone who is `known` or about to pair."""
        return origin.sender_name

    async def group_name(self, origin: Origin) -> str:
        """Look up a group's name, if that costs a call, when someone who is known speaks there."""
        return origin.chat_name


class Sender(ABC, Generic[C]):
    """Turns deliveries into a platform's messages, and sends those."""

    @abstractmethod
    def render(self, delivery: Delivery) -> Sequence[C]:
        """Make the messages of a text or a file. This runs on a thread."""

    @abstractmethod
    async def send(self, message: Outgoing[C]) -> str:
        """Make one try at a new message, and return its id."""

    def plainer(self, message: Outgoing[C], refusal: Refused) -> Sequence[Outgoing[C]]:
        """Return what to try in place of a refused message. Nothing gives the delivery up."""
        return ()

    def chat_of(self, chat_id: str) -> str:
        """Give the direct chat that a person's id has led to, where that has an id of its own."""
        return chat_id

    async def probe(self, target: Target) -> bool:
        """Say whether another call succeeds just now. Needed only where `receive` is no poll."""
        return False

    @contextlib.asynccontextmanager
    async def delivering(self, delivery: Delivery, contents: Sequence[C]) -> AsyncIterator[None]:
        """Enclose the sending of a whole delivery."""
        yield


class Editing(Protocol[C]):
    async def edit(self, message_id: str, message: Outgoing[C]) -> None:
        """Make one try at replacing a message. If that is refused, it is sent anew."""


class Deleting(Protocol):
    async def delete(self, target: Target, message_id: str) -> None:
        """Take one of the bot's messages out of the chat."""


class Reacting(Protocol):
    async def mark(self, origin: Origin) -> str:
        """Show that a message is being answered. Return what `unmark` needs, if it is needed."""

    async def unmark(self, target: Target, message_id: str, mark: str) -> None:
        """Take the sign off again."""


class Streaming(Protocol):
    """A kind of message that is made for drafts. The answer comes as an edit of it."""

    async def show(self, draft: Draft) -> str:
        """Open or update the turn's message, and return its id. Empty if it is closed."""

    async def close(self, target: Target, key: str, *, answered: bool) -> None:
        """End the turn's message, unless the answer has taken its place."""


@dataclass(frozen=True)
class EditedDrafts(Generic[C]):
    """How a platform that has `Editing` shows drafts in an ordinary message."""

    render: Callable[[Draft], C]
    # What a draft becomes, from its words, and whether the answer follows below it.
    render_closed: Callable[[Delivery, bool], Sequence[C]]
    share: Pacer = field(default_factory=lambda: Pacer([]))  # A draft past its rates is skipped.
    resumes: bool = True  # Otherwise a turn's drafts end at the first `TryLater`.
    # The chats where the answer comes anew, since an edit rings no phone. This needs `Deleting`.
    apart: Callable[[str], bool] = lambda chat: False


class History(ABC):
    """Reads messages that were not pushed, or were pushed earlier."""

    @abstractmethod
    def read(self, origin: Origin, message_id: str) -> AsyncIterator[Quoted]:
        """Yield that message of the origin's chat, or all that it forwards."""


class Listening(Protocol):
    """For a platform that can keep a group's talk from the bot."""

    async def obstacle(self, chat: str) -> str:
        """Say why this group's talk does not come, and how to mend that. Empty if it does."""


@dataclass(frozen=True)
class Page:
    """Some of a group's history, the newest first."""

    said: Sequence[Incoming]  # By people.
    recalled: Sequence[str]
    threads: Sequence[str]  # Those whose replies have pages of their own.
    size: int  # Of all its messages, also those that are not listed here.
    oldest: float  # When the first of those was sent.
    earlier: str  # The token for the page before it, if there is one.


class Backfill(Protocol):
    """For a platform that may push only a group's mentions, and has the rest in its history."""

    def is_pushed(self, chat: str) -> bool:
        """Say whether mere talk has come from this group."""

    async def page(self, mention: Origin, thread: str | None, token: str) -> Page:
        """Read a page of the mention's chat, or of a thread in it. With no token, the latest."""


@dataclass(frozen=True)
class Traits:
    """A platform's limits and habits."""

    download_bytes: int = sys.maxsize  # Of one file. The service has a limit too.
    download_files: int = 99  # Of one message.
    download_seconds: float = 120  # For all that one message brings.
    upload_bytes: range = range(sys.maxsize)  # Others get the text file_empty or file_too_big.
    draft_seconds: float = 0  # The least pause between drafts; 0 for no drafts.
    drops_repeats: bool = False  # It stores one message for each `Outgoing.key`.
    redelivers: bool = False  # It sends an event again if `Inbox` has raised `GatewayError`.


@dataclass(frozen=True)
class Platform(Generic[C]):
    receiver: Receiver
    sender: Sender[C]
    pacer: Pacer
    traits: Traits = Traits()
    editing: Editing[C] | None = None
    deleting: Deleting | None = None
    reacting: Reacting | None = None
    drafts: EditedDrafts[C] | None = None
    streaming: Streaming | None = None  # In place of `drafts`.
    history: History | None = None
    listening: Listening | None = None
    backfill: Backfill | None = None

"""The seam between a library and the place where its documents live."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from core.base.texts import Text

MOST_DOCUMENTS = 100_000


class Document(NamedTuple):
    # Its folders and its name, such as ("HR", "Leave.md"). The ending says how to read it. Any
    # characters will do, and two documents may have the same names.
    names: tuple[str, ...]
    version: str  # Changes whenever its content does.
    id: str = ""  # What its source knows it by, and `Libraries.holds` is asked about.
    link: str = ""  # Where a person can open it.
    fault: Text | None = None  # Why it cannot be fetched, if the listing shows that already.


@dataclass
class Listing:
    documents: list[Document] = field(default_factory=list)
    # Folders that cannot be listed just now, and why. What was in them is kept.
    unreachable: dict[tuple[str, ...], Text] = field(default_factory=dict)


class Unavailable(Exception):
    """The source is away for now, through no fault of one document. Nothing is removed."""

    def __init__(self, text: Text) -> None:
        super().__init__(text)
        self.text = text


class Source(Protocol):
    @property
    def pause(self) -> float:
        """Give the seconds from the end of one listing to the start of the next."""
        ...

    async def list(self) -> Listing:
        """List every document, or raise `Unavailable`: what a listing lacks is removed."""
        ...

    async def fetch(self, document: Document) -> bytes:
        """Give a document's content.

        Raises `Unavailable` to be asked again later, and `Problem` if this version cannot be had.
        """
        ...


class RemoteSource(Source, Protocol):
    """A source whose listings cost too much to be made every minute."""

    async def latest(self, document: Document) -> Document | None:
        """Give a document as it would be listed now, or None if it is no longer where it was.

        Raises `Unavailable`.
        """
        ...


# Makes the source for a library whose `source` is an https address. It must not wait or fail.
OpenRemote = Callable[[str], RemoteSource]

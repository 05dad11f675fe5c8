"""Reads a platform's documents for the gateway, which never sees the platform's token.

A sensor with the capability `documents` implements `Documents` and calls `serve_documents`.
"""

import base64
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from sensorkit.courier import TryLater
from sensorkit.gateway import Gateway
from sensorkit.wire import Json


class NotReadable(Exception):
    """Its words, in the bot's language, tell a person why and how to mend that."""


@dataclass(frozen=True)
class Asker:
    """For whom a document is read. With no `ids`, it must be open to the whole `group`."""

    ids: Sequence[str]  # One person's accounts.
    group: str = ""  # The chat in which they ask, unless it is a direct one.


@dataclass(frozen=True)
class Listed:
    name: str  # Its ending says what `read` gives.
    url: str
    version: str
    fault: str = ""  # Why it cannot be read.
    parent: str = ""  # Changes when it is moved.


@dataclass(frozen=True)
class More:
    """A further page: of the same folder, or of the `folder` within it."""

    cursor: str
    folder: str = ""


@dataclass
class Page:
    documents: list[Listed] = field(default_factory=list)
    more: list[More] = field(default_factory=list)
    pause: float = 0  # The seconds that this page adds to the wait before the next listing.


class Documents(ABC):
    """Each call returns, or raises `NotReadable` or `TryLater`."""

    @abstractmethod
    async def read(self, url: str, asker: Asker | None, most: int) -> tuple[str, bytes]:
        """Return a file's name and content, of up to `most` bytes. A text's name ends in `.md`.

        Refuse what the asker could not open themselves. With none, it is a library's.
        """

    @abstractmethod
    async def list(self, url: str, cursor: str) -> Page:
        """List one page of all that is under an address. The first has no `cursor`.

        For a document's own address, the first lists that document.
        """


def serve_documents(gateway: Gateway, documents: Documents) -> None:
    async def read(params: Json) -> Json:
        asker = Asker(given["ids"], given["group"]) if (given := params["asker"]) else None
        try:
            name, content = await documents.read(params["url"], asker, params["most_bytes"])
        except (NotReadable, TryLater) as error:
            return _refusal(error)
        return {"name": name, "content_b64": base64.b64encode(content).decode()}

    async def list_page(params: Json) -> Json:
        try:
            return asdict(await documents.list(params["url"], params["cursor"]))
        except (NotReadable, TryLater) as error:
            return _refusal(error)

    gateway.on("_purrcat/read_document", read)
    gateway.on("_purrcat/list_documents", list_page)


def _refusal(error: Exception) -> Json:
    return {"refusal": str(error) or type(error).__name__, "later": isinstance(error, TryLater)}

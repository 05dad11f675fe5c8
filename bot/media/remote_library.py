"""Makes a library's source of what a sensor lists under an address, such as a wiki."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from bot.sensor_protocol.documents import Listed, SensorAway, SensorDocuments, place_of
from core.base.texts import Problem, Text
from core.config.settings import Settings
from core.libraries.source import MOST_DOCUMENTS, Document, Listing, RemoteSource, Unavailable

_LEAST_PAUSE = 30.0
_MOST_DEPTH = 30


@dataclass
class RemoteLibrary(RemoteSource):
    settings: Callable[[], Settings]
    documents: SensorDocuments
    address: str
    _pause: float = field(init=False, default=900)  # Until a listing has shown what it costs.

    @property
    def pause(self) -> float:
        return self._pause

    async def list(self) -> Listing:
        listing, pause = Listing(), 0.0
        ahead: dict[str, tuple[str, ...]] = {"": ()}  # Each cursor, with its folder's names.
        seen = set[str]()
        while ahead:
            cursor, names = ahead.popitem()
            seen.add(cursor)
            if max(len(seen), len(listing.documents)) > MOST_DOCUMENTS:
                raise Unavailable(Text("libraries.too_many_files", limit=MOST_DOCUMENTS))
            try:
                page = await self.documents.page(self.address, cursor)
            except Problem as problem:
                if isinstance(problem, SensorAway) or not names:
                    raise Unavailable(problem.text) from None
                listing.unreachable[names] = problem.text
                continue
            pause += page.pause
            listing.documents += (_document((*names, each.name), each) for each in page.documents)
            for more in (each for each in page.more if each.cursor not in seen):
                ahead[more.cursor] = (*names, more.folder)[:_MOST_DEPTH] if more.folder else names
        self._pause = max(pause, _LEAST_PAUSE)
        return listing

    async def latest(self, document: Document) -> Document | None:
        try:
            page = await self.documents.page(document.link, "")
        except SensorAway as away:
            raise Unavailable(away.text) from None
        except Problem:  # It is deleted, or no longer shared.
            return None
        parent, _ = json.loads(document.version)
        same = (
            each for each in page.documents if (each.url, each.parent) == (document.link, parent)
        )
        return next((_document(document.names, each) for each in same), None)

    async def fetch(self, document: Document) -> bytes:
        most = self.settings().limits.file_bytes
        try:
            return (await self.documents.read(document.link, None, most))[1]
        except SensorAway as away:
            raise Unavailable(away.text) from None


def _document(names: tuple[str, ...], listed: Listed) -> Document:
    fault = Text("linked.fault", cause=listed.fault) if listed.fault else None
    version = json.dumps([listed.parent, listed.version])
    return Document(names, version, place_of(listed.url), listed.url, fault)

"""Makes a library's source of what a sensor lists under an address, such as a wiki."""

from collections.abc import Callable
from dataclasses import dataclass, field

from bot.sensor_protocol.documents import SensorAway, SensorDocuments, place_of
from core.base.texts import Problem, Text
from core.config.settings import Settings
from core.libraries.source import MOST_DOCUMENTS, Document, Listing, Source, Unavailable

_LEAST_PAUSE = 30.0
_MOST_DEPTH = 30


@dataclass
class RemoteLibrary(Source):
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
            for each in page.documents:
                fault = Text("linked.fault", cause=each.fault) if each.fault else None
                known = each.version, place_of(each.url), each.url, fault
                listing.documents.append(Document((*names, each.name), *known))
            for more in (each for each in page.more if each.cursor not in seen):
                ahead[more.cursor] = (*names, more.folder)[:_MOST_DEPTH] if more.folder else names
        self._pause = max(pause, _LEAST_PAUSE)
        return listing

    async def fetch(self, document: Document) -> bytes:
        most = self.settings().limits.file_bytes
        try:
            return (await self.documents.read(document.link, None, most))[1]
        except SensorAway as away:
            raise Unavailable(away.text) from None

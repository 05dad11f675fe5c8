"""The background work on all the libraries' indexes: reading documents, and scanned pages."""

import asyncio
import contextlib
import sqlite3
from collections.abc import Callable

from core.base.rights import OWNER_SPACE, Role, Space
from core.base.shares import Claimant, work_for
from core.base.tasks import Tasks, Workers
from core.documents.scans import Scans
from core.libraries.indexing import Indexer
from core.libraries.library import Library
from core.libraries.scanning import read_scans, tried_today

# Not the service, which could take what is reserved for the owner.
_CLAIMANT = Claimant(Role.MEMBER, Space("indexing"))
_RETRY_SECONDS = 10


class IndexQueue:
    """Libraries take turns in it, so that a large one holds up no other."""

    def __init__(
        self, usable: Callable[[], list[Library]], scans: Scans, daily_scans: Callable[[], int]
    ) -> None:
        self._usable, self._scans, self._daily_scans = usable, scans, daily_scans
        self._unread: dict[Library, int] = {}  # Those with documents to index, and their wakes.
        self._indexing, self._scanning = Workers(self._index), Workers(self._read_scans)
        self._tasks = Tasks()

    def __contains__(self, library: Library) -> bool:
        return library in self._unread

    def wake(self, library: Library) -> None:
        """See that what waits in a library's index is read."""
        self._unread[library] = self._unread.get(library, 0) + 1
        self._indexing.wake("documents")

    def look_for_scans(self) -> None:
        self._scanning.wake("scanned pages")

    async def close(self) -> None:
        await asyncio.gather(self._indexing.close(), self._scanning.close(), self._tasks.close())

    async def _index(self, _: str) -> None:
        work_for(_CLAIMANT)
        async with Indexer() as indexer:
            while self._unread:
                for library, wakes in list(self._unread.items()):
                    more = library in self._usable() and await self._advance(indexer, library)
                    if not more and self._unread[library] == wakes:
                        del self._unread[library]
        self.look_for_scans()

    async def _advance(self, indexer: Indexer, library: Library) -> bool:
        async def again() -> None:
            await asyncio.sleep(_RETRY_SECONDS)
            self.wake(library)

        try:
            return await indexer.advance(library.copy.index, library.copy.files)
        except sqlite3.Error as error:
            if library in self._usable():  # Otherwise it has been removed meanwhile.
                await library.mend(error)
                self._tasks.start(again())
            return False

    async def _read_scans(self, _: str) -> None:
        """Have scanned pages read, a few of each library in turn, until the day's are used up."""
        work_for(_CLAIMANT)
        ahead = self._usable()
        indexes = [each.copy.index for each in ahead]
        with contextlib.suppress(sqlite3.Error):  # Searching and indexing will meet it too.
            while ahead:
                used = await asyncio.to_thread(lambda: sum(map(tried_today, indexes)))
                left = self._daily_scans() - used
                if left <= 0 or not await self._scans.can_see(OWNER_SPACE):
                    return
                copy = (library := ahead.pop(0)).copy
                if await read_scans(self._scans, copy.index, copy.files, left):
                    ahead.append(library)
                    self.wake(library)

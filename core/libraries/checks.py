"""Checks the pages of a wiki that are about to be quoted, since its listings can be hours apart."""

import asyncio
import sqlite3
import time
from collections.abc import Iterable
from typing import NamedTuple

from core.base.tasks import Tasks
from core.libraries.library import Library, Update
from core.libraries.source import Unavailable

_VALID_SECONDS = 45
_WAIT_SECONDS = 10  # A check that takes longer goes on, for the next search.

Page = tuple[Library, str]  # With its path in the copy.


class _Check(NamedTuple):
    began: float
    task: asyncio.Task[Update | None]  # None if the source could not say.


class Checks:
    def __init__(self) -> None:
        self._tasks = Tasks()
        self._latest: dict[Page, _Check] = {}

    async def make(self, pages: Iterable[Page]) -> set[tuple[Library, Update]]:
        """Bring these pages up to date, unless they lately were, and say what that changed."""
        now = time.monotonic()
        self._latest = {
            page: check
            for page, check in self._latest.items()
            if not check.task.done() or now - check.began < _VALID_SECONDS
        }
        running: dict[asyncio.Task[Update | None], Library] = {}
        for page in (each for each in pages if not _was_just_listed(each[0])):
            if page not in self._latest:
                self._latest[page] = _Check(now, self._tasks.start(self._update(page)))
            if not (task := self._latest[page].task).done():
                running[task] = page[0]
        done = (await asyncio.wait(running, timeout=_WAIT_SECONDS))[0] if running else ()
        return {(running[task], change) for task in done if (change := task.result())}

    def is_current(self, page: Page) -> bool:
        check = self._latest.get(page)
        is_checked = check is not None and check.task.done() and check.task.result() is not None
        return is_checked or _was_just_listed(page[0])

    async def close(self) -> None:
        await self._tasks.close()

    async def _update(self, page: Page) -> Update | None:
        try:
            change = await page[0].update(page[1])
        except (Unavailable, OSError, sqlite3.Error):  # The next listing meets it too, and tells.
            return None
        if change is Update.REMOVED:
            del self._latest[page]  # A listing that began before may bring it back.
        return change


def _was_just_listed(library: Library) -> bool:
    """Tell whether a library needs no checks. A folder is listed often enough."""
    return library.settings.kind != "wiki" or time.monotonic() - library.equal_at < _VALID_SECONDS

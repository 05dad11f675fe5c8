"""All the libraries: which there are, which a chat has, and the work that keeps them current."""

import asyncio
import contextlib
import secrets
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from core.base.rights import Role, Space
from core.base.shares import Claimant, Shares, Size, work_for
from core.base.tasks import Tasks, Workers
from core.base.texts import Problem, Text
from core.config.chats import SettingsFile
from core.config.files import JsonFile, Report
from core.config.home import Home
from core.documents.scans import Scans
from core.libraries import ranking
from core.libraries.checks import Checks, Page
from core.libraries.index_queue import IndexQueue
from core.libraries.library import Library, Update, folder_name
from core.libraries.ranking import Passage
from core.libraries.source import OpenRemote
from core.workspace.libraries import ChatLibraries, Copies
from core.workspace.paths import LIBRARIES
from core.workspace.rules import FileRules

_PATIENCE_SECONDS = 10  # After a start or a change of settings, so long do questions wait.
_TELL_SECONDS = 120  # The owner is told of a problem that has lasted so long.
_SCAN_SECONDS = 600  # How often scanned pages are looked for, unless something was indexed.
_CHECK_ROUNDS = 3  # When a hit has changed, the search is made again, and may have other hits.
_SEARCHES = Size(total=3, reserve=1, per_chat=1, per_speaker=1)


class Libraries(ChatLibraries):
    open_remote: OpenRemote  # Set it before the first use: the sensors that it asks come later.

    def __init__(
        self,
        home: Home,
        settings: SettingsFile,
        rules: JsonFile[FileRules],
        scans: Scans,
        report: Report,
    ) -> None:
        self._home, self._settings = home, settings
        self._rules, self._report = rules, report
        self._open: dict[str, Library] = {}  # By the name of their folder.
        self._followed: object = None  # The table in the settings that they were opened from.
        self._following = Workers(self._follow_source)
        self._queue = IndexQueue(
            self._usable, scans, lambda: settings.value.limits.library_scans_per_day
        )
        self._scan_at, self._checks = 0.0, Checks()
        self._patient_until: dict[Library, float] = {}
        self._told: set[Library] = set()
        self._changing, self._searches, self._tasks = asyncio.Lock(), Shares(_SEARCHES), Tasks()

    def still_has(self, space: Space, copies: Copies) -> bool:
        return {each.copy.files for each in self._given(space)}.issuperset(copies.values())

    async def current(self, space: Space) -> Copies:
        await self._wait([each for each in await self.of(space) if each.is_new], _is_behind)
        return {each.name: each.copy.files for each in self._given(space) if self._is_usable(each)}

    async def why_absent(self, space: Space, path: str) -> Text | None:
        name, _, inside = path.removeprefix(f"{LIBRARIES}/").partition("/")
        for library in self._given(space):
            if library.name == name and self._is_usable(library):
                with contextlib.suppress(sqlite3.Error, UnicodeError):
                    return await asyncio.to_thread(library.copy.index.why_absent, inside)
        return None

    async def of(self, space: Space) -> list[Library]:
        """Give a chat's libraries, by the files as they are now."""
        await self._settings.current()
        await self.follow_edits()
        return self._given(space)

    async def search(self, space: Space, query: str, count: int) -> list[Passage]:
        """Find passages in a chat's libraries. Raises `Problem` if an index has failed."""
        found = await self._rank(space, query, count)
        for _ in range(_CHECK_ROUNDS):
            if not await self._check((library, each.path) for library, each in found):
                break
            found = await self._rank(space, query, count)
        return [
            replace(each, is_current=self._checks.is_current((library, each.path)))
            for library, each in found
            if library in self._given(space)  # It may have been taken away during a check.
        ]

    async def holds(self, space: Space, document_id: str) -> bool:
        """Tell whether one of a chat's libraries has the document with this `Document.id`.

        Raises `Problem` if its wiki cannot be asked.
        """

        async def found_in(library: Library) -> list[Page]:
            query = "SELECT path FROM documents WHERE source_id = ? AND source_id != ''"
            with contextlib.suppress(sqlite3.Error):
                rows = await asyncio.to_thread(library.copy.index.rows, query, document_id)
                return [(library, row["path"]) for row in rows]
            return []

        for library in await self.of(space):
            if library.settings.kind == "wiki" and self._is_usable(library):
                await self._check(await found_in(library))
                if pages := await found_in(library):
                    if not any(map(self._checks.is_current, pages)):
                        raise Problem(Text("libraries.unchecked"))
                    return True
        return False

    def is_working(self, library: Library) -> bool:
        return self._is_usable(library) and (library.is_behind or library in self._queue)

    async def wait_briefly(self, libraries: Iterable[Library]) -> None:
        """Give libraries that were just opened or refreshed a few seconds to catch up."""
        await self._wait(list(libraries), self.is_working)

    async def refresh(self, library: Library, *, retry: bool = True) -> None:
        """List a library's source now. With `retry`, what failed is tried again too."""
        if retry and self._is_usable(library):
            try:
                await library.refresh()
            except sqlite3.Error as error:
                await library.mend(error)
        library.list_soon()
        self._begin(library)

    async def follow_edits(self) -> None:
        """Open and drop libraries as the settings say, and hold the copies to `file.json`."""
        if self._settings.value.libraries or self._open:
            await self._rules.current()
        if self._followed is not self._settings.value.libraries or self._unprepared():
            async with self._changing:
                await self._follow_settings()
                for library in self._unprepared():
                    if self._rules.was_never_valid:  # The default rules would block nothing.
                        library.fail(Text("libraries.no_rules"))
                        continue
                    try:
                        await library.apply(self._rules.value)
                    except (OSError, sqlite3.Error) as error:
                        await library.mend(error)
                        library.rules, library.due_at = None, time.monotonic() + _PATIENCE_SECONDS
                    else:
                        self._begin(library)

    async def run_due(self) -> None:
        """Begin the listings that are due, and tell the owner of problems that last."""
        await self.follow_edits()
        if self._open and self._scan_at <= time.monotonic():
            self._scan_at = time.monotonic() + _SCAN_SECONDS
            self._queue.look_for_scans()
        for key, library in self._open.items():
            if library.due_at <= time.monotonic() and self._is_usable(library):
                self._following.wake(key)
            if library.failing_since is None:
                self._told.discard(library)
            elif time.time() - library.failing_since > _TELL_SECONDS and library not in self._told:
                self._told.add(library)
                self._report(Text("libraries.failing", name=library.name, cause=library.problem))

    async def close(self) -> None:
        parts = self._following, self._queue, self._checks, self._tasks
        await asyncio.gather(*(part.close() for part in parts))

    async def _rank(self, space: Space, query: str, count: int) -> list[tuple[Library, Passage]]:
        await self.wait_briefly(await self.of(space))
        async with self._searches.claim():
            usable = {each.name: each for each in await self.of(space) if self._is_usable(each)}
            indexes = {name: each.copy.index for name, each in usable.items()}
            try:
                found = await asyncio.to_thread(ranking.search, indexes, query, count)
            except sqlite3.Error as error:
                for library in usable.values():  # Only the one at fault fails again.
                    try:
                        await asyncio.to_thread(ranking.search, {"": library.copy.index}, query, 1)
                    except sqlite3.Error as own:
                        await library.mend(own)
                raise Problem(Text("libraries.cannot_store", cause=error)) from None
        return [(usable[each.library], each) for each in found]

    async def _check(self, pages: Iterable[Page]) -> bool:
        """Bring pages of wikis up to date, and say whether any was not."""
        updates = await self._checks.make(pages)
        for library, update in updates:
            if update is Update.REMOVED:  # It may only have moved, and others with it.
                await self.refresh(library, retry=False)
            elif update is Update.FETCHED and library in self._usable():
                self._patient_until[library] = time.monotonic() + _PATIENCE_SECONDS
        return any(update is not Update.NEEDLESS for _, update in updates)

    def _given(self, space: Space) -> list[Library]:
        settings = self._settings.value
        keys = (folder_name(n, settings.libraries[n]) for n in settings.libraries_of(space))
        return [self._open[key] for key in keys if key in self._open]

    def _is_usable(self, library: Library) -> bool:
        """Tell whether its copy has been held to the present rules. If not, nobody sees it."""
        return library.rules == self._rules.value

    def _usable(self) -> list[Library]:
        return list(filter(self._is_usable, self._open.values()))

    def _unprepared(self) -> list[Library]:
        return [
            each
            for each in self._open.values()
            if not self._is_usable(each) and (each.rules or each.due_at <= time.monotonic())
        ]

    def _begin(self, library: Library) -> None:
        if self._open.get(key := library.copy.folder.name) is library:
            self._patient_until[library] = time.monotonic() + _PATIENCE_SECONDS
            self._following.wake(key)
            self._queue.wake(library)

    async def _wait(self, libraries: list[Library], is_busy: Callable[[Library], bool]) -> None:
        def is_awaited(library: Library) -> bool:
            return time.monotonic() < self._patient_until.get(library, 0) and is_busy(library)

        while any(map(is_awaited, libraries)):  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    async def _follow_settings(self) -> None:
        if self._followed is (table := self._settings.value.libraries):
            return
        wanted = {folder_name(name, each): name for name, each in table.items()}
        for key in self._open.keys() - wanted.keys():
            self._following.cancel(key)
            library = self._open.pop(key)
            self._patient_until.pop(library, None)
            self._told.discard(library)
            await library.wait_for_writes()
        root = self._home.state / "libraries"
        if unused := await asyncio.to_thread(_set_aside, root, set(wanted)):
            self._tasks.start(_delete(unused))
        for key, name in wanted.items():
            if key not in self._open:
                self._open[key] = Library(
                    *(self._home, name, table[name], lambda: self._settings.value.limits),
                    *(self.open_remote, self._queue.wake),
                )
            self._open[key].settings = table[name]
        self._followed = table

    async def _follow_source(self, key: str) -> None:
        # Not as the service, which could take what is reserved for the owner.
        work_for(Claimant(Role.MEMBER, Space("libraries"), key))
        if (library := self._open.get(key)) and self._is_usable(library):
            await library.follow_source()
            if library.is_behind:
                self._following.wake(key)


def _is_behind(library: Library) -> bool:
    return library.is_behind


def _set_aside(root: Path, used: set[str]) -> list[Path]:
    """Rename the folders of libraries that are gone, so that their names are free. Blocks."""
    unused = []
    for folder in [each for each in root.glob("*") if each.name not in used]:
        with contextlib.suppress(OSError):
            unused.append(folder.rename(root / f"removed-{secrets.token_hex(8)}"))
    return unused


async def _delete(folders: list[Path]) -> None:
    for folder in folders:
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

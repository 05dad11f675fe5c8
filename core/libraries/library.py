"""One library: keeps its copy equal to its source, and knows how that is going."""

import asyncio
import contextlib
import hashlib
import json
import math
import sqlite3
import time
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import TypeVar

from core.base.serialization import well_formed
from core.base.tasks import uninterrupted
from core.base.texts import Problem, Text
from core.config.home import Home
from core.config.libraries import LibrarySettings
from core.config.settings import Limits
from core.libraries.blocked import Blocked
from core.libraries.copying import Copy, Differences, version_of
from core.libraries.folder import Folder
from core.libraries.index import FORMAT, Counts, Entry, StoredText, is_damage
from core.libraries.sent_files import SentFiles
from core.libraries.source import MOST_DOCUMENTS, Document, OpenRemote, RemoteSource, Unavailable
from core.workspace.rules import FileRules

T = TypeVar("T")

_RETRY_SECONDS = 3600  # For a document that could not be fetched, and has not changed.
_AWAY_SECONDS = 10  # The longest wait before a source that was away is tried again, at first.
_BATCH_DOCUMENTS, _BATCH_BYTES, _BATCH_SECONDS = 100, 4 * 2**20, 1

_Fetched = tuple[str, Document, bytes | Text]


def folder_name(name: str, settings: LibrarySettings) -> str:
    """Name a library's folder. With another source it is another library, and starts empty."""
    return hashlib.sha256(json.dumps([FORMAT, name, settings.source]).encode()).hexdigest()[:16]


class Update(Enum):
    NEEDLESS = auto()
    FETCHED = auto()
    REMOVED = auto()


@dataclass(frozen=True)
class Status:
    counts: Counts
    to_fetch: int
    blocked: int  # Files and folders that `file.json` keeps out.
    listed_at: float  # When its source was last listed; 0 if not since the start.
    problems: list[Text]

    @property
    def total(self) -> int:
        return self.counts.documents + self.to_fetch

    @property
    def done(self) -> int:
        return self.counts.documents - self.counts.waiting


class Library:
    def __init__(
        self,
        home: Home,
        name: str,
        settings: LibrarySettings,
        limits: Callable[[], Limits],
        open_remote: OpenRemote,
        on_fetched: Callable[["Library"], None],
    ) -> None:
        self.name, self.settings = name, settings
        self._limits, self._on_fetched = limits, on_fetched
        self.copy = Copy(home.state.resolve() / "libraries" / folder_name(name, settings))
        self._host_folder = Path(settings.source) if settings.kind == "folder" else None
        self._source: Folder | RemoteSource
        if settings.kind == "wiki":
            self._source = open_remote(settings.source)
        else:
            self._source = Folder(
                home,
                self._host_folder or SentFiles(home, name).folder,
                lambda: limits().file_bytes,
                lambda names: self._blocked.covers(names),
                is_own=not self._host_folder,
            )
        self.rules: FileRules | None = None  # Those that the copy has been held to.
        self.is_new = False  # Its source has never been copied to the end.
        self.is_behind = True  # A listing is asked for, or what it showed is still being fetched.
        self.due_at = 0.0  # Of the next listing, on the monotonic clock.
        self.equal_at = -math.inf  # When the last listing began that was fetched to its end.
        self.problem: Text | None = None
        self.failing_since: float | None = None
        self._unreachable: list[Text] = []
        self._to_fetch = self._blocked_count = 0
        self._listed_at, self._retry_at = 0.0, 0.0
        self._mounts: str | None = None  # As they are stored.
        self._copied: int | None = None  # The hash of the listing that the copy is equal to.
        self._writing = asyncio.Lock()

    async def apply(self, rules: FileRules) -> None:
        """Prepare the copy, and take out of it what these rules block."""

        def prepare() -> None:
            self.copy.create()
            self._blocked = Blocked(rules, self.name, self._host_folder)
            self.copy.check(self._blocked.covers)
            self._mounts = self.copy.index.rows("SELECT mounts FROM library")[0][0]

        def prepare_or_rebuild() -> None:
            try:
                prepare()
            except sqlite3.Error as error:
                if not is_damage(error):
                    raise
                self.copy.discard_index()
                prepare()

        is_first = self.rules is None
        await self._locked(prepare_or_rebuild)
        if is_first and isinstance(self._source, Folder):
            self._source.mounts = json.loads(self._mounts or "{}")
        self.rules, self.is_new = rules, self._mounts is None
        self.list_soon()

    async def refresh(self) -> None:
        """Have what failed tried again, and take an empty folder at its word."""
        if isinstance(self._source, Folder):
            self._source.mounts = {}
        await self._locked(lambda: self.copy.index.retry_faults(time.time()))
        self._retry_at = 0
        self.list_soon()

    def list_soon(self) -> None:
        self.due_at, self._copied, self.is_behind = 0, None, True

    async def follow_source(self) -> None:
        """List the source, and fetch what differs until it is time to list again."""
        self.due_at, pause = math.inf, self._source.pause
        try:
            is_done = await self._catch_up()
            pause = self._source.pause * is_done  # A listing may have shown what it costs.
            self.problem = self.failing_since = None
        except Unavailable as away:
            self.fail(away.text)
            pause = min(pause, max(_AWAY_SECONDS, time.time() - (self.failing_since or 0)))
        except (OSError, sqlite3.Error) as error:
            await self.mend(error)
        finally:
            self.due_at = min(self.due_at, time.monotonic() + pause)
            self.is_behind = self.due_at <= time.monotonic()

    async def update(self, path: str) -> Update:
        """Bring one page of a wiki up to date, without a listing. Raises `Unavailable`."""
        assert not isinstance(self._source, Folder)
        known = await asyncio.to_thread(self.copy.document, path)
        latest = known and await self._source.latest(known)
        if known and latest and version_of(latest) == version_of(known):
            return Update.NEEDLESS
        self._copied = None
        if latest:
            await self._keep([(path, latest, await self._content(latest))], time.time())
            return Update.FETCHED
        await self._locked(lambda: self.copy.remove([path]))
        return Update.REMOVED

    def fail(self, problem: Text) -> None:
        self.problem, self.failing_since = problem, self.failing_since or time.time()

    async def mend(self, error: OSError | sqlite3.Error) -> None:
        """Note a failure of the copy or the index. A damaged index is made anew."""
        self.fail(Text("libraries.cannot_store", cause=getattr(error, "strerror", error)))
        if isinstance(error, sqlite3.Error) and is_damage(error):
            self.rules, self.due_at = None, 0
            with contextlib.suppress(OSError):
                await self._locked(self.copy.discard_index)

    async def status(self) -> Status:
        counts = Counts(0, 0, 0)
        try:
            counts = await asyncio.to_thread(self.copy.index.counts) if self.rules else counts
        except sqlite3.Error as error:
            await self.mend(error)
        return Status(counts, self._to_fetch, self._blocked_count, self._listed_at, self.problems)

    async def faults(self, most: int, skip: int) -> list[Text]:
        """Name the documents that cannot be searched, each with its cause."""
        return await asyncio.to_thread(self.copy.index.faults, most, skip)

    @property
    def problems(self) -> list[Text]:
        return [self.problem] if self.problem else self._unreachable

    async def _catch_up(self) -> bool:
        """Say whether the copy has become equal to the source."""
        began, listing = time.monotonic(), await self._source.list()
        if len(listing.documents) > MOST_DOCUMENTS:
            raise Unavailable(Text("libraries.too_many_files", limit=MOST_DOCUMENTS))
        self._listed_at, now = time.time(), time.monotonic()
        self._unreachable = [
            Text("libraries.at", path=well_formed("/".join(names)), cause=cause)
            for names, cause in list(listing.unreachable.items())[:5]
        ]
        await self._keep_mounts()
        if retry := now >= self._retry_at:
            self._retry_at = now + _RETRY_SECONDS
        # Most listings are as the last one was, and then the index need not be read.
        listed = hash((*(each[:4] for each in listing.documents), *listing.unreachable))
        if retry or listed != self._copied:
            self._copied, blocked = None, self._blocked.covers
            found = await asyncio.to_thread(self.copy.compare, listing, blocked, retry=retry)
            self._to_fetch, self._blocked_count = len(found.new), found.blocked
            await self._locked(lambda: self.copy.remove(found.gone))
            if not await self._fetch(found, now + max(self._source.pause, now - began)):
                return False
            self._copied = listed if self.due_at else None
        self.is_new, self.equal_at = False, began
        return True

    async def _keep_mounts(self) -> None:
        mounts = json.dumps(self._source.mounts if isinstance(self._source, Folder) else {})
        if mounts != self._mounts:
            keep = "UPDATE library SET mounts = ?"
            await self._locked(lambda: self.copy.index.execute(keep, mounts))
            self._mounts = mounts

    async def _fetch(self, found: Differences, deadline: float) -> bool:
        """Fetch changed documents and then new ones. Say whether there was time for all."""
        limits, queued, size = self._limits(), time.time(), found.size
        ahead = [*found.changed, *found.new][::-1]
        while ahead:
            spare = await asyncio.to_thread(self.copy.free_bytes) - limits.disk_reserve_bytes
            if spare <= 0:  # What is out of date must not go on being quoted.
                stale = [path for path, _ in ahead[len(found.new) :]]
                await self._locked(lambda: self.copy.remove(stale))  # noqa: B023
                raise Unavailable(Text("libraries.disk_full"))
            batch, ends, taken = list[_Fetched](), time.monotonic() + _BATCH_SECONDS, 0
            try:
                while ahead and len(batch) < _BATCH_DOCUMENTS and taken < _BATCH_BYTES:
                    is_new = len(ahead) <= len(found.new)
                    if is_new and size >= limits.library_bytes:
                        raise Unavailable(Text("libraries.full", limit=limits.library_bytes))
                    path, document = ahead.pop()
                    batch.append((path, document, content := await self._content(document)))
                    length = len(content) if isinstance(content, bytes) else 0
                    taken, size = taken + length, size + length * is_new
                    if time.monotonic() > ends:
                        break
            except Unavailable:
                await self._keep(batch, queued)
                raise
            await self._keep(batch, queued)
            self._to_fetch = min(len(ahead), len(found.new))
            if ahead and time.monotonic() > deadline:
                return False
        return True

    async def _content(self, document: Document) -> bytes | Text:
        try:
            content = document.fault or await self._source.fetch(document)
        except Problem as problem:
            return problem.text
        if isinstance(content, bytes) and len(content) > (limit := self._limits().file_bytes):
            return Text("libraries.huge", limit=limit)
        return content

    async def _keep(self, batch: list[_Fetched], queued: float) -> None:
        def keep() -> None:
            entries = []
            for path, document, content in batch:
                if self._blocked.covers(document.names):  # The rules changed during the fetch.
                    continue
                known = path, json.dumps(document.names), version_of(document), *document[2:4]
                if isinstance(content, bytes):
                    try:
                        self.copy.write(path, content)
                    except (FileExistsError, IsADirectoryError, NotADirectoryError) as error:
                        content = Text("libraries.cannot_open", cause=error.strerror)
                if isinstance(content, bytes):
                    digest = hashlib.sha256(content).hexdigest()
                    entries.append(Entry(*known, digest, len(content), queued, None))
                else:
                    self.copy.unlink(path)
                    fault = StoredText.store(Text("libraries.at", path=path, cause=content))
                    entries.append(Entry(*known, "", 0, queued, fault))
            self.copy.index.put(entries)

        if batch:
            await self._locked(keep)
            self._to_fetch = max(0, self._to_fetch - len(batch))
            self._on_fetched(self)

    async def _locked(self, work: Callable[[], T]) -> T:
        """Change the copy or the index, one change at a time and each to its end."""
        async with self._writing:
            return await uninterrupted(asyncio.to_thread(work))

    async def wait_for_writes(self) -> None:
        await self._locked(lambda: None)

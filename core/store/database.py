"""Runs SQLite off the event loop: one writer that commits in batches, and a few readers."""

import asyncio
import contextlib
import itertools
import logging
import queue
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from core.base.backoff import Backoff
from core.base.shares import Size
from core.base.texts import Problem, Text
from core.base.threads import SharedThreads
from core.store.schema import connect, migrate

T = TypeVar("T")
log = logging.getLogger(__name__)

_DISK_ERRORS = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")


class StoreError(Problem):
    """The disk or the database failed, and the change was not stored."""

    needs_repair = False  # It will not pass by itself, and is not one statement's fault.


class DamagedStore(StoreError):
    """The file is not a whole database."""


class Change:
    """Statements that are stored together or not at all, and what follows once they are."""

    def __init__(self) -> None:
        self.steps: list[Callable[[sqlite3.Connection], object]] = []
        self.followers: list[Callable[[], object]] = []

    def sql(self, statement: str, *values: object) -> "Change":
        """Add one statement."""
        return self.call(lambda connection: connection.execute(statement, values))

    def call(self, step: Callable[[sqlite3.Connection], object]) -> "Change":
        """Add a step, which runs on the writer's thread, inside the transaction."""
        self.steps.append(step)
        return self

    def then(self, follower: Callable[[], object]) -> "Change":
        """Add a call for after the commit. It runs on the event loop, even if nobody waits."""
        self.followers.append(follower)
        return self


_Job = tuple[Change, asyncio.Future[None]]


class Database:
    """Commits changes and runs queries. A failure of SQLite is raised as `StoreError`."""

    def __init__(self, path: Path, writer: sqlite3.Connection) -> None:
        self.on_failure: list[Callable[[StoreError], None]] = []  # Called on the event loop.
        self._path, self._writer = path, writer
        self._loop = asyncio.get_running_loop()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._readers = ThreadPoolExecutor(2, "store-reader")
        self._searchers = SharedThreads(Size.of(2), "store-searcher")
        self._connections: dict[int, sqlite3.Connection] = {}
        self._thread = threading.Thread(target=self._write_loop, name="store-writer", daemon=True)
        self._thread.start()

    @classmethod
    async def open(cls, path: Path) -> "Database":
        try:
            return cls(path, await asyncio.to_thread(migrate, path))
        except (sqlite3.Error, OSError) as error:
            raise _store_error(path, error) from error

    def submit(self, change: Change) -> asyncio.Future[None]:
        """Queue a change, to be stored in order. Cancelling the future does not stop it."""
        future = self._loop.create_future()
        self._jobs.put((change, future))
        return future

    async def commit(self, change: Change) -> None:
        await self.submit(change)

    def commit_later(self, change: Change) -> None:
        """Queue a change that nobody waits for. Those who listen for failures hear of its own."""
        self.submit(change).add_done_callback(lambda stored: stored.exception())

    async def commit_with_retries(self, change: Change) -> None:
        """Commit, trying until it works: a full disk holds the caller up and loses nothing."""
        for failures in itertools.count(1):
            try:
                await self.commit(change)
                return
            except StoreError as error:
                log.error("%s", error)
                await asyncio.sleep(Backoff(0.5, 30).pause(failures))

    async def rows(self, query: str, *values: object) -> list[Any]:
        return await self.read(lambda connection: connection.execute(query, values).fetchall())

    async def read(self, reading: Callable[[sqlite3.Connection], T]) -> T:
        """Run `reading` on a reader's thread. It sees every change whose commit has returned."""
        return await self._read_on(self._readers, reading)

    async def search(self, reading: Callable[[sqlite3.Connection], T]) -> T:
        """Like `read`, for what people can make slow. It takes turns, and holds up no reader."""
        return await self._read_on(self._searchers, reading)

    async def _read_on(
        self, threads: ThreadPoolExecutor, reading: Callable[[sqlite3.Connection], T]
    ) -> T:
        def run() -> T:
            thread = threading.get_ident()
            if thread not in self._connections:
                self._connections[thread] = connect(self._path)
                self._connections[thread].execute("PRAGMA query_only = ON")
            return reading(self._connections[thread])

        try:
            return await self._loop.run_in_executor(threads, run)
        except sqlite3.Error as error:
            self._report(failure := _store_error(self._path, error))
            raise failure from error

    async def close(self) -> None:
        def finish() -> None:
            self._thread.join()
            self._readers.shutdown()
            self._searchers.shutdown()
            for connection in (*self._connections.values(), self._writer):
                connection.close()

        self._jobs.put(None)
        await asyncio.to_thread(finish)

    def _write_loop(self) -> None:
        """Commit until closed. What arrives during one commit shares the next, and its flush."""
        while True:
            waiting = [self._jobs.get()]
            waiting += [self._jobs.get() for _ in range(self._jobs.qsize())]
            jobs = [job for job in waiting if job]
            errors = self._store([change for change, _ in jobs])
            self._loop.call_soon_threadsafe(self._finish_jobs, jobs, errors)
            if len(jobs) < len(waiting):
                return

    def _store(self, changes: list[Change]) -> list[Exception | None]:
        """Store changes in one transaction, and return each one's error or None."""
        try:
            self._writer.execute("BEGIN IMMEDIATE")
            for change in changes:
                for step in change.steps:
                    step(self._writer)
            self._writer.execute("COMMIT")
        except Exception as error:
            with contextlib.suppress(sqlite3.Error):
                self._writer.rollback()
            if len(changes) > 1:  # One bad change must not fail the others.
                return [self._store([change])[0] for change in changes]
            return [_store_error(self._path, error) if isinstance(error, sqlite3.Error) else error]
        return [None] * len(changes)

    def _finish_jobs(self, jobs: list[_Job], errors: list[Exception | None]) -> None:
        """Run the followers of the stored changes, and resolve every future."""
        for (change, future), error in zip(jobs, errors, strict=False):
            for follower in () if error else change.followers:
                try:
                    follower()
                except Exception:
                    log.exception("A step after a commit failed")
            if isinstance(error, StoreError):
                self._report(error)
            if future.done():
                continue
            if error:
                future.set_exception(error)
            else:
                future.set_result(None)

    def _report(self, error: StoreError) -> None:
        for listener in self.on_failure if error.needs_repair else ():
            self._loop.call_soon(listener, error)


def _store_error(path: Path, error: Exception) -> StoreError:
    code = getattr(error, "sqlite_errorname", "")
    damaged = code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))
    kind, key = (DamagedStore, "store.damaged") if damaged else (StoreError, "store.failed")
    failure = kind(Text(key, path=path, cause=error))
    failure.needs_repair = damaged or code.startswith(_DISK_ERRORS)
    return failure

"""Background work: a set of tasks, one task for the length of a block, and workers by key."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Hashable, Iterator
from typing import Any, Generic, TypeVar

from core.base.backoff import Backoff
from core.base.shares import SERVICE, working_for
from core.base.texts import Problem

log = logging.getLogger(__name__)

T = TypeVar("T")
Key = TypeVar("Key", bound=Hashable)

_RETRIES = Backoff(0.2, 30)


async def cancel_and_wait(*tasks: asyncio.Task[Any]) -> None:
    """Cancel these tasks and wait until they have ended, dropping whatever they raise."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@contextlib.asynccontextmanager
async def background(work: Coroutine[Any, Any, T]) -> AsyncIterator[asyncio.Task[T]]:
    """Run `work` beside a block, and end it with the block. Its result is the block's to read."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        await cancel_and_wait(task)


async def uninterrupted(work: Awaitable[T], on_cancel: Callable[[], None] = lambda: None) -> T:
    """Await `work` to its end. A cancellation meanwhile is raised only after that.

    `on_cancel` can ask the work to end sooner, as a thread needs, which cannot be cancelled.
    """
    task, cancellation = asyncio.ensure_future(work), None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
            on_cancel()
    if cancellation:
        raise cancellation from (None if task.cancelled() else task.exception())
    return task.result()


class Tasks:
    """Holds tasks until they end, and logs those that fail unless their results are read."""

    def __init__(self, *, results_are_read: bool = False) -> None:
        self._logs_failures = not results_are_read
        self._tasks: set[asyncio.Task[Any]] = set()
        self.closed = False

    def __len__(self) -> int:
        return len(self._tasks)

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `work` in the background. After `close` it is cancelled before it begins."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        if self.closed:
            task.cancel()
        return task

    async def wait(self, seconds: float | None = None) -> None:
        """Wait until the tasks that run now have ended, or for at most `seconds`."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)

    async def close(self, grace: float = 0) -> None:
        """Give the tasks `grace` seconds to end, then cancel the rest and wait for them."""
        self.closed = True
        if grace:
            await self.wait(grace)
        await cancel_and_wait(*self._tasks)

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and self._logs_failures:
            _log_failure(getattr(task.get_coro(), "__qualname__", "A task"), error)


class Workers(Generic[Key]):
    """Calls `work(key)` after each `wake(key)`: one call at a time for a key, all keys at once.

    The work itself is kept elsewhere, mostly in the database; a wake only says to look at it.
    Wakes that come during a call lead to one more call, so `work` may do all that is waiting, or
    do one piece and wake its own key. A call that raises is logged, and repeated after a pause.
    """

    def __init__(self, work: Callable[[Key], Awaitable[None]], retries: Backoff = _RETRIES) -> None:
        self._work, self._retries = work, retries
        self._tasks = Tasks()
        self._running: dict[Key, asyncio.Task[None]] = {}
        self._woken: set[Key] = set()
        self._failures: dict[Key, int] = {}

    def __contains__(self, key: Key) -> bool:
        """Say whether a key has a worker, which it has from the moment of its wake."""
        return key in self._running

    def __iter__(self) -> Iterator[Key]:
        return iter(list(self._running))

    def failures(self, key: Key) -> int:
        """Count the calls in a row that have raised, so that `work` can give up."""
        return self._failures.get(key, 0)

    def wake(self, key: Key) -> None:
        """See that a call for this key begins after now. After `close` nothing happens."""
        if not self._tasks.closed:
            self._woken.add(key)
            if key not in self._running:
                with working_for(SERVICE):  # Not for whoever happens to wake it.
                    self._running[key] = self._tasks.start(self._serve(key))

    def cancel(self, key: Key) -> None:
        """Cancel a key's call and forget its wakes. A later wake waits for that call to end."""

        def restart(task: asyncio.Task[None]) -> None:
            if self._running.get(key) is task:  # It was cancelled before it began.
                del self._running[key]
            if key in self._woken:
                self.wake(key)

        self._woken.discard(key)
        if task := self._running.get(key):
            task.cancel()
            task.add_done_callback(restart)

    async def close(self, grace: float = 0) -> None:
        """Begin no more calls, and cancel those that have not ended after `grace` seconds."""
        await self._tasks.close(grace)
        self._running.clear()

    async def _serve(self, key: Key) -> None:
        try:
            while key in self._woken and not self._tasks.closed:
                self._woken.remove(key)
                try:
                    await self._work(key)
                    self._failures.pop(key, None)
                except Exception as error:
                    _log_failure(f"The work for {key!r}", error)
                    self._failures[key] = self.failures(key) + 1
                    self._woken.add(key)
                    await asyncio.sleep(self._retries.pause(self._failures[key]))
        finally:
            self._running.pop(key, None)
            self._failures.pop(key, None)


def _log_failure(what: str, error: BaseException) -> None:
    """Log an error, with its traceback unless it is a `Problem`, which explains itself."""
    log.error("%s failed: %s", what, error, exc_info=None if isinstance(error, Problem) else error)

"""Finds the turn that crashes the service, and blames none that only waited meanwhile.

An ordinary turn stores nothing for this. One that has lived through a crash is watched: it stores
whether it is at work before each step, and the next crash is a strike only if it was.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager

from core.agent.state import TurnState

MOST_STRIKES = 3
_LONGEST_QUEUE_SECONDS = 2
_CALM_SECONDS = 10


class Watch:
    """The watch over an ordinary turn, which does nothing."""

    async def begin(self) -> None:
        """Mark the turn as at work, from now until its end."""

    def end(self) -> None:
        """Let the other turns work."""

    def working(self) -> AbstractAsyncContextManager[None]:
        """Mark a block, inside one that waits, in which the turn may crash the service."""
        return contextlib.nullcontext()

    def waiting(self) -> AbstractAsyncContextManager[None]:
        """Mark a block in which a crash is none of the turn's doing."""
        return contextlib.nullcontext()


class Suspects:
    """What the watched turns of one run of the service share."""

    def __init__(self) -> None:
        self.alone = asyncio.Lock()
        self.calm_at = time.monotonic() + _CALM_SECONDS


class CloseWatch(Watch):
    """Keeps `state.at_work` on the disk. Several calls may run at once, so it counts the blocks.

    Turns with strikes take turns at their work, so that one that kills the service does not take
    the others with it. None holds `alone` while it waits, or queues for more than a moment.
    A last try begins only once the service has lasted a while without it: one that keeps dying
    sooner has another cause.
    """

    def __init__(
        self, state: TurnState, save: Callable[[], Awaitable[None]], suspects: Suspects
    ) -> None:
        self._state, self._save = state, save
        self._alone, self._calm_at = suspects.alone, suspects.calm_at
        self._blocks = 1  # The turn and its blocks that work, less those that wait.
        self._is_alone = False
        self._storing = asyncio.Lock()

    async def begin(self) -> None:
        await self._store()

    def end(self) -> None:
        if self._is_alone:
            self._is_alone = False
            self._alone.release()

    def working(self) -> AbstractAsyncContextManager[None]:
        return self._block(1)

    def waiting(self) -> AbstractAsyncContextManager[None]:
        return self._block(-1)

    @contextlib.asynccontextmanager
    async def _block(self, weight: int) -> AsyncIterator[None]:
        self._blocks += weight
        try:
            await self._store()
            yield
        finally:
            self._blocks -= weight
            if not ((task := asyncio.current_task()) and task.cancelling()):
                await self._store()

    async def _store(self) -> None:
        async with self._storing:
            if self._blocks > 0 and not self._state.at_work:
                if self._state.crashes:
                    await self._save()  # While it queues, it is not at work.
                    await self._queue()
                self._state.at_work = True
                await self._save()
            if self._blocks <= 0 and self._state.at_work:
                self._state.at_work = False
                await self._save()
                self.end()

    async def _queue(self) -> None:
        if self._state.crashes == MOST_STRIKES - 1:
            await asyncio.sleep(self._calm_at - time.monotonic())
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_QUEUE_SECONDS):
                self._is_alone = self._is_alone or await self._alone.acquire()

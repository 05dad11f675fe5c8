"""Background tasks that nobody waits for, a lock for each key, and the order of a chat."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Coroutine
from typing import Any, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

HOLD_SECONDS = 1  # So long may one message keep other people's behind it.

_running: set[asyncio.Task[Any]] = set()  # The loop itself would let go of a task that waits.

log = logging.getLogger(__name__)


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Run it in the background until it ends, and log its failure."""
    _running.add(task := asyncio.create_task(work))
    task.add_done_callback(_forget)
    return task


def _forget(task: asyncio.Task[Any]) -> None:
    _running.discard(task)
    if not task.cancelled() and (error := task.exception()):
        log.error("A background task failed", exc_info=error)


class Locks(WeakValueDictionary[str, asyncio.Lock]):
    """`async with locks(key)` lets those with one key in one by one, in the order they came."""

    def __call__(self, key: str) -> asyncio.Lock:
        return self.setdefault(key, asyncio.Lock())


class ChatOrder:
    """`async with order(chat, sender)` lets a chat's messages in one by one, as they came.

    One that is slow, as a download is, is passed by other people's, and never by its sender's.
    """

    def __init__(self) -> None:
        self._chats, self._senders = Locks(), Locks()

    @contextlib.asynccontextmanager
    async def __call__(self, chat: str, sender: str) -> AsyncIterator[None]:
        with contextlib.ExitStack() as place:
            await (line := self._chats(chat)).acquire()
            place.callback(line.release)
            if (own := self._senders(f"{chat}\n{sender}")).locked():
                place.close()
            async with own:
                place.callback(
                    asyncio.get_running_loop().call_later(HOLD_SECONDS, place.close).cancel
                )
                yield

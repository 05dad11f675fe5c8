"""Background tasks that nobody waits for, and a lock for each key."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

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

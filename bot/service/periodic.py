"""Repeats work in the background."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager

from core.base.tasks import background

log = logging.getLogger(__name__)

PeriodicJob = Callable[[], Awaitable[object]]


def repeating(seconds: float, jobs: Sequence[PeriodicJob]) -> AbstractAsyncContextManager[object]:
    """Run the jobs in turn, with `seconds` before each round. One that fails stops no other."""
    return background(_repeat(seconds, jobs))


async def _repeat(seconds: float, jobs: Sequence[PeriodicJob]) -> None:
    while True:
        await asyncio.sleep(seconds)
        for job in jobs:
            try:
                await job()
            except Exception:
                log.exception("A periodic job failed")

"""Repeats work in the background."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence

log = logging.getLogger(__name__)

PeriodicJob = Callable[[], Awaitable[object]]


async def repeat(seconds: float, jobs: Sequence[PeriodicJob]) -> None:
    """Run the jobs in turn, with `seconds` before each round. One that fails stops no other."""
    while True:
        await asyncio.sleep(seconds)
        for job in jobs:
            try:
                await job()
            except Exception:
                log.exception("A periodic job failed")

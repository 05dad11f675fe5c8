"""Retries: sends a delivery piece by piece, at the platform's pace, however long that takes."""

import asyncio
import itertools
import logging
import random
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from sensorkit.deliveries import Undeliverable
from sensorkit.messages import Delivery
from sensorkit.pacing import Pacer

T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Backoff:
    first: float
    longest: float

    def pause(self, failures: int) -> float:
        """Return the seconds to wait after so many failures in a row."""
        return random.uniform(0.8, 1.0) * min(
            self.longest, self.first * 2.0 ** min(failures - 1, 32)
        )


SOON = Backoff(first=0.5, longest=2)
BRIEFLY = Backoff(first=1, longest=60)
RARELY = Backoff(first=5, longest=300)


class TryLater(Exception):
    """The same call may work later: `after` so many seconds, if the platform has said."""

    tries = 3  # How often `with_retries` makes a call that fails in this way.

    def __init__(self, reason: str, after: float = 0, backoff: Backoff = BRIEFLY) -> None:
        super().__init__(reason)
        self.after = after
        self.backoff = backoff


async def with_retries(attempt: Callable[[], Awaitable[T]], patience: float = SOON.longest) -> T:
    """Repeat a call that may be given up a few times, unless told to wait over `patience` s."""
    failures = itertools.count(1)
    while True:
        try:
            return await attempt()
        except TryLater as error:
            if (count := next(failures)) >= error.tries or error.after > patience:
                raise
            await asyncio.sleep(max(error.after, SOON.pause(count)))


def pause_after(error: Exception, failures: int) -> float:
    """Return the seconds to wait after so many failures in a row, of which this is the last."""
    if isinstance(error, TryLater):
        return max(error.after, error.backoff.pause(failures))
    return BRIEFLY.pause(failures)


async def keep_trying(
    what: str, attempt: Callable[[], Awaitable[T]], *errors: type[Exception]
) -> T:
    """Repeat a call that must not be given up, for as long as it raises one of the `errors`."""
    failures = itertools.count(1)
    while True:
        try:
            return await attempt()
        except errors as error:
            pause = pause_after(error, next(failures))
            log.warning("Trying %s again in %.0f s: %s", what, pause, error)
        await asyncio.sleep(pause)


@dataclass
class Courier:
    pacer: Pacer

    async def deliver(
        self, delivery: Delivery, pieces: Iterable[T], send: Callable[[T, str], Awaitable[object]]
    ) -> None:
        """Call `send(piece, key)` for each piece that has not arrived yet, in order.

        The key is the same after a restart, for platforms that drop a repeat by its key.
        """
        for number, piece in itertools.islice(enumerate(pieces), delivery.arrived, None):
            attempt = partial(send, piece, f"{delivery.id}-{number}")
            try:
                await self.persist(delivery.target.chat_id, attempt)
            except Undeliverable as refusal:
                refusal.arrived = number
                raise

    async def persist(self, chat: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """Make one call on a chat's behalf, again and again while it raises `TryLater`."""

        async def paced() -> T:
            await self.pacer.wait(chat)
            return await attempt()

        return await keep_trying(f"chat {chat}", paced, TryLater)

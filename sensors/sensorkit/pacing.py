"""Keeping to a platform's rates, and pausing after failures."""

import asyncio
import random
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

# Requests do not all take equally long to arrive, so a platform may see them closer together.
MARGIN = 0.1


@dataclass(frozen=True)
class Backoff:
    first: float
    longest: float

    def pause(self, failures: int) -> float:
        """Seconds to wait after so many failures in a row."""
        return random.uniform(0.8, 1.0) * min(
            self.longest, self.first * 2.0 ** min(failures - 1, 32)
        )


@dataclass(frozen=True)
class Rate:
    calls: int
    seconds: float


class Pacer:
    """Lets bursts through at once, and delays a call only as long as some rate needs."""

    def __init__(self, each_chat: Sequence[Rate], overall: Sequence[Rate]) -> None:
        self._each_chat = each_chat
        self._overall = overall
        self._horizon = max(rate.seconds for rate in (*each_chat, *overall)) + MARGIN
        self._calls: deque[tuple[float, str]] = deque()

    async def wait(self, chat: str) -> None:
        while (delay := self.claim(chat, time.monotonic())) > 0:  # noqa: ASYNC110
            await asyncio.sleep(delay)

    def claim(self, chat: str, now: float) -> float:
        """Count a call and return 0, or return the seconds until one may be made."""
        while self._calls and self._calls[0][0] < now - self._horizon:
            self._calls.popleft()
        free = max(
            _free_at([at for at, _ in self._calls], self._overall),
            _free_at([at for at, to in self._calls if to == chat], self._each_chat),
        )
        if free > now:
            return free - now
        self._calls.append((now, chat))
        return 0


def _free_at(calls: list[float], rates: Sequence[Rate]) -> float:
    full = (rate for rate in rates if len(calls) >= rate.calls)
    return max((calls[-rate.calls] + rate.seconds + MARGIN for rate in full), default=0)

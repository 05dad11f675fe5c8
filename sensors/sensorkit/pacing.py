"""Keeps calls within a platform's rates."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

# Requests do not all take equally long to arrive, so a platform may see them closer together.
MARGIN = 0.1


@dataclass(frozen=True)
class Rate:
    calls: int
    seconds: float
    only: Callable[[str], bool] = lambda chat: True  # The chats for which it holds.


class Pacer:
    """Lets bursts through at once, and delays a call only as long as some rate needs."""

    def __init__(self, each_chat: Sequence[Rate], overall: Sequence[Rate] = ()) -> None:
        self._each_chat = each_chat
        self._overall = overall
        self._horizon = max((rate.seconds for rate in (*each_chat, *overall)), default=0) + MARGIN
        self._calls: deque[tuple[float, str]] = deque()

    async def wait(self, chat: str) -> None:
        while (delay := self.claim(chat, time.monotonic())) > 0:  # noqa: ASYNC110
            await asyncio.sleep(delay)

    def claim(self, chat: str, now: float) -> float:
        """Count a call and return 0, or return the seconds until one may be made."""
        while self._calls and self._calls[0][0] < now - self._horizon:
            self._calls.popleft()
        free = max(
            _free_at([at for at, _ in self._calls], self._overall, chat),
            _free_at([at for at, to in self._calls if to == chat], self._each_chat, chat),
        )
        if free > now:
            return free - now
        self._calls.append((now, chat))
        return 0


def _free_at(calls: list[float], rates: Sequence[Rate], chat: str) -> float:
    full = (rate for rate in rates if len(calls) >= rate.calls and rate.only(chat))
    return max((calls[-rate.calls] + rate.seconds + MARGIN for rate in full), default=0)

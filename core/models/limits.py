"""An entry's own limits on requests and tokens a minute, and on calls at once."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass


@dataclass(slots=True)
class Charge:
    at: float
    tokens: int  # An estimate, until the caller corrects it.


class Limiter:
    def __init__(self, rpm: int, tpm: int, concurrency: int, period: float = 60) -> None:
        self._rpm, self._tpm, self._period = rpm, tpm, period
        self._slots = asyncio.Semaphore(concurrency) if concurrency else contextlib.nullcontext()
        self._queue = asyncio.Lock()
        self._charges: deque[Charge] = deque()
        self._settled = asyncio.Event()

    @contextlib.asynccontextmanager
    async def admit(self, tokens: int) -> AsyncIterator[Charge]:
        async with self._slots:
            if self._rpm or self._tpm:
                async with self._queue:
                    await self._room_for(tokens)
                    self._charges.append(charge := Charge(time.monotonic(), tokens))
            else:
                charge = Charge(0, tokens)
            try:
                yield charge
            finally:
                self._settled.set()

    async def _room_for(self, tokens: int) -> None:
        """Wait for room. A request that is larger than the whole allowance goes alone."""
        charges = self._charges
        while charges:
            left = charges[0].at + self._period - time.monotonic()
            if left <= 0:
                charges.popleft()
            elif 0 < self._rpm <= len(charges) or (
                self._tpm and tokens + sum(each.tokens for each in charges) > self._tpm
            ):
                self._settled.clear()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._settled.wait(), left)
            else:
                return

"""Cuts a stream into lines, with a limit on their length and on how fast junk may come."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

_CHUNK = 2**16
_HEAD = 256
_JUNK_A_SECOND = 1000


@dataclass(frozen=True)
class TooLong:
    head: bytes


async def lines(stream: asyncio.StreamReader, limit: int) -> AsyncIterator[bytes | TooLong]:
    """Yield each line without its end. Of one past the limit, only the head is kept."""
    pending, skipping = bytearray(), False
    while chunk := await stream.read(_CHUNK):
        pieces = chunk.split(b"\n")
        for number, piece in enumerate(pieces, 1):
            if not skipping:
                pending += piece
            if len(pending) > limit:
                yield TooLong(bytes(pending[:_HEAD]))
                pending, skipping = bytearray(), True
            if number < len(pieces):
                if not skipping:
                    yield bytes(pending)
                pending, skipping = bytearray(), False
            if number % 100 == 0:
                await asyncio.sleep(0)
    if pending:
        yield bytes(pending)


class Throttle:
    """Slows the reading of a flood, and so the sensor that floods, instead of the service."""

    def __init__(self) -> None:
        self._second, self._count = 0, 0

    async def count(self) -> None:
        now = time.monotonic()
        if int(now) != self._second:
            self._second, self._count = int(now), 0
        self._count += 1
        if self._count > _JUNK_A_SECOND:
            await asyncio.sleep(1 - now % 1)

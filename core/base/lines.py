"""Cuts a stream into lines, with a limit on their length and on their weight as JSON."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

from core.base.json_weight import Scale, is_surely_light

HEAD_BYTES = 256
_CHUNK = 2**16
_LEAST_WEIGHT = 32 * 2**20


@dataclass(frozen=True)
class TooLong:
    head: bytes
    is_heavy: bool = False  # Its length is within the limit, but what it would be parsed to is not.


def most_weight(limit: int) -> int:
    """Give what a line may weigh as JSON, if `limit` is how long it may be."""
    return max(limit, _LEAST_WEIGHT)


async def lines(stream: asyncio.StreamReader, limit: int) -> AsyncIterator[bytes | TooLong]:
    """Yield each line without its end. Of one past a limit, only the head is kept."""
    line = _Line(limit)
    while chunk := await stream.read(_CHUNK):
        pieces = chunk.split(b"\n")
        for number, piece in enumerate(pieces, 1):
            if refusal := line.add(piece):
                yield refusal
            if number < len(pieces):
                if not line.is_refused:
                    yield line.take()
                line = _Line(limit)
            if number % 100 == 0:
                await asyncio.sleep(0)
    if line.pending:
        yield line.take()


class _Line:
    def __init__(self, limit: int) -> None:
        self.pending, self.is_refused = bytearray(), False
        self._limit, self._most = limit, most_weight(limit)
        self._scale: Scale | None = None

    def add(self, piece: bytes) -> TooLong | None:
        """Add a piece. If that takes the line past a limit, drop it and give its refusal."""
        if self.is_refused:
            return None
        self.pending += piece
        if self._scale:
            self._scale.add(piece)
        elif not is_surely_light(len(self.pending), self._most):
            self._scale = Scale()
            self._scale.add(bytes(self.pending))
        is_long = len(self.pending) > self._limit
        if not (is_long or (self._scale and self._scale.weight > self._most)):
            return None
        head, self.pending, self.is_refused = self.pending[:HEAD_BYTES], bytearray(), True
        return TooLong(bytes(head), is_heavy=not is_long)

    def take(self) -> bytes:
        whole, self.pending = self.pending, bytearray()
        return bytes(whole)

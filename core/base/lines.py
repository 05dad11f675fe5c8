"""Cuts a stream into lines, with a limit on their length."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass

_CHUNK = 2**16
_HEAD = 256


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

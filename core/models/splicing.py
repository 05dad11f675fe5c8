"""Puts stored pictures into a request while it is sent. Until then, a mark stands for each."""

import secrets
import zlib
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass

from core.base.messages import Picture

ReadPicture = Callable[[Picture], AsyncIterator[bytes]]

_MARK = secrets.token_hex(16)  # It never leaves the process, so no message can hold it.
_ZEROS = memoryview(bytes(2**16))


def mark_of(picture: Picture) -> str:
    return f"{_MARK}{picture.digest}{_MARK}"


def unmarked(marked: bytearray) -> bytearray:
    """Leave of each mark only the picture's digest, which is the same in every process."""
    return marked.replace(_MARK.encode(), b"")


@dataclass(frozen=True)
class Spliced:
    """Bytes with stored pictures in between."""

    parts: list[bytes | Picture]

    @classmethod
    def of(cls, marked: bytes, stored: Mapping[str, Picture]) -> "Spliced":
        """Cut bytes at their marks. `stored` is by digest."""
        pieces = enumerate(marked.split(_MARK.encode()) if stored else [marked])
        return cls([stored[piece.decode()] if place % 2 else piece for place, piece in pieces])

    @property
    def size(self) -> int:
        return sum(part.size if isinstance(part, Picture) else len(part) for part in self.parts)

    def crc(self, before: int) -> int:
        """Continue a CRC-32 over the whole, without reading a picture."""
        for part in self.parts:
            before = _past(part, before) if isinstance(part, Picture) else zlib.crc32(part, before)
        return before

    async def pieces(self, read: ReadPicture) -> AsyncIterator[bytes]:
        for part in self.parts:
            if isinstance(part, Picture):
                async for piece in read(part):
                    yield piece
            else:
                yield part


def _past(picture: Picture, before: int) -> int:
    """Join two CRCs. A CRC is linear, so what came before acts on any data as it does on zeros."""
    shifted = before ^ 0xFFFFFFFF  # zlib inverts the value on its way in and out.
    for start in range(0, picture.size, len(_ZEROS)):
        shifted = zlib.crc32(_ZEROS[: picture.size - start], shifted)
    return shifted ^ 0xFFFFFFFF ^ picture.crc

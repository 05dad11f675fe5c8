"""Keeps the pictures that models are shown, each once, and exactly as it is sent.

Messages name them by digest, so a conversation's bytes do not depend on any file.
"""

import asyncio
import functools
import hashlib
import sqlite3
import time
import zlib
from collections.abc import AsyncIterator, Iterable

from core.base.messages import Picture
from core.base.serialization import dump
from core.store.database import Change, Database

_PIECE_BYTES = 2**19
_NAMED = (
    "SELECT json_extract(value, '$.digest') FROM {0}, json_each({0}.body, '$.{1}')"
    """ WHERE instr({0}.body, '"digest":"') AND json_extract(value, '$.digest') IS NOT NULL"""
)
# The digests of those stored before a time that no message names.
UNUSED = "SELECT digest FROM pictures WHERE at < ? AND digest NOT IN ({})".format(
    " UNION ".join(
        _NAMED.format(*place)
        for place in (
            ("journal", "pictures"),
            ("inbox", "pictures"),
            ("voice_notes", "item.pictures"),
        )
    )
)


class Pictures:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def keep(self, pictures: Iterable[Picture]) -> tuple[Picture, ...]:
        """Store pictures, and give references to them. A full disk holds the caller up.

        They get a commit of their own, since a request may be sent before its message is stored.
        """
        kept = []
        for picture in pictures:
            reference, data = await asyncio.to_thread(_as_stored, picture)
            change = Change().sql(
                "INSERT INTO pictures VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET at = excluded.at",
                *(reference.digest, time.time(), data),
            )
            await self._db.commit_with_retries(change)
            kept.append(reference)
        return tuple(kept)

    async def read(self, picture: Picture) -> AsyncIterator[bytes]:
        """Yield a stored picture's base64, a piece at a time."""
        for start in range(0, picture.size, _PIECE_BYTES):
            yield await self._db.read(functools.partial(_piece, picture, start))


def _as_stored(picture: Picture) -> tuple[Picture, bytes]:
    data = dump(picture.data)[1:-1].encode()
    digest = hashlib.sha256(data).hexdigest()
    return Picture(picture.mime, "", digest, len(data), zlib.crc32(data)), data


def _piece(picture: Picture, start: int, db: sqlite3.Connection) -> bytes:
    length = min(_PIECE_BYTES, picture.size - start)
    row = db.execute("SELECT rowid FROM pictures WHERE digest = ?", (picture.digest,)).fetchone()
    if row is None:  # Removed by hand. The provider refuses this filling, and it is then left out.
        return b"A" * length
    with db.blobopen("pictures", "data", row[0], readonly=True) as blob:
        blob.seek(start)
        return blob.read(length)

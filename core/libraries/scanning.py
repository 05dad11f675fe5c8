"""Has a model write down the libraries' scanned pages, so many a day, for the index."""

import asyncio
import contextlib
import time
from pathlib import Path

from core.base.errors import ToolError
from core.base.rights import OWNER_SPACE
from core.documents.scans import PAGES_AT_ONCE, Scans
from core.libraries.index import Index
from core.libraries.indexing import content_of

_DAY = 86_400
_SESSION = "libraries"  # What `/usage` counts the calls under.


def tried_today(index: Index) -> int:
    """Count the pages that were sent in the last day, and forget those of files that are gone.

    A file that was only renamed finds its pages again until then. Blocks.
    """
    since = time.time() - _DAY
    gone = "tried < ? AND digest NOT IN (SELECT digest FROM documents)"
    if index.rows(f"SELECT 1 FROM scans WHERE {gone} LIMIT 1", since):
        index.execute(f"DELETE FROM scans WHERE {gone}", since)
    return int(index.rows("SELECT count(*) FROM scans WHERE tried >= ?", since)[0][0])


async def read_scans(scans: Scans, index: Index, copy: Path, most: int) -> bool:
    """Have a few pages of one file read, and queue it to be indexed again.

    Says whether any was read. A page that fails waits for a day.
    """
    query = (
        "SELECT digest, path, page FROM scans JOIN documents USING (digest)"
        " WHERE text IS NULL AND tried < ? ORDER BY tried, digest, path, page LIMIT ?"
    )
    rows = await asyncio.to_thread(index.rows, query, time.time() - _DAY, min(most, PAGES_AT_ONCE))
    if not rows:
        return False
    digest, path, _ = rows[0]
    numbers = [row["page"] for row in rows if row["path"] == path]
    texts: dict[int, str] = {}
    with contextlib.suppress(ToolError):  # It has just been changed or removed.
        raw = await asyncio.to_thread(content_of, copy, path, digest)
        pages = await scans.pages(raw, numbers, OWNER_SPACE, _SESSION)
        texts = {number: page.text for number, page in pages.items() if page.is_read}

    def keep(now: float) -> None:
        with index.transaction(write=True) as connection:
            connection.executemany(
                "UPDATE scans SET text = ?, tried = ? WHERE digest = ? AND page = ?",
                [(texts.get(number), now, digest, number) for number in numbers],
            )
            again = "UPDATE documents SET queued = ? WHERE digest = ?"
            connection.executemany(again, [(now, digest)] if texts else [])

    await asyncio.to_thread(keep, time.time())
    return bool(texts)

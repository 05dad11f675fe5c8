"""What has been seen of each feed, and what the gateway has not yet accepted.

An item becomes seen in the transaction that queues it, and a message keeps its id until it is
accepted. So a crash neither loses an item nor repeats one.
"""

import sqlite3
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rss_sensor.items import MOST_ITEMS, Item

DAY = 86_400
KEPT_KEYS = 4 * MOST_ITEMS
FAILURES_TO_TELL = 3
BETWEEN_COMPLAINTS = 7 * DAY

SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS feeds (
    key TEXT PRIMARY KEY,
    etag TEXT NOT NULL DEFAULT '',
    modified TEXT NOT NULL DEFAULT '',
    horizon REAL,                       -- an item dated earlier is old; NULL before the first fetch
    failures INTEGER NOT NULL DEFAULT 0,
    polled REAL NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS seen (feed TEXT NOT NULL, key TEXT NOT NULL, UNIQUE (feed, key));
CREATE TABLE IF NOT EXISTS complaints (feed TEXT PRIMARY KEY, at REAL NOT NULL);
CREATE TABLE IF NOT EXISTS queue (
    batch TEXT NOT NULL, notice INTEGER NOT NULL, text TEXT NOT NULL, message TEXT
);
PRAGMA user_version = 1;
"""


@dataclass(frozen=True)
class Feed:
    id: str  # The gateway's; empty for one of RSS_SUBSCRIPTIONS_JSON.
    name: str
    url: str
    batch: str

    @property
    def key(self) -> str:
        return f"{self.id} {self.url}"

    @property
    def label(self) -> str:
        return " ".join((self.name or self.url).split())[:100]


@dataclass(frozen=True)
class Message:
    id: str
    batch: str
    notice: bool
    text: str


class FeedStore:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        self._db.executescript(SCHEMA)

    def conditions(self, feed: Feed) -> dict[str, str | bool]:
        query = "SELECT etag, modified FROM feeds WHERE key = ?"
        etag, modified = self._db.execute(query, (feed.key,)).fetchone() or ("", "")
        return {"etag": etag, "modified": modified, "first": self._state(feed)[0] is None}

    def unchanged(self, feed: Feed) -> None:
        with self._db:
            self._set(feed, failures=0)

    def fetched(self, feed: Feed, items: Sequence[Item], marks: Mapping[str, str]) -> None:
        """Queue what is new, oldest first. A first fetch has nothing new."""
        with self._db as db:
            horizon, _ = self._state(feed)
            for item in reversed(items):
                rows = [(feed.key, key) for key in item.keys]
                unseen = db.executemany("INSERT OR IGNORE INTO seen VALUES (?, ?)", rows).rowcount
                recent = horizon is not None and (item.date is None or item.date >= horizon)
                if unseen == len(rows) and recent and item.text:
                    self._queue(feed, f"[{feed.label}] {item.text}", notice=False)
            db.execute(
                "DELETE FROM seen WHERE rowid IN"
                " (SELECT rowid FROM seen WHERE feed = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                (feed.key, KEPT_KEYS),
            )
            self._set(
                feed,
                etag=marks.get("etag", ""),
                modified=marks.get("modified", ""),
                horizon=_horizon(items) if horizon is None else horizon,
                failures=0,
            )

    def failed(self, feed: Feed, reason: str, *, lasting: bool) -> None:
        """Count a failure, and queue one notice: at once if it never worked or is `lasting`."""
        with self._db:
            horizon, failures = self._state(feed)
            if failures < FAILURES_TO_TELL:
                failures = FAILURES_TO_TELL if lasting or horizon is None else failures + 1
                if failures == FAILURES_TO_TELL and self._may_complain(feed):
                    self._queue(feed, f"{feed.label}: {reason}", notice=True)
            self._set(feed, failures=failures)

    def forget_all_but(self, feeds: Sequence[Feed]) -> None:
        """Forget the other feeds, after a month: one may be missing through a slip in a file."""
        with self._db as db:
            query = "SELECT key FROM feeds WHERE polled < ?"
            stale = set(db.execute(query, (time.time() - 30 * DAY,)))
            stale -= {(feed.key,) for feed in feeds}
            db.executemany("DELETE FROM feeds WHERE key = ?", stale)
            db.executemany("DELETE FROM seen WHERE feed = ?", stale)

    def messages(self, size: int) -> list[Message]:
        """Pack the queue, each batch into as few messages of `size` bytes as can hold it."""
        with self._db as db:
            filling: dict[tuple[str, int], tuple[str, int]] = {}
            query = "SELECT rowid, batch, notice, text FROM queue WHERE message IS NULL"
            for row, batch, notice, whole in db.execute(f"{query} ORDER BY rowid").fetchall():
                text = whole.encode()[:size].decode(errors="ignore")
                message, free = filling.get((batch, notice), ("", 0))
                if len(text.encode()) > free:
                    message, free = uuid.uuid4().hex, size
                filling[batch, notice] = message, free - len(text.encode()) - 2
                statement = "UPDATE queue SET message = ?, text = ? WHERE rowid = ?"
                db.execute(statement, (message, text, row))
        texts: dict[tuple[str, str, bool], list[str]] = {}
        query = "SELECT message, batch, notice, text FROM queue ORDER BY rowid"
        for message, batch, notice, text in self._db.execute(query):
            texts.setdefault((message, batch, bool(notice)), []).append(text)
        return [Message(*head, "\n\n".join(items)) for head, items in texts.items()]

    def remove(self, message: Message) -> None:
        with self._db as db:
            db.execute("DELETE FROM queue WHERE message = ?", (message.id,))

    def unpack(self, message: Message) -> None:
        with self._db as db:
            db.execute("UPDATE queue SET message = NULL WHERE message = ?", (message.id,))

    def _may_complain(self, feed: Feed) -> bool:
        """Allow one notice a week, so that a feed that comes and goes is not reported each time."""
        now = time.time()
        self._db.execute("DELETE FROM complaints WHERE abs(at - ?) > ?", (now, BETWEEN_COMPLAINTS))
        statement = "INSERT OR IGNORE INTO complaints VALUES (?, ?)"
        return self._db.execute(statement, (feed.key, now)).rowcount == 1

    def _state(self, feed: Feed) -> tuple[float | None, int]:
        query = "SELECT horizon, failures FROM feeds WHERE key = ?"
        return self._db.execute(query, (feed.key,)).fetchone() or (None, 0)

    def _set(self, feed: Feed, **values: object) -> None:
        columns = "".join(f"{column} = ?, " for column in values)
        self._db.execute("INSERT OR IGNORE INTO feeds (key) VALUES (?)", (feed.key,))
        self._db.execute(
            f"UPDATE feeds SET {columns}polled = ? WHERE key = ?",
            (*values.values(), time.time(), feed.key),
        )

    def _queue(self, feed: Feed, text: str, *, notice: bool) -> None:
        self._db.execute("INSERT INTO queue VALUES (?, ?, ?, NULL)", (feed.batch, notice, text))


def _horizon(first: Sequence[Item]) -> float:
    """Choose the date before which an item counts as old, from a feed's first fetch.

    When a feed drops an item, one that is older than all the others may come into view."""
    now = time.time()
    return min((item.date for item in first if item.date and item.date <= now), default=0)

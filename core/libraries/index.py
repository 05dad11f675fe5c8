"""One library's index: an SQLite file with its documents and their passages. Everything blocks.

It is apart from the bot's database because it can be made again. So indexing never holds up that
database's writer, backups leave it out, and a word's weight depends on no other library.
"""

import contextlib
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple, get_args

from core.base.serialization import well_formed
from core.base.texts import Language, Text

# Raise it after a change to the tables, the passages or the terms: every index is then made anew.
FORMAT = 3
PASSAGE_BITS = 20  # A passage's row id is its document's, and then its number.

_TABLES = """
CREATE TABLE IF NOT EXISTS documents (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL UNIQUE,      -- in the copy
    names TEXT NOT NULL,            -- in the source, as JSON
    version TEXT NOT NULL,
    source_id TEXT NOT NULL,
    link TEXT NOT NULL,
    digest TEXT NOT NULL,           -- of its copy; '' if it has none
    size INTEGER NOT NULL,
    queued REAL,                    -- since when its copy waits to be read
    fault TEXT,                     -- names it, and why it or a part cannot be searched
    passages INTEGER NOT NULL DEFAULT 0,
    length INTEGER NOT NULL DEFAULT 0   -- of its passages' terms together
);
CREATE INDEX IF NOT EXISTS waiting ON documents (queued DESC, size) WHERE queued IS NOT NULL;
CREATE INDEX IF NOT EXISTS faulty ON documents (path) WHERE fault IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_digest ON documents (digest);
CREATE INDEX IF NOT EXISTS by_source_id ON documents (source_id) WHERE source_id != '';
-- The terms are split beforehand, so the tokenizer only has to find the spaces.
CREATE VIRTUAL TABLE IF NOT EXISTS passages USING fts5 (
    title, body, place UNINDEXED, text UNINDEXED, tokenize = ascii
);
CREATE TABLE IF NOT EXISTS scans (
    digest TEXT NOT NULL,           -- of the file
    page INTEGER NOT NULL,
    tried REAL NOT NULL DEFAULT 0,  -- when a model was last asked to read it
    text TEXT,
    PRIMARY KEY (digest, page)
);
CREATE TABLE IF NOT EXISTS library (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    passages INTEGER NOT NULL,
    length INTEGER NOT NULL,
    mounts TEXT                     -- see `Folder.mounts`; NULL until the source has been listed
);
INSERT OR IGNORE INTO library VALUES (1, 0, 0, NULL);
CREATE TRIGGER IF NOT EXISTS counted AFTER UPDATE OF passages ON documents BEGIN
    UPDATE library SET passages = passages + new.passages - old.passages,
        length = length + new.length - old.length;
END;
"""


class Entry(NamedTuple):
    """A document as it was last fetched."""

    path: str
    names: str
    version: str
    source_id: str
    link: str
    digest: str
    size: int
    queued: float
    fault: str | None


class Waiting(NamedTuple):
    id: int
    path: str
    digest: str
    queued: float
    fault: str | None


class Counts(NamedTuple):
    documents: int
    waiting: int
    faults: int


class StoredText(Text):
    """A message that was kept in both languages."""

    def __init__(self, stored: str) -> None:
        super().__init__("config.lines", lines=stored)
        self._renderings: dict[str, str] = json.loads(stored)

    def render(self, language: Language) -> str:
        return self._renderings[language]

    @staticmethod
    def store(text: Text) -> str:
        return json.dumps({each: well_formed(text.render(each)) for each in get_args(Language)})


def is_damage(error: sqlite3.Error) -> bool:
    """Tell whether an index has to be made anew: it is broken, or someone has deleted it."""
    name = getattr(error, "sqlite_errorname", "")
    return name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_CANTOPEN"))


class Index:
    """Holds no connection between calls, so an idle library costs no memory."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def create(self) -> None:
        self.path.touch(mode=0o600)
        with self._connected() as connection:
            connection.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {_TABLES} COMMIT;")

    @contextlib.contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Connection]:
        with self._connected() as connection:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection
            connection.execute("COMMIT")

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self.transaction() as connection:
            return connection.execute(query, values).fetchall()

    def execute(self, statement: str, *values: object) -> None:
        with self.transaction(write=True) as connection:
            connection.execute(statement, values)

    def put(self, entries: list[Entry]) -> None:
        """Record fetched documents. One whose content is as it was keeps its passages."""
        with self.transaction(write=True) as connection:
            for entry in entries:
                if connection.execute(
                    "UPDATE documents SET names = ?2, version = ?3, source_id = ?4, link = ?5"
                    " WHERE path = ?1 AND digest = ?6 AND digest != ''",
                    entry[:6],
                ).rowcount:
                    continue
                _remove(connection, entry.path)
                marks = ", ".join("?" * len(entry))
                columns = ", ".join(Entry._fields)
                connection.execute(f"INSERT INTO documents ({columns}) VALUES ({marks})", entry)

    def remove(self, paths: list[str]) -> None:
        with self.transaction(write=True) as connection:
            for path in paths:
                _remove(connection, path)

    def waiting(self, most: int) -> list[Waiting]:
        """List what is to be read: the latest changes first, and of those the small files."""
        query = (
            "SELECT id, path, digest, queued, fault FROM documents WHERE queued IS NOT NULL"
            " ORDER BY queued DESC, size LIMIT ?"
        )
        return [Waiting(*row) for row in self.rows(query, most)]

    def scanned(self, digest: str) -> dict[int, str]:
        """Give the text of a file's scanned pages, as far as a model has read them."""
        query = "SELECT page, text FROM scans WHERE digest = ? AND text IS NOT NULL"
        return {row["page"]: row["text"] for row in self.rows(query, digest)}

    def retry_faults(self, now: float) -> None:
        with self.transaction(write=True) as connection:
            again = "UPDATE documents SET queued = ? WHERE fault IS NOT NULL AND digest != ''"
            connection.execute(again, (now,))
            connection.execute("UPDATE scans SET tried = 0 WHERE text IS NULL")

    def counts(self) -> Counts:
        return Counts(*self.rows("SELECT count(*), count(queued), count(fault) FROM documents")[0])

    def why_absent(self, path: str) -> Text | None:
        rows = self.rows("SELECT fault FROM documents WHERE path = ? AND digest = ''", path)
        return StoredText(rows[0]["fault"]) if rows else None

    def faults(self, most: int, skip: int = 0) -> list[Text]:
        query = "SELECT fault FROM documents WHERE fault IS NOT NULL ORDER BY path LIMIT ?, ?"
        return [StoredText(fault) for (fault,) in self.rows(query, skip, most)]

    @contextlib.contextmanager
    def _connected(self) -> Iterator[Connection]:
        address = f"{self.path.as_uri()}?mode=rw"  # A removed library's is not made again.
        connection = sqlite3.connect(address, uri=True, isolation_level=None, timeout=60)
        with contextlib.closing(connection):
            connection.row_factory = sqlite3.Row
            connection.execute("PRAGMA synchronous = NORMAL")  # What a power cut takes is redone.
            yield connection


def clear_passages(connection: Connection, document: int) -> None:
    span = document << PASSAGE_BITS, ((document + 1) << PASSAGE_BITS) - 1
    connection.execute("DELETE FROM passages WHERE rowid BETWEEN ? AND ?", span)
    connection.execute("UPDATE documents SET passages = 0, length = 0 WHERE id = ?", (document,))


def _remove(connection: Connection, path: str) -> None:
    if row := connection.execute("SELECT id FROM documents WHERE path = ?", (path,)).fetchone():
        clear_passages(connection, row["id"])
        connection.execute("DELETE FROM documents WHERE id = ?", (row["id"],))

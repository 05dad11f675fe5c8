"""Opens the database, and brings it up to date with the numbered files in `migrations/`."""

import hashlib
import sqlite3
import zlib
from pathlib import Path

from core.base.texts import Problem, Text

MIGRATIONS = Path(__file__).parent / "migrations"
_LOG_BYTES = 16 * 2**20  # What the write-ahead log shrinks to after a large transaction.


class NewerStore(Problem):
    """A later version of the program has written the database."""


def connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False, timeout=10)
    connection.row_factory = sqlite3.Row
    return connection


def migrate(path: Path, migrations: Path = MIGRATIONS) -> sqlite3.Connection:
    """Open the database and run the migrations that it lacks.

    Each is one transaction with its version number, so a crash repeats none.
    """
    path.touch(mode=0o600)
    connection = connect(path)
    try:
        if not connection.execute("PRAGMA page_count").fetchone()[0]:
            # So that free pages can be given back a few at a time. Only a new file can be told so.
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA secure_delete = ON")  # Or deleted words stay in free space.
        connection.create_function("sha256", 1, lambda data: hashlib.sha256(data).hexdigest())
        connection.create_function("crc32", 1, zlib.crc32)
        found = connection.execute("PRAGMA user_version").fetchone()[0]
        steps = {int(file.name.partition("_")[0]): file for file in migrations.glob("*.sql")}
        if found > max(steps):
            raise NewerStore(Text("store.newer", path=path, found=found, known=max(steps)))
        for version in sorted(version for version in steps if version > found):
            script = steps[version].read_text("utf-8")
            connection.executescript(
                f"BEGIN IMMEDIATE;\n{script}\nPRAGMA user_version = {version};\nCOMMIT;"
            )
    except BaseException:
        connection.close()
        raise
    return connection

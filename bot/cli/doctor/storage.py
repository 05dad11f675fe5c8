"""The database, the disk, and who may read the home."""

import asyncio
import contextlib
import os
import shlex
import shutil
import sqlite3
import time
from pathlib import Path

from bot.cli.doctor.snapshot import Finding, Level, Snapshot
from bot.cli.setup.import_purrcat import SECRET_FILES
from core.base.texts import Text
from core.config.home import Home
from core.config.settings import MB
from core.config.webhooks import WEBHOOKS_FILE
from core.store.schema import MIGRATIONS

_SECONDS = 45
_LOW_DISK, _FULL_DISK = 500 * MB, 50 * MB


async def modes(snapshot: Snapshot) -> list[Finding]:
    return await asyncio.to_thread(_modes, snapshot.home)


async def database(snapshot: Snapshot) -> list[Finding]:
    return [await asyncio.to_thread(_integrity, snapshot.home.database)]


async def disk(snapshot: Snapshot) -> list[Finding]:
    free = (await asyncio.to_thread(shutil.disk_usage, snapshot.home.root)).free
    if free >= _LOW_DISK:
        return [Finding(Level.OK, Text("doctor.disk", megabytes=free // MB))]
    level = Level.FAULT if free < _FULL_DISK else Level.WARNING
    return [Finding(level, Text("doctor.disk_low", megabytes=free // MB))]


def _modes(home: Home) -> list[Finding]:
    findings = [
        Finding(Level.FAULT, Text("doctor.read_only", path=path))
        for path in (home.root, home.state, home.database)
        if path.exists() and not os.access(path, os.W_OK)
    ]
    private = (*(home.root / name for name in (*SECRET_FILES, WEBHOOKS_FILE)), home.state)
    if exposed := [path for path in private if path.exists() and path.stat().st_mode & 0o077]:
        names = ", ".join(path.name for path in exposed)
        command = shlex.join(["chmod", "go=", *map(str, exposed)])
        warning = Text("doctor.exposed", names=names, command=command)
        findings.append(Finding(Level.WARNING, warning))
    return findings or [Finding(Level.OK, Text("doctor.private"))]


def _integrity(path: Path) -> Finding:
    """Check the database and its version, without making or migrating it."""
    if not path.exists():
        return Finding(Level.OK, Text("doctor.no_database"))
    deadline = time.monotonic() + _SECONDS
    try:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as db:
            db.execute("PRAGMA query_only = ON")
            db.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
            found = db.execute("PRAGMA user_version").fetchone()[0]
            verdict = db.execute("PRAGMA integrity_check(1)").fetchone()[0]
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_INTERRUPT:
            text = Text("doctor.database_slow", seconds=_SECONDS, path=shlex.quote(str(path)))
            return Finding(Level.WARNING, text)
        if isinstance(error, sqlite3.OperationalError):
            return Finding(Level.FAULT, Text("store.failed", path=path, cause=error))
        verdict = str(error)
    if verdict != "ok":
        return Finding(Level.FAULT, Text("store.damaged", path=path, cause=verdict[:200]))
    known = max(int(file.name.partition("_")[0]) for file in MIGRATIONS.glob("*.sql"))
    if found > known:
        return Finding(Level.FAULT, Text("store.newer", path=path, found=found, known=known))
    return Finding(Level.OK, Text("doctor.database", megabytes=round(path.stat().st_size / MB, 1)))

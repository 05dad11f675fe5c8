"""Writing a backup of a home, which may be running. Everything blocks."""

import contextlib
import gzip
import io
import os
import re
import sqlite3
import stat
import tarfile
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO

from bot import bundled
from bot.backups.manifest import (
    ASIDE,
    DATABASE,
    DRAFT,
    FORMAT,
    GZIP_NAME,
    LONGEST_PATH,
    MANIFEST,
    MOST_ENTRIES,
    ROOT,
    Manifest,
    Progress,
)
from bot.service.home_lock import HomeLock
from core.base import disk
from core.base.texts import Problem, Text
from core.config.home import Home

_CHUNK = 2**20
_SQLITE = b"SQLite format 3\0"
_BUSY_SECONDS = 30
_WORKSPACES = ("agent_vm", "workspaces")
_LEFT_OUT = re.compile(
    r"state/(lock|service\.json|purrcat\.db(-\w+)?|[^/]*\.log(\.\d+)?|logs|sandbox|sensors)"
    r"|state/libraries"  # Copies and indexes, which are made again.
    r"|state/mcp-logins"  # A copy would open the accounts, and its tokens work only once.
    r"|(state|sensor/audio)/models"
    r"|(sensor|nodes|skills)/(.*/)?__pycache__"
    rf"|{ASIDE}[^/]*|(.*/)?{re.escape(DRAFT)}[^/]*"
)


@dataclass(frozen=True)
class _Item:
    name: str  # Inside the home.
    path: Path
    status: os.stat_result

    @property
    def top(self) -> str:
        return self.name.partition("/")[0]

    @property
    def size(self) -> int:
        return self.status.st_size if stat.S_ISREG(self.status.st_mode) else 0


@dataclass
class Packed:
    files: int = 0
    missed: dict[str, str] = field(default_factory=dict)  # Names, and why.
    links_out: list[str] = field(default_factory=list)  # What they lead to is not in the backup.


def pack(home: Home, target: Path, progress: Progress) -> Packed:
    """Write a backup to `target`, which appears whole or not at all. Raises `Problem`."""
    if not (home.database.exists() or os.path.lexists(home.root / "settings.json")):
        raise Problem(Text("backup.no_home", home=home.root))
    if any(
        target.is_relative_to((home.root / each).resolve()) for each in (*_WORKSPACES, "skills")
    ):
        raise Problem(Text("backup.within_reach", file=target))
    try:
        with tempfile.TemporaryDirectory(prefix=DRAFT, dir=target.parent) as scratch:
            draft = Path(scratch, "backup")
            draft.touch(0o600)
            with draft.open("wb") as file:
                with (
                    gzip.GzipFile(GZIP_NAME, "wb", 6, file) as zipped,
                    tarfile.open(fileobj=zipped, mode="w") as archive,
                ):
                    packed = _Packer(home, archive, Path(scratch), progress).run()
                file.flush()
                os.fsync(file)
            draft.replace(target)
    except OSError as error:
        raise Problem(Text("backup.unwritable", file=target, cause=error.strerror)) from None
    return packed


class _Packer:
    def __init__(
        self, home: Home, archive: tarfile.TarFile, scratch: Path, progress: Progress
    ) -> None:
        self._home, self._archive, self._scratch, self._progress = home, archive, scratch, progress
        self._packed = Packed()
        self._beside_databases: set[str] = set()
        self._done = self._total = 0

    def run(self) -> Packed:
        """Pack everything, in an order that keeps the parts in step. A sensor's cursor is no newer
        than the database, so no message is skipped; any other file is no older, so all that the
        database names is there."""
        home = self._home
        running = HomeLock(home).address() is not None
        manifest = Manifest(
            format=FORMAT, version=bundled.VERSION, created=time.time(), running=running
        )
        self._put(tarfile.TarInfo(MANIFEST), io.BytesIO(manifest.model_dump_json().encode()))
        database = [_Item(DATABASE, path, path.stat()) for path in [home.database] if path.exists()]
        for count, item in enumerate((*database, *_contents(home, {}))):
            if count >= MOST_ENTRIES:
                raise Problem(Text("backup.too_many", limit=MOST_ENTRIES))
            self._total += item.size
        secrets = str(home.run_secrets.relative_to(home.root))  # The database names these too.

        def is_early(item: _Item) -> bool:
            return item.top in ("sensor", "state") and item.name != secrets

        for item in _contents(home, {}):
            if is_early(item):
                self._add(item)
        for item in database:
            self._add_database(item)
        for item in _contents(home, self._packed.missed):
            if not is_early(item):
                self._add(item)
        return self._packed

    def _add(self, item: _Item) -> None:
        info = _header(item)
        if stat.S_ISDIR(item.status.st_mode):
            info.type = tarfile.DIRTYPE
            self._archive.addfile(info)
        elif stat.S_ISREG(item.status.st_mode):
            if item.name not in self._beside_databases:
                self._add_file(item)
        elif leads_to := disk.link_target(item.path):
            info.type, info.linkname = tarfile.SYMTYPE, leads_to
            self._archive.addfile(info)
            is_a_persons = item.top in _WORKSPACES and item.name != item.top
            real = Path(os.path.realpath(item.path))
            if not is_a_persons and not real.is_relative_to(self._home.root):
                self._packed.links_out.append(item.name)

    def _add_file(self, item: _Item) -> None:
        """Add a file through a copy: a tar entry begins with its size, which may yet change."""
        with contextlib.ExitStack() as stack:
            try:
                file = stack.enter_context(disk.opened(item.path))
                head = file.read(64)
                file.seek(0)
            except OSError as error:
                if not isinstance(error, FileNotFoundError):
                    self._packed.missed[item.name] = str(error.strerror)
                return
            if item.top not in _WORKSPACES:
                if head.startswith(GZIP_NAME.encode(), 10):  # An earlier backup.
                    return
                if head.startswith(_SQLITE):
                    stack.close()  # Closing a file later would give up SQLite's locks on it.
                    self._add_database(item)
                    return
            copy = stack.enter_context(
                tempfile.SpooledTemporaryFile(_CHUNK, dir=str(self._scratch))
            )
            left = os.fstat(file.fileno()).st_size
            while chunk := file.read(min(left, _CHUNK)):
                left -= copy.write(chunk)
            self._put(_header(item), copy)
            self._packed.files += 1

    def _add_database(self, item: _Item) -> None:
        """Add a snapshot, which is of one moment and, in WAL mode, holds up no writer."""
        copy, deadline = self._scratch / "database", time.monotonic() + _BUSY_SECONDS

        def give_up(status: int, remaining: int, total: int) -> None:
            is_locked = status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
            if is_locked and time.monotonic() > deadline:
                raise sqlite3.OperationalError("database is locked")

        try:
            with (
                contextlib.closing(sqlite3.connect(item.path)) as source,
                contextlib.closing(sqlite3.connect(copy)) as snapshot,
            ):
                source.backup(snapshot, progress=give_up)
        except sqlite3.Error as error:
            is_full = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
            if item.name == DATABASE or is_full:
                raise Problem(Text("backup.no_snapshot", path=item.path, cause=error)) from None
            self._packed.missed[item.name] = str(error)
        else:
            with copy.open("rb") as file:
                self._put(_header(item), file)
            self._packed.files += 1
        copy.unlink(missing_ok=True)
        self._beside_databases |= {f"{item.name}-{each}" for each in ("wal", "shm", "journal")}

    def _put(self, info: tarfile.TarInfo, content: IO[bytes]) -> None:
        info.size = content.seek(0, os.SEEK_END)
        content.seek(0)
        self._content = content
        self._archive.addfile(info, self)

    def read(self, size: int = -1, /) -> bytes:
        """Feed the archive a chunk, so that a large file shows progress too."""
        chunk = self._content.read(size)
        self._done += len(chunk)
        self._progress(min(self._done, self._total), self._total)
        return chunk


def _contents(home: Home, missed: dict[str, str]) -> Iterator[_Item]:
    """List the home, each folder before its contents, and follow no link.

    What fails goes into `missed`, with why."""
    ahead = [(PurePosixPath(), home.root.resolve())]
    while ahead:
        inside, folder = ahead.pop()
        try:
            entries = sorted(disk.entries(folder))
        except FileNotFoundError:
            continue
        except OSError as error:
            missed[str(inside)] = str(error.strerror)
            continue
        for each, status in entries:
            name, path = str(inside / each), folder / each
            if name == "state":  # Even if it has been moved to another disk: it holds the database.
                path = path.resolve()
                status = path.stat()
            if _LEFT_OUT.fullmatch(name):
                continue
            if len(os.fsencode(name)) > LONGEST_PATH:
                missed[name] = "File name too long"
            elif stat.S_ISDIR(status.st_mode):
                yield _Item(name, path, status)
                ahead.append((inside / each, path))
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                yield _Item(name, path, status)


def _header(item: _Item) -> tarfile.TarInfo:
    info = tarfile.TarInfo(f"{ROOT}/{item.name}")
    info.mode, info.mtime = item.status.st_mode & 0o777, int(item.status.st_mtime)
    return info

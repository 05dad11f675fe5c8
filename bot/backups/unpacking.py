"""Reading a backup. Every entry is judged before anything is done with it. Everything blocks."""

import contextlib
import gzip
import json
import os
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from bot.backups.manifest import (
    DATABASE,
    FORMAT,
    LONGEST_PATH,
    MANIFEST,
    MOST_ENTRIES,
    ROOT,
    Manifest,
    Progress,
)
from core.base.texts import Problem, Text

_CHUNK = 2**20
_KINDS = (tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE)


class _Bounded(gzip.GzipFile):
    """Refuses large reads: `tarfile` reads an extended header whole, whatever size it claims."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= _CHUNK:
            raise tarfile.ReadError
        return super().read(size)


class Backup:
    def __init__(self, file: IO[bytes], name: str, room: int) -> None:
        """Wrap an open backup, which may unpack to `room` bytes."""
        self._file, self.name, self._room = file, name, room
        self._size = 0

    def check(self, progress: Progress) -> Manifest:
        """Read all of it, and write nothing. Raises `Problem`."""
        length = os.fstat(self._file.fileno()).st_size
        with self._opened() as (manifest, archive):
            for _ in self._entries(archive):
                progress(self._file.tell(), length)
        return manifest

    def unpack(self, folder: Path, progress: Progress) -> None:
        """Unpack it into an empty folder, after `check`. Raises `Problem` or `OSError`."""
        total = self._size
        with self._opened() as (_, archive):
            for name, entry in self._entries(archive):
                path = folder / name
                if entry.isdir():
                    path.mkdir(entry.mode & 0o777 | 0o700)
                elif entry.issym():
                    path.symlink_to(entry.linkname)
                elif content := archive.extractfile(entry):
                    with path.open("xb") as file:
                        shutil.copyfileobj(content, file, _CHUNK // 4)
                    path.chmod(entry.mode & 0o777)
                    with contextlib.suppress(OverflowError, ValueError):
                        os.utime(path, (entry.mtime, entry.mtime))
                progress(self._size, total)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[Manifest, tarfile.TarFile]]:
        self._file.seek(0)
        if self._file.read(2) != b"\x1f\x8b":
            raise Problem(Text("backup.not_a_backup", file=self.name))
        self._file.seek(0)
        try:
            with _Bounded(fileobj=self._file) as zipped, tarfile.TarFile(fileobj=zipped) as archive:
                yield self._manifest(archive), archive
                # To the end, where the checksum is. A bad header also looks like the last one.
                if len(rest := zipped.read(_CHUNK)) == _CHUNK or rest.strip(b"\0"):
                    raise tarfile.ReadError
        except EOFError:
            raise Problem(Text("backup.cut_short", file=self.name)) from None
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, ValueError, RecursionError):
            raise Problem(Text("backup.damaged", file=self.name)) from None

    def _manifest(self, archive: tarfile.TarFile) -> Manifest:
        first = archive.next()
        content = first and first.name == MANIFEST and first.isreg() and archive.extractfile(first)
        if not content:
            raise Problem(Text("backup.not_a_backup", file=self.name))
        match data := json.loads(content.read(2**16)):
            case {"format": int(number)} if number > FORMAT:
                raise Problem(Text("backup.newer", file=self.name))
        return Manifest.model_validate(data)

    def _entries(self, archive: tarfile.TarFile) -> Iterator[tuple[str, tarfile.TarInfo]]:
        """Yield the entries. Each must lie in an earlier folder, so none is behind a link."""
        folders, seen, self._size = {""}, set[str](), 0
        while entry := archive.next():
            root, _, name = entry.name.partition("/")
            parent, _, last = name.rpartition("/")
            if (
                root != ROOT
                or name.startswith("/")
                or last in ("", ".", "..")
                or parent not in folders
                or name in seen
                or "\0" in name + entry.linkname
                or len(os.fsencode(name)) > LONGEST_PATH
                or entry.type not in _KINDS
                or entry.sparse is not None
                or entry.size < 0
                or (name.lower() == "state" and not entry.isdir())
                or (name.lower().startswith(DATABASE) and not entry.isreg())
            ):
                shown = ascii(entry.name[:200])
                raise Problem(Text("backup.bad_entry", file=self.name, entry=shown))
            seen.add(name)
            folders.update([name] if entry.isdir() else ())
            self._size += entry.size
            if len(seen) > MOST_ENTRIES:
                raise Problem(Text("backup.too_many", limit=MOST_ENTRIES))
            if self._size > self._room:
                raise Problem(Text("backup.no_room", file=self.name, free=self._room // 2**20))
            yield name, entry
        if not seen:
            raise tarfile.ReadError

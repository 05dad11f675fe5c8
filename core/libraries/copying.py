"""A library's copy of its documents, which is all that tools and sandboxes see. It blocks.

A file is written before its row, and removed before its row. So whatever a kill leaves, the next
listing or `Copy.check` puts right.
"""

import contextlib
import hashlib
import json
import os
import shutil
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from core.base import disk
from core.config.files import decode
from core.libraries.index import Index
from core.libraries.source import Document, Listing
from core.workspace.paths import folded
from core.workspace.workspace import safe_name

IsBlocked = Callable[[tuple[str, ...]], bool]

_REMOVED_AT_ONCE = 200


@dataclass
class Differences:
    """What makes a copy equal to a listing."""

    gone: list[str]
    changed: list[tuple[str, Document]]
    new: list[tuple[str, Document]]
    blocked: int
    size: int  # Of the files that are not gone.


class Copy:
    def __init__(self, folder: Path) -> None:
        self.folder, self.files, self.index = folder, folder / "files", Index(folder / "index.db")

    def create(self) -> None:
        self.files.mkdir(parents=True, exist_ok=True)
        self.index.create()

    def discard_index(self) -> None:
        for path in self.folder.glob(f"{self.index.path.name}*"):
            path.unlink()

    def compare(self, listing: Listing, is_blocked: IsBlocked, *, retry: bool) -> Differences:
        """Find what differs. With `retry`, so does what could not be fetched last time."""
        open_ones = [each for each in listing.documents if not is_blocked(each.names)]
        wanted = _by_path(open_ones)
        found = Differences([], [], [], len(listing.documents) - len(open_ones), 0)
        with self.index.transaction() as connection:
            query = "SELECT path, names, version, digest, size FROM documents"
            for path, names, version, digest, size in connection.execute(query):
                if document := wanted.pop(path, None):
                    is_retried = retry and not digest and not document.fault
                    if version != version_of(document) or is_retried:
                        found.changed.append((path, document))
                elif not _is_below(tuple(json.loads(names)), listing.unreachable):
                    found.gone.append(path)
                    continue
                found.size += size
        found.new += wanted.items()
        return found

    def document(self, path: str) -> Document | None:
        """Give a document as it was listed when it was fetched."""
        rows = self.index.rows("SELECT names, version FROM documents WHERE path = ?", path)
        return Document(tuple(json.loads(rows[0][0])), *json.loads(rows[0][1])) if rows else None

    def write(self, path: str, content: bytes) -> None:
        disk.write(self.files / path, [content], mode=0o444)

    def unlink(self, path: str) -> None:
        """Remove a file, and the folders that this empties."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            (self.files / path).unlink()
        with contextlib.suppress(OSError):
            for parent in PurePosixPath(path).parents[:-1]:
                (self.files / parent).rmdir()

    def remove(self, paths: list[str]) -> None:
        for path in paths:  # All of them first: on a full disk, this makes room for the rest.
            self.unlink(path)
        for start in range(0, len(paths), _REMOVED_AT_ONCE):
            self.index.remove(paths[start : start + _REMOVED_AT_ONCE])

    def check(self, is_blocked: IsBlocked) -> None:
        """Remove what is blocked, files that have no row, and rows whose files are missing."""
        present, ahead = set[str](), [""]
        while ahead:
            folder = ahead.pop()
            for name, found in disk.entries(self.files / folder):
                if stat.S_ISDIR(found.st_mode):
                    ahead.append(f"{folder}{name}/")
                else:
                    present.add(folder + name)
        unwanted = []
        with self.index.transaction() as connection:
            query = "SELECT path, names, digest FROM documents"
            for path, names, digest in connection.execute(query):
                if is_blocked(tuple(json.loads(names))) or (digest and path not in present):
                    unwanted.append(path)
                elif digest:
                    present.remove(path)
        self.remove([*present.union(unwanted)])

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.folder).free


def version_of(document: Document) -> str:
    """Give what is stored as a version. It also changes when another document takes the path."""
    return json.dumps([document.version, document.id, document.link])


def _is_below(names: tuple[str, ...], folders: Iterable[tuple[str, ...]]) -> bool:
    return any(names[: len(folder)] == folder for folder in folders)


def _by_path(documents: list[Document]) -> dict[str, Document]:
    """Give each document a harmless path of its own, which stays the same between listings."""
    documents = sorted(documents, key=lambda each: (each.names, each.id))
    paths = ["/".join(map(_file_name, each.names)) or "_" for each in documents]
    folders = {path.rpartition("/")[0] for path in paths} - {""}
    taken = {folded(up) for each in folders for up in (Path(each), *Path(each).parents)}
    found = {}
    for path, document in zip(paths, documents, strict=True):
        if folded(path) in taken:
            mark = hashlib.sha256(json.dumps([document.names, document.id]).encode()).hexdigest()
            stem, ending = os.path.splitext(path)  # noqa: PTH122
            path = f"{stem}-{mark[:8]}{ending}"
        taken.add(folded(path))
        found[path] = document
    return found


def _file_name(name: str) -> str:
    if not name.isprintable():
        with contextlib.suppress(UnicodeError):  # An archive from Chinese Windows leaves GBK names.
            name = decode(os.fsencode(name))[0]
    return safe_name(name.replace("/", "_")) or "_"

"""A change to files as data: what each path held before it, and holds after. Everything blocks."""

import contextlib
import errno
import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from core.base import disk
from core.base.errors import ToolError
from core.workspace.paths import Place

Content = Callable[[], Iterable[bytes]]
CHUNK = 2**20


@dataclass(frozen=True)
class Node:
    """What is at a path. Two are equal if they hold the same."""

    kind: Literal["file", "folder", "link"]
    value: str = ""  # A file's digest, or a link's target.
    size: int = field(default=0, compare=False)
    mode: int | None = field(default=None, compare=False)
    modified: int | None = field(default=None, compare=False)

    @classmethod
    def holding(cls, data: bytes) -> "Node":
        return cls("file", hashlib.sha256(data).hexdigest(), len(data))

    @classmethod
    def at(cls, place: Place, most: int) -> "Node | None":
        """Describe a place. A file of over `most` bytes is not read through, and equals none."""
        with disk.explained(place.shown):
            if not (found := disk.status(place.real)):
                return None
            if stat.S_ISDIR(found.st_mode):
                return cls("folder", mode=found.st_mode)
            if stat.S_ISLNK(found.st_mode):
                return cls("link", disk.link_target(place.real) or "")
        digest = hashlib.sha256()
        for chunk in _chunks(place, most + 1):
            digest.update(chunk)
        size = min(found.st_size, most)
        return cls("file", digest.hexdigest(), size, found.st_mode, found.st_mtime_ns)


@dataclass(frozen=True)
class Item:
    path: str  # As shown to the model, so that it stays true if the home is moved.
    before: Node | None
    after: Node | None

    @property
    def is_link(self) -> bool:
        return any(node and node.kind == "link" for node in (self.before, self.after))

    @property
    def sizes(self) -> list[int]:
        return [node.size if node else 0 for node in (self.before, self.after)]


@dataclass(frozen=True)
class Step:
    action: str
    paths: list[str]  # Those that the call was about.
    items: list[Item]  # In the order in which they are changed.
    renames: bool = False  # After the items, the first path is renamed to the second.


def _chunks(place: Place, most: int) -> Iterator[bytes]:
    with disk.explained(place.shown), disk.opened(place.real) as file:
        while chunk := file.read(min(CHUNK, most)):
            most -= len(chunk)
            yield chunk


def content_of(place: Place, node: Node) -> Iterator[bytes]:
    """Read a file, and raise unless it is still what `node` says and what was counted."""
    digest, size = hashlib.sha256(), 0
    for chunk in _chunks(place, node.size + 1):
        digest.update(chunk)
        size += len(chunk)
        yield chunk
    if (digest.hexdigest(), size) != (node.value, node.size):
        raise ToolError(f"{place.shown} is being changed by something else. Try again later.")


def put(place: Place, old: Node | None, new: Node | None, content: Content) -> None:
    """Make a place that holds `old` hold `new`."""
    name = place.real.name
    with disk.explained(place.shown), disk.folder(place.real.parent, make=bool(new)) as parent:
        if old and old.kind == "folder":
            try:
                os.rmdir(name, dir_fd=parent)
            except OSError as error:
                if error.errno != errno.ENOTEMPTY:  # What somebody has put in it since stays.
                    raise
        elif old and not (new and old.kind == new.kind == "file"):
            os.unlink(name, dir_fd=parent)
        if new is None:
            return
        if new.kind == "folder":
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, (new.mode or 0o777) & 0o777 | 0o700, dir_fd=parent)
        elif new.kind == "link":
            os.symlink(new.value, name, dir_fd=parent)
        else:
            disk.write(place.real, content(), mode=new.mode)
            if new.modified is not None:
                with contextlib.suppress(OSError):
                    times = (new.modified, new.modified)
                    os.utime(name, ns=times, dir_fd=parent, follow_symlinks=False)

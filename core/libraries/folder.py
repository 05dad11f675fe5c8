"""A folder as a library's source. No link in it is followed."""

import asyncio
import os
import re
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from core.base import disk
from core.base.texts import Problem, Text
from core.config.home import Home
from core.libraries.source import MOST_DOCUMENTS, Document, Listing, Unavailable
from core.workspace.paths import real_path
from core.workspace.private import PrivatePaths, route

Names = tuple[str, ...]

# Hidden files, Office's lock files, unfinished downloads, and what systems keep in a share.
_CLUTTER = re.compile(
    r"\..*|~\$.*|.*(~|\.(tmp|crdownload|part))|thumbs\.db|desktop\.ini|@eadir|#recycle|#snapshot"
    r"|\$recycle\.bin|system volume information|__macosx|lost\+found",
    re.IGNORECASE | re.DOTALL,
)
_DEEPEST = 32


def require_allowed(home: Home, folder: Path) -> None:
    """Raise `Problem` for the home, what is in it, and what holds it. Blocks."""
    private, real = PrivatePaths(home), real_path(folder)
    # A link on the way that stands in a workspace leads wherever a command likes.
    if any(map(private.covers, (real, *route(folder)))):
        raise Problem(Text("libraries.private_folder"))
    if real_path(home.root).is_relative_to(real):
        raise Problem(Text("libraries.holds_home"))


def require_readable(home: Home, folder: Path) -> None:
    """Raise `Problem` unless a folder could be a library's source now. Blocks."""
    require_allowed(home, folder)
    try:
        next(folder.iterdir(), None)
    except OSError as error:
        raise Problem(Text("libraries.no_folder", cause=error.strerror)) from None


@dataclass
class Folder:
    home: Home
    path: Path
    file_bytes: Callable[[], int]
    is_blocked: Callable[[Names], bool]
    is_own: bool = False  # It is the bot's, and holds the files that were sent for the library.
    # The identity of the folder, and of each mount in it, when it last held anything. One that is
    # found empty with another identity is a bare mount point, and not a folder that was emptied.
    mounts: dict[str, str] = field(default_factory=dict)
    pause: float = 15

    async def list(self) -> Listing:
        try:
            return await asyncio.to_thread(self._list)
        except Problem as problem:
            raise Unavailable(problem.text) from None
        except OSError as error:
            raise Unavailable(Text("libraries.folder_away", cause=error.strerror)) from None

    async def fetch(self, document: Document) -> bytes:
        def read() -> bytes:
            with disk.opened(self._root.joinpath(*document.names)) as file:
                return file.read(self.file_bytes() + 1)

        try:
            return await asyncio.to_thread(read)
        except (FileNotFoundError, NotADirectoryError):  # The next listing shows what became of it.
            raise Unavailable(Text("libraries.changing")) from None
        except OSError as error:
            raise Problem(Text("libraries.cannot_open", cause=error.strerror)) from None

    def _list(self) -> Listing:
        if self.is_own:
            self.path.mkdir(parents=True, exist_ok=True)
        else:
            require_allowed(self.home, self.path)
        self._root, private = real_path(self.path), None if self.is_own else PrivatePaths(self.home)
        listing, mounts, seen = Listing(), dict[str, str](), 0
        ahead: list[tuple[Names, os.stat_result, int]] = [((), self._root.stat(), -1)]
        while ahead:
            names, status, parents_device = ahead.pop()
            key, is_empty = "/".join(names), True
            try:
                for name, found in disk.entries(self._root.joinpath(*names)):
                    if (seen := seen + 1) > 2 * MOST_DOCUMENTS:
                        raise Problem(Text("libraries.too_many_files", limit=MOST_DOCUMENTS))
                    if _CLUTTER.fullmatch(name) or (private and private.owns(found)):
                        continue
                    below, is_empty = (*names, name), False
                    if not stat.S_ISDIR(found.st_mode) or len(below) > _DEEPEST:
                        listing.documents.append(self._document(below, found))
                    elif self.is_blocked(below):
                        listing.documents.append(Document(below, ""))  # To be counted, only.
                    elif not (private and private.covers(self._root.joinpath(*below))):
                        ahead.append((below, found, status.st_dev))
            except OSError as error:
                if not names:
                    raise
                if isinstance(error, PermissionError):  # It was closed on purpose.
                    fault = Text("libraries.cannot_open", cause=error.strerror)
                    listing.documents.append(Document(names, "closed", fault=fault))
                else:
                    listing.unreachable[names] = Text("libraries.folder_away", cause=error.strerror)
                continue
            identity = f"{status.st_dev}:{status.st_ino}"
            if is_empty and self.mounts.get(key, identity) != identity:
                listing.unreachable[names] = Text("libraries.unmounted")
            elif status.st_dev != parents_device and not (is_empty or self.is_own):
                mounts[key] = identity
        if () in listing.unreachable:
            raise Problem(listing.unreachable[()])
        for key, identity in self.mounts.items():
            steps = tuple(key.split("/"))
            if any(steps[: len(away)] == away for away in listing.unreachable):
                mounts[key] = identity
        self.mounts = mounts
        return listing

    def _document(self, names: Names, found: os.stat_result) -> Document:
        if stat.S_ISLNK(found.st_mode):
            return Document(names, "link", fault=Text("libraries.link"))
        if stat.S_ISDIR(found.st_mode):
            return Document(names, "deep", fault=Text("libraries.deep", limit=_DEEPEST))
        if not stat.S_ISREG(found.st_mode):
            return Document(names, "special", fault=Text("libraries.special"))
        if found.st_size > (limit := self.file_bytes()):
            return Document(names, f"over {limit}", fault=Text("libraries.huge", limit=limit))
        # The change time shows an edit that kept the size and the date, and new permissions.
        return Document(names, f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}")

"""The one way in which any part of the service opens a file in a chat's workspace."""

import contextlib
import hashlib
import re
import shutil
import stat
from collections.abc import Callable
from pathlib import PurePosixPath

from core.base import disk
from core.base.errors import ToolError
from core.base.rights import Space
from core.base.texts import Text
from core.config.home import Home
from core.config.settings import Settings
from core.workspace.libraries import Copies
from core.workspace.paths import MOUNT, Place, View, Zone
from core.workspace.private import PrivatePaths
from core.workspace.provenance import UPLOADS

_MOST_ENTRIES = 200_000
_SPOOLED_BYTES = 2**20
_BLOCK = 4096
# Control characters, halves of characters, and the marks that make a name read backwards.
_UNFIT = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")


class Workspace:
    """Opens files by a relative path or one in /agent_vm. It blocks, and raises `ToolError`."""

    def __init__(
        self,
        home: Home,
        space: Space,
        settings: Callable[[], Settings],
        copies: Copies | None = None,
    ) -> None:
        """Given the `copies` of the chat's libraries, it reads their files too."""
        self._home, self._space, self._settings, self._copies = home, space, settings, copies

    def read(self, path: str) -> bytes:
        place = self._find(path)
        return disk.read(place.real, place.shown, self._settings().limits.file_bytes)

    def snapshot(self, path: str) -> bytes | disk.Spool:
        """Read a file to be stored a little later. A large one waits on the disk."""
        if len(content := self.read(path)) <= _SPOOLED_BYTES:
            return content
        with disk.explained(path):
            return disk.Spool(self._home.state, content)

    def write(self, path: str, data: bytes) -> str:
        """Write a file, and return its path as the sandbox sees it."""
        place = self._find_writable(path)
        with disk.explained(place.shown):
            old = disk.status(place.real)
            self.require_room(len(data) - (old.st_size if old else 0))
            disk.write(place.real, [data])
        return place.shown

    def add(self, path: str, data: bytes, *, keep_name: bool = False) -> str:
        """Write a file whose name somebody else chose. The name is made harmless, and numbered if
        another file has it; with `keep_name`, the file goes into a numbered folder instead. The
        same content under the same name is stored once."""
        steps = re.split(r"[/\\]", path.removeprefix(f"{MOUNT}/"))
        *folders, name = [safe for step in steps if (safe := safe_name(step))] or ["file"]
        folder = self._find_writable("/".join([".", *folders[:8]]))
        view, wanted = View(self._home, self._space), PurePosixPath(name)
        # A messenger may call every picture "image.png", so numbers alone would not do for long.
        digest = hashlib.sha256(data).hexdigest()
        for mark in ("", *(f"-{n}" for n in range(2, 10)), f"-{digest[:8]}", f"-{digest[:32]}"):
            place = view.child(folder, f"{wanted.stem}{mark}{wanted.suffix}")
            if keep_name and mark:
                place = view.child(view.child(folder, f"again{mark}"), name)
            if place.zone is Zone.WORKSPACE and self._store(place, data):
                return place.shown
        raise ToolError(Text("files.no_free_name", name=name, folder=folder.shown))

    def latest_uploads(self, most: int) -> list[str]:
        """List the paths of the files that were last sent to the chat, newest first, and only the
        newest of each name."""
        ahead = [(View(self._home, self._space).exact(f"{MOUNT}/{UPLOADS}"), 0)]
        found: list[tuple[float, str, str]] = []
        for folder, depth in ahead:
            with contextlib.suppress(OSError):
                for name, status in disk.entries(folder.real):
                    if _UNFIT.search(name):
                        continue
                    if stat.S_ISREG(status.st_mode):
                        found.append((status.st_mtime, name, folder.below(name).shown))
                    elif stat.S_ISDIR(status.st_mode) and depth < 2:
                        ahead.append((folder.below(name), depth + 1))
        newest: dict[str, str] = {}
        for _, name, path in sorted(found, reverse=True):
            newest.setdefault(name, path)
        return list(newest.values())[:most]

    def usage(self) -> int:
        """Count the bytes in its files. A tree that cannot be measured counts as over the quota."""
        root = View(self._home, self._space).workspace.real
        over = self._settings().limits.workspace_bytes + 1
        total, count, ahead = 0, 0, [(root, 0)]
        while ahead:
            path, depth = ahead.pop()
            try:
                disk.unlock(path)
                for name, found in disk.entries(path):
                    count += 1
                    if count > _MOST_ENTRIES or depth > disk.DEEPEST:
                        return max(total, over)
                    if stat.S_ISDIR(found.st_mode):
                        ahead.append((path / name, depth + 1))
                    elif stat.S_ISREG(found.st_mode):
                        total += max(found.st_size, found.st_blocks * 512 - _BLOCK)  # Or reserved.
            except PermissionError:
                return max(total, over)
            except OSError:  # A command has just removed or replaced it.
                continue
        return total

    def spare_disk(self) -> int:
        """Count what its disk has free beyond the reserve for the owner and the database."""
        root = self._home.workspace(self._space)
        nearest = next(path for path in (root, *root.parents) if path.exists())
        return shutil.disk_usage(nearest).free - self._settings().limits.disk_reserve_bytes

    def require_room(self, growth: int) -> None:
        quota = self._settings().allowance(self._space).workspace_bytes
        if growth <= 0 or quota is None:
            return
        if self.usage() + growth > quota:
            raise ToolError(Text("files.no_room", growth=growth, quota=quota))
        if growth > self.spare_disk():
            raise ToolError(Text("files.disk_reserve"))

    def _store(self, place: Place, data: bytes) -> bool:
        with disk.explained(place.shown):
            if disk.status(place.real) is None:
                self.require_room(len(data))
                with contextlib.suppress(FileExistsError):
                    disk.write(place.real, [data], replace=False)
                    return True
        with contextlib.suppress(ToolError):
            return disk.read(place.real, place.shown, len(data)) == data
        return False

    def _find(self, path: str) -> Place:
        view = View(self._home, self._space, self._copies)
        place = view.resolve(path)
        if place.zone is Zone.HOST or (
            view.is_elsewhere(place) and PrivatePaths(self._home).covers(place.real)
        ):
            raise ToolError(Text("files.leads_out", path=path))
        return place

    def _find_writable(self, path: str) -> Place:
        place = self._find(path)
        if place.zone is Zone.SKILLS:
            raise ToolError(Text("files.skills_folder"))
        if place.zone is Zone.LIBRARY:
            raise ToolError(Text("libraries.read_only", path=place.shown))
        if place.shown == MOUNT:
            with disk.explained(MOUNT), disk.folder(place.real, make=True):
                pass
        return place


def safe_name(name: str) -> str:
    """Make harmless a file's name that somebody else chose. Gives "" if nothing is left."""
    name = _UNFIT.sub("_", name[:1000]).strip()
    if not name.strip("."):
        return ""
    suffix = PurePosixPath(name).suffix
    suffix = suffix if len(suffix.encode()) <= 16 else ""
    return name.removesuffix(suffix).encode()[:180].decode(errors="ignore") + suffix

"""The paths that no tool may reach, whatever `file.json` says."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from core.config.home import Home
from core.workspace.paths import folded, real_path

# The last is macOS's second name for every user's files, which would slip past the rules.
_SYSTEM = ("/proc", "/sys", "/dev", "/System/Volumes/Data")
# How many levels of each folder in the home the owner may have linked to somewhere else.
_LEVELS = {"agent_vm": 0, "libraries": 1, "skills": 0, "state": 1, "workspaces": 1}
_CONFIGURATION_LEVELS = 2


class PrivatePaths:
    """The home, whatever its links lead to, and the kernel's folders. Everything blocks."""

    def __init__(self, home: Home) -> None:
        owned = [home.root, *_contents(home.root)]
        named = {*map(Path, _SYSTEM), real_path(home.root), Path.home() / ".purrcat"}
        for path in owned:
            if path == home.root or path.is_symlink():
                named |= {real_path(path), *(stop for stop in route(path) if stop.is_symlink())}
        self._names = {folded(path) for path in named}
        # A mount or a hard link gives a file a second name, but not a second identity.
        self._identities = {_identity(real_path(path)) for path in owned} - {None}
        self._covered: dict[Path, bool] = {}

    def names(self, path: Path) -> bool:
        """Answer as `covers` does, without a look at the disk."""
        return any(folded(each) in self._names for each in (path, *path.parents))

    def owns(self, found: os.stat_result) -> bool:
        """Tell whether a file or folder is one of the home's, under whatever name."""
        return (found.st_dev, found.st_ino) in self._identities

    def covers(self, path: Path) -> bool:
        if folded(path) in self._names or _identity(path) in self._identities:
            return True
        if path.parent not in self._covered:
            self._covered[path.parent] = path != path.parent and self.covers(path.parent)
        return self._covered[path.parent]


def route(path: Path) -> set[Path]:
    """List the names that are looked up on the way to `path`. A link there can redirect it."""
    stops: set[Path] = set()
    ahead = [path]
    while ahead:
        path = ahead.pop()
        for step in (path, *path.parents):
            stop = real_path(step.parent) / step.name
            if stop not in stops:
                stops.add(stop)
                with contextlib.suppress(OSError):
                    ahead.append(stop.parent / stop.readlink())
    return stops


def _contents(folder: Path, levels: int | None = None) -> Iterator[Path]:
    with contextlib.suppress(OSError):
        for path in folder.iterdir():
            yield path
            left = _LEVELS.get(path.name, _CONFIGURATION_LEVELS) if levels is None else levels - 1
            if left:
                yield from _contents(path, left)


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino

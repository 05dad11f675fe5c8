"""Paths as the model writes them, and where they really lead."""

import functools
import os
import unicodedata
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from core.base import disk
from core.base.errors import ToolError
from core.base.rights import Space
from core.config.home import Home
from core.workspace.libraries import FOLDER, Copies, frame

MOUNT = "/agent_vm"
LIBRARIES = f"{MOUNT}/{FOLDER}"
_MOST_LINKS = 40


class Zone(Enum):
    WORKSPACE = auto()
    SKILLS = auto()
    LIBRARY = auto()
    HOST = auto()


@dataclass(frozen=True)
class Place:
    real: Path
    shown: str  # What the model calls it.
    zone: Zone

    def below(self, name: str) -> "Place":
        return Place(self.real / name, f"{self.shown.rstrip('/')}/{name}", self.zone)


def real_path(path: str | Path) -> Path:
    """Resolve links. Unlike `Path.resolve`, this puts up with a loop of them."""
    return Path(os.path.realpath(path))


def folded(path: str | Path) -> str:
    """Give a key that is equal for all the spellings that macOS or Windows take for one name."""
    return unicodedata.normalize("NFC", str(path).casefold())


def host(path: Path) -> Place:
    return Place(path, str(path), Zone.HOST)


class View:
    """One chat's view: the host, with its workspace at /agent_vm and the skills and its
    libraries inside that. It finds places and allows nothing. Blocks."""

    def __init__(self, home: Home, space: Space, copies: Copies | None = None) -> None:
        self._copies = copies or {}
        self.libraries = Place(frame(home, copies), LIBRARIES, Zone.LIBRARY) if copies else None
        self.workspace = Place(real_path(home.workspace(space)), MOUNT, Zone.WORKSPACE)
        self.skills = Place(real_path(home.root / "skills"), f"{MOUNT}/skills", Zone.SKILLS)

    def child(self, folder: Place, name: str) -> Place:
        place = folder.below(name)
        if place.shown == MOUNT or place.real == self.workspace.real:
            return self.workspace
        if place.shown == self.skills.shown:
            return self.skills
        if self.libraries and place.shown == LIBRARIES:
            return self.libraries
        if folder == self.libraries and name in self._copies:
            return Place(self._copies[name], place.shown, Zone.LIBRARY)
        # Only the owner can have linked a skill in from elsewhere.
        if folder == self.skills and os.path.lexists(place.real / "SKILL.md"):
            return Place(real_path(place.real), place.shown, Zone.SKILLS)
        return place

    def is_elsewhere(self, place: Place) -> bool:
        """Tell whether a place is on the host, or in a skill that is linked in from there."""
        if place.zone is Zone.SKILLS:
            return not place.real.is_relative_to(self.skills.real)
        return place.zone is Zone.HOST

    def exact(self, shown: str) -> Place:
        """Find the place that was once shown under this name, wherever links would lead now."""
        return functools.reduce(self.child, reversed(_steps(shown)), host(Path("/")))

    def resolve(self, path: str, *, follow: bool = True, host_links: bool = False) -> Place:
        """Find where `path` leads, whether or not anything is there. Without `follow`, a link at
        its end stands for itself. Without `host_links`, the answer tells nothing about the host."""
        _check_spelling(path)
        if path == "~" or path.startswith("~/"):
            path = f"{MOUNT}{path[1:]}"  # As in the sandbox.
        trail = [host(Path("/")) if path.startswith("/") else self.workspace]
        ahead, links = _steps(path), 0
        while ahead:
            name = ahead.pop()
            if name == "..":
                left = trail.pop()
                trail = trail or [host(left.real.parent)]
                continue
            place = self.child(trail[-1], name)
            looks = (ahead or follow) and (host_links or place.zone is not Zone.HOST)
            target = disk.link_target(place.real) if looks else None
            if target is None:
                trail.append(place)
                continue
            links += 1
            if links > _MOST_LINKS:
                raise ToolError(f"{path} is a loop of links. Use the path of the file itself.")
            ahead += _steps(target)
            if target.startswith("/"):
                trail = [host(Path("/"))]
        return trail[-1]


def _steps(path: str) -> list[str]:
    return [name for name in reversed(path.split("/")) if name not in ("", ".")]


def _check_spelling(path: str) -> None:
    if len(path) > disk.LONGEST_PATH or path.count("/") > disk.DEEPEST:
        raise ToolError(
            f"A path may have {disk.LONGEST_PATH} characters and {disk.DEEPEST} folders at most."
        )
    if any(char == "\0" or "\ud800" <= char <= "\udfff" for char in path):
        raise ToolError("The path holds a character that no file name can have. Remove it.")

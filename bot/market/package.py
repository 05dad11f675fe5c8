"""The files of an install, held in memory until they have been checked."""

import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from bot.market.kinds import ARCHIVES, Kind
from core.base.chat import inline
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.named_files import loose_key

Files = dict[str, bytes]  # By relative path, with forward slashes.

PASTED_FILE = "JSON"  # What errors call text that came in no file.
MOST_ENTRIES = 10_000
CLUTTER = frozenset({".git", ".venv", "node_modules", "__pycache__", "__MACOSX", ".DS_Store"})
_DEEPEST = 32


@dataclass(frozen=True)
class Download:
    files: Files = field(repr=False)
    name: str  # What its source calls it.
    is_named: bool = False  # That name is settled, whatever the files say.

    def pick(self, kind: Kind, fits: Callable[[PurePosixPath], bool]) -> PurePosixPath:
        """Find the one file that the install is about: the highest that fits."""
        paths = [PurePosixPath(name) for name in self.files]
        if len(paths) == 1 and paths[0].suffix.lower() in ("", ".txt", *kind.suffixes):
            return paths[0]
        found = [p for p in paths if p.suffix.lower() in kind.suffixes and fits(p)]
        found = [p for p in found if not any(s.startswith(".") for s in p.parts)] or found
        if not found:
            wanted = "SKILL.md" if kind is Kind.SKILL else f"*{kind.suffixes[0]}"
            raise Problem(Text("installs.holds_none", kind=kind.label, wanted=wanted))
        depth = min(len(path.parts) for path in found)
        found = [path for path in found if len(path.parts) == depth]
        key = loose_key(self.name)
        named = [p for p in found if key in (loose_key(p.stem), loose_key(p.parent.name))]
        if len(found) > 1 and len(named) != 1:
            names = inline(", ".join(sorted(map(str, found))), 400)
            raise Problem(Text("installs.holds_several", kind=kind.label, names=names))
        return (named or found)[0]

    def around(self, path: PurePosixPath) -> Files:
        """Give the files of the folder that holds this one."""
        return below(self.files, "/".join(path.parts[:-1]))


@dataclass(frozen=True)
class Package:
    """The files of an install: checked, and ready to go into the home."""

    kind: Kind
    name: str
    files: Files = field(repr=False)
    runs: str = field(default="", repr=False)  # The code that it brings, for a person to read.
    facts: tuple[Text, ...] = ()  # What else they should know before they agree.
    warnings: tuple[Text, ...] = ()

    @property
    def sha256(self) -> str:
        """Hash its one file, or else the lines which `sha256sum` prints for its files."""
        hashes = {name: hash_of(self.files[name]) for name in sorted(self.files)}
        lines = "".join(f"{digest}  {name}\n" for name, digest in hashes.items())
        return next(iter(hashes.values())) if len(hashes) == 1 else hash_of(lines.encode())


class FileCollector:
    """Collects files as they are read from an archive or a folder, within the limits."""

    def __init__(self, limit: int) -> None:
        self.files: Files = {}
        self.room = self._limit = limit
        self._entries = 0

    def admit(self, name: str) -> str:
        """Count an entry, and give its plain path, or "" if it is left out. Raises `Problem`."""
        self._entries += 1
        if self._entries > MOST_ENTRIES:
            raise too_many()
        path = inner_path(name)
        return "" if CLUTTER.intersection(path.split("/")) or "/._" in f"/{path}" else path

    def add(self, path: str, content: bytes) -> None:
        self.room -= len(content)
        if self.room < 0:
            raise too_large(self._limit)
        if self.files.setdefault(path, content) != content:
            raise Problem(Text("installs.entry_twice", name=inline(path)))


def inner_path(name: str) -> str:
    """Normalise an entry's path. Raises `Problem` for one that could lead out of its folder."""
    steps = [step for step in re.split(r"[/\\]", name) if step not in ("", ".")]
    if re.match(r"[/\\]|[A-Za-z]:", name) or ".." in steps:
        raise Problem(Text("installs.leaves_folder", name=inline(ascii(name)[1:-1])))
    if len(steps) > _DEEPEST or not all(len(s) <= 255 and _is_plain(s) for s in steps):
        raise Problem(Text("installs.odd_entry", name=inline(ascii(name)[1:-1]), limit=_DEEPEST))
    return "/".join(steps)


def below(files: Files, folder: str) -> Files:
    prefix = f"{folder}/" if folder else ""
    return {
        name.removeprefix(prefix): raw for name, raw in files.items() if name.startswith(prefix)
    }


def stem_of(file: str) -> str:
    """Make a package's name of a file's, without what a browser adds to a second copy."""
    suffix = next((each for each in (*ARCHIVES, ".git") if file.lower().endswith(each)), None)
    stem = file[: -len(suffix)] if suffix else PurePosixPath(file).stem
    return "-".join(re.sub(r" ?\(\d+\)$", "", stem).split())


def as_file(data: Json) -> bytes:
    return f"{json.dumps(data, ensure_ascii=False, indent=2)}\n".encode()


def hash_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def too_large(limit: int) -> Problem:
    return Problem(Text("installs.too_large", limit=limit))


def too_many() -> Problem:
    return Problem(Text("installs.too_many", limit=MOST_ENTRIES))


def not_a_file(name: str) -> Problem:
    return Problem(Text("installs.link", name=inline(name)))


def _is_plain(step: str) -> bool:
    return "".join(step.split(" ")).replace("\u3000", "").replace("\u202f", "").isprintable()

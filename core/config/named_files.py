"""Folders of files that people use by name: paradigms, graphs, node types and skills."""

import asyncio
import functools
import logging
import os
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from core.base.texts import Problem, Text
from core.config.document import Bounds
from core.config.files import Report, stamp_of
from core.config.home import write_atomically
from core.config.settings import Settings

T = TypeVar("T")
log = logging.getLogger(__name__)

_MOST_REPORTED = 10


def name_key(name: str) -> str:
    """Give what is equal for all the ways in which a person may type one name."""
    return unicodedata.normalize("NFKC", name[:300]).strip().casefold()


def loose_key(name: str) -> str:
    """Give a `name_key` in which `_` and `-` are the same too."""
    return name_key(name).replace("_", "-")


def is_name(word: str) -> bool:
    """Tell whether a new file may have this name: one step of a path, one word of a command."""
    return re.fullmatch(r"\w[\w.-]{0,63}", word) is not None


def paths_in(folder: Path) -> list[Path]:
    """List a folder in order, without hidden files and the temporary files of editors."""
    try:
        names = os.listdir(folder)  # noqa: PTH208 (several times quicker)
    except OSError:
        return []
    return [folder / name for name in sorted(names) if name[0] not in ".~#" and name.isprintable()]


def folders_in(folder: Path) -> list[Path]:
    """List the folders in a folder, without those like `__MACOSX` and `__pycache__`."""
    paths = (path for path in paths_in(folder) if not path.name.startswith("__"))
    return [path for path in paths if os.path.isdir(path)]  # noqa: PTH112 (it never raises)


def keep_copy(copy: Path, source: str, shown: str) -> None:
    """Write a valid version for `NamedFiles._recall`, unless it is there already. Blocks."""
    try:
        if not copy.is_file() or copy.read_bytes() != source.encode():
            write_atomically(copy, source.encode())
    except OSError as error:
        log.warning("Could not keep a copy of %s: %s", shown, error)


@dataclass(frozen=True)
class NamedFile:
    name: str
    path: Path  # A file, or a folder of files that belong together.
    shown: str  # What messages call it.
    bundled: bool = False


@dataclass(frozen=True)
class Reading(Generic[T]):
    file: NamedFile
    value: T | None  # The last version that was valid.
    problem: Problem | None  # Why the file is not that version.
    stamp: object
    conditions: object


class NamedFiles(ABC, Generic[T]):
    """Finds one kind of named file, in the home and among the bundled ones that it may replace.

    A file is read when it is first wanted, and again once it has changed. A broken edit leaves
    the last valid version at hand, and the owner hears of it once. A subclass says where its
    files are (`_find_in`), how one is read (`_read`) and what to report (`_remarks`).
    """

    def __init__(
        self,
        folder: Path,
        settings: Callable[[], Settings],
        report: Report,
        bundled: Path | None = None,
    ) -> None:
        self._folder, self._bundled_folder = folder, bundled
        self._settings, self._report = settings, report
        self._readings: dict[Path, Reading[T]] = {}
        self._lock = asyncio.Lock()

    @abstractmethod
    def _find_in(self, folder: Path) -> Iterable[tuple[str, Path]]:
        """List the names and their paths. Of two with one key, the first is used."""

    @abstractmethod
    def _read(self, file: NamedFile) -> T:
        """Read one file. Runs off the event loop, and raises `Problem`."""

    @abstractmethod
    def _remarks(self, reading: Reading[T]) -> Sequence[Text]:
        """Give what the owner is told about a new version of a file."""

    def _key(self, name: str) -> str:
        """Give what two names share if they mean the same file."""
        return name

    def _stamp(self, file: NamedFile) -> object:
        """Give a value that changes whenever the file does."""
        return stamp_of(file.path)

    def _conditions(self) -> object:
        """Give whatever else a reading depends on."""
        return self._bounds

    def _recall(self, file: NamedFile) -> T | None:
        """Give a valid version from before the start, for a file that is broken now."""
        return None

    def _forget(self, file: NamedFile) -> None:
        """Drop what is known of a deleted file, so that a new one of its name starts afresh."""
        self._readings.pop(file.path, None)

    @property
    def _bounds(self) -> Bounds:
        return self._settings().limits.bounds

    @functools.cached_property
    def _bundled(self) -> dict[str, NamedFile]:
        return self._listed(self._bundled_folder) if self._bundled_folder else {}

    def _scan(self) -> dict[str, NamedFile]:
        """List the files that there are now, by key. Blocks."""
        files = self._bundled | self._listed(self._folder)
        for reading in list(self._readings.values()):
            known = reading.file
            if not known.bundled and files.get(self._key(known.name)) != known:
                self._forget(known)
        return files

    async def _load(self, file: NamedFile) -> Reading[T]:
        """Give a file's reading. If it has not changed, this costs only its stamp."""
        known = self._readings.get(file.path)
        if known and (known.stamp, known.conditions) == (self._stamp(file), self._conditions()):
            return known
        return (await self._load_all([file]))[0]

    async def _load_all(self, files: Iterable[NamedFile] | None = None) -> list[Reading[T]]:
        """Give the readings of these files, or of all that there are, and report what is new."""
        remarks: list[Text] = []

        def load() -> list[Reading[T]]:
            wanted = self._scan().values() if files is None else files
            return [self._refreshed(file, remarks) for file in wanted]

        async with self._lock:
            readings = await asyncio.to_thread(load)
            self._readings.update((reading.file.path, reading) for reading in readings)
        if len(remarks) > _MOST_REPORTED:
            remarks[_MOST_REPORTED:] = [Text("config.more", count=len(remarks) - _MOST_REPORTED)]
        if remarks:
            self._report(Text("config.lines", lines=remarks))
        return readings

    def _refreshed(self, file: NamedFile, remarks: list[Text]) -> Reading[T]:
        old = self._readings.get(file.path)
        stamp, conditions = self._stamp(file), self._conditions()
        if old and (old.stamp, old.conditions) == (stamp, conditions):
            return old
        try:
            new = Reading(file, self._read(file), None, stamp, conditions)
        except Problem as problem:
            valid = old.value if old else self._recall(file)
            # The frames of a traceback would keep the whole text in memory.
            new = Reading(file, valid, problem.with_traceback(None), stamp, conditions)
        if not old or old.stamp != stamp or (new.problem and not old.problem):
            remarks += self._remarks(new)
        return new

    def _listed(self, folder: Path) -> dict[str, NamedFile]:
        files: dict[str, NamedFile] = {}
        for name, path in self._find_in(folder):
            shown = self._folder.name + str(path).removeprefix(str(folder))
            file = NamedFile(name, path, shown, bundled=folder is not self._folder)
            files.setdefault(self._key(name), file)
        return files

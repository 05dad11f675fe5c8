"""The paradigms that there are: the home's, and the bundled ones that those do not replace."""

import asyncio
import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from core.base.chat import inline
from core.base.texts import Problem, Text
from core.config.document import Bounds, check_size
from core.config.files import Report, not_in_use, read_text, write_text
from core.config.home import Home
from core.config.named_files import (
    NamedFile,
    NamedFiles,
    Reading,
    is_name,
    keep_copy,
    name_key,
    paths_in,
)
from core.config.schema import suggestion
from core.paradigm.actions import Actions
from core.paradigm.parsing import Version, read_paradigm
from core.paradigm.runner import Runner

DEFAULT = "default"
_DEFAULT_FILE = "PARADIGM"
BUNDLED = Path(__file__).with_name("bundled")
_SUFFIX = re.compile(r"\.ya?ml$", re.IGNORECASE)


class UnknownParadigm(Problem):
    pass


@dataclass(frozen=True)
class Entry:
    name: str
    version: Version | None  # The one in use; none if the file has never been valid.
    bundled: bool
    problem: Text | None = None  # Why the home's file is not that version.


class Paradigms(NamedFiles[Version]):
    """Finds paradigms, and keeps a copy of each last valid version across restarts."""

    def __init__(self, home: Home, report: Report, actions: Actions) -> None:
        super().__init__(home.root / "paradigms", actions.settings, report, BUNDLED)
        self._actions, self.soul = actions, actions.sources.soul
        self._copies = home.state / "paradigms"
        self._runners: dict[str, tuple[Version, Version, Runner]] = {}

    def names(self) -> list[str]:
        """List the names, with the default first."""
        return [file.name for file in self._in_order()]

    async def entries(self) -> list[Entry]:
        return [await self._entry(file) for file in self._in_order()]

    async def find(self, name: str) -> Entry:
        """Look a paradigm up by its name. Raises `UnknownParadigm`."""
        if file := self._scan().get(paradigm_key(name)):
            return await self._entry(file)
        hint = suggestion(name, self.names())
        raise UnknownParadigm(Text("paradigms.unknown", name=inline(name), hint=hint))

    async def save(self, name: str, source: str) -> Entry:
        """Check a paradigm and write it. Raises `Problem`, and then nothing has changed."""
        if not is_name(name):
            raise Problem(Text("paradigms.bad_name"))
        known = self._scan().get(paradigm_key(name))
        path = known.path if known and not known.bundled else self._folder / new_file_name(name)
        shown, bounds = f"paradigms/{path.name}", self._bounds

        def write() -> None:
            check_size(shown, len(source.encode()), bounds)
            read_paradigm(shown, source, bounds)
            write_text(path, shown, source)

        await asyncio.to_thread(write)
        return await self.find(name)

    async def hooks_for(self, name: str | None) -> Runner | None:
        """Give the hooks of a named paradigm, or of the default. None if it cannot be used."""
        key = paradigm_key(name or DEFAULT)
        file = self._scan().get(key)
        entry = await self._entry(file) if file else None
        if not entry or not (version := entry.version):
            return None
        usual = await self._prompt_source(version)
        known = self._runners.get(key)
        if not known or known[:2] != (version, usual):
            runner = Runner(entry.name, version, usual, self._actions)
            known = self._runners[key] = version, usual, runner
        return known[2]

    async def hooks_of(self, name: str, source: str) -> Runner:
        """Give the hooks of a paradigm that is given as text. Raises `Problem`."""
        version = await asyncio.to_thread(read_paradigm, name, source, self._bounds)
        return Runner(name, version, await self._prompt_source(version), self._actions)

    def _in_order(self) -> list[NamedFile]:
        files = self._scan()
        return [files.pop(DEFAULT), *(files[key] for key in sorted(files))]

    async def _prompt_source(self, version: Version) -> Version:
        """Pick the first with a system prompt: itself, the home's default, the bundled one."""
        if version.paradigm.hooks.on_build_system_prompt is not None:
            return version
        own = (await self._load(self._scan()[DEFAULT])).value
        if own and own.paradigm.hooks.on_build_system_prompt is not None:
            return own
        bundled = (await self._load(self._bundled[DEFAULT])).value
        assert bundled
        return bundled

    async def _entry(self, file: NamedFile) -> Entry:
        """Describe a file. If it has never been valid, a bundled one of its name stands in."""
        reading = await self._load(file)
        problem = reading.problem.text if reading.problem else None
        if not reading.value and (bundled := self._bundled.get(paradigm_key(file.name))):
            reading = await self._load(bundled)
        return Entry(file.name, reading.value, reading.file.bundled, problem)

    def _find_in(self, folder: Path) -> list[tuple[str, Path]]:
        return paradigm_files(folder)

    def _key(self, name: str) -> str:
        return paradigm_key(name)

    def _read(self, file: NamedFile) -> Version:
        bounds = Bounds() if file.bundled else self._bounds
        version = read_paradigm(file.shown, read_text(file.path, file.shown, bounds), bounds)
        if not file.bundled:
            keep_copy(self._copies / file.path.name, version.source, file.shown)
        return version

    def _remarks(self, reading: Reading[Version]) -> Sequence[Text]:
        if reading.problem:
            return [not_in_use(reading.file.shown, reading.problem.text, kept=bool(reading.value))]
        return reading.value.warnings if reading.value and not reading.file.bundled else ()

    def _recall(self, file: NamedFile) -> Version | None:
        with contextlib.suppress(Problem):
            if source := read_text(self._copies / file.path.name, file.shown, self._bounds):
                return read_paradigm(file.shown, source, self._bounds)
        return None

    def _forget(self, file: NamedFile) -> None:
        super()._forget(file)
        with contextlib.suppress(OSError):
            (self._copies / file.path.name).unlink()


def paradigm_files(folder: Path) -> list[tuple[str, Path]]:
    """List a folder's paradigms by name. Of two with one name, `.yaml` comes before `.yml`."""
    paths = [path for path in paths_in(folder) if _SUFFIX.search(path.name)]
    return [(DEFAULT if paradigm_key(path.name) == DEFAULT else path.stem, path) for path in paths]


def paradigm_key(name: str) -> str:
    """Give what is equal for all the ways in which a person may type one paradigm's name."""
    key = _SUFFIX.sub("", name_key(name))
    return DEFAULT if key == _DEFAULT_FILE.casefold() else key


def new_file_name(name: str) -> str:
    """Give the name of the file for a paradigm that has none yet."""
    return f"{_DEFAULT_FILE if paradigm_key(name) == DEFAULT else _SUFFIX.sub('', name)}.yaml"

"""`skills/<name>/SKILL.md`, in the Agent Skills format."""

import asyncio
import itertools
import json
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from core.base.errors import ToolError
from core.base.texts import Problem, Text
from core.config.document import Bounds, Document, fault, parse_yaml
from core.config.files import Report, Stamp, read_text, stamp_of
from core.config.home import Home
from core.config.named_files import NamedFile, NamedFiles, Reading, folders_in, loose_key, paths_in
from core.config.schema import fold_keys, suggestion
from core.config.settings import Settings

LONGEST_SKILL = 512 * 1024  # Bytes that the model gets whole.

_FILE = "SKILL.md"
_CHECK_SECONDS = 1.0
_ALL_SUMMARIES_BYTES, _SUMMARY_BYTES, _SHORTEST_SUMMARY = 2048, 160, 40
_MOST_NAMED = 1000
_LONGEST_NAME = 64
_LONGEST_DESCRIPTION = 1024
_MOST_FILES = 50
_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)
_TYPED_COLON = re.compile(r"^(name|description)[:：][ \u00a0\u3000]*", re.MULTILINE | re.IGNORECASE)
_BARE_DESCRIPTION = re.compile(r"^(description: +)([^\s\"'|>].*)$", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    folder: Path
    warnings: tuple[Text, ...] = ()


class Skills(NamedFiles[Skill]):
    """Finds skills. A broken one has no last valid version, as it is read at each use."""

    def __init__(self, home: Home, report: Report, settings: Callable[[], Settings]) -> None:
        super().__init__(home.root / "skills", settings, report)
        self.faults: Mapping[str, Text] = {}  # By folder: why it is not a skill.
        self._adopted: list[Reading[Skill]] = []
        self._skills: Mapping[str, Skill] = {}
        self._listing = ""
        self._folder_stamp: Stamp = None
        self._due = 0.0
        self._checking = asyncio.Lock()

    async def current(self) -> Mapping[str, Skill]:
        """Give the skills by name. A new folder counts at once, and an edit within a second."""
        async with self._checking:  # Turns that begin together share one scan.
            if time.monotonic() >= self._due or stamp_of(self._folder) != self._folder_stamp:
                await self.refresh()
        return self._skills

    async def refresh(self) -> None:
        stamp = stamp_of(self._folder)
        readings = await self._load_all()
        self._folder_stamp, self._due = stamp, time.monotonic() + _CHECK_SECONDS
        if readings != self._adopted:
            self._adopt(readings)

    async def listing(self) -> str:
        """List the skills for the prompt."""
        await self.current()
        return self._listing

    async def read(self, name: str) -> str:
        """Give the model a skill's instructions, and where its files are. Raises `ToolError`."""
        await self.refresh()
        skills = self._skills.values()
        known = {loose_key(skill.folder.name): skill for skill in skills}
        known |= {loose_key(skill.name): skill for skill in skills}
        problem = {loose_key(key): text for key, text in self.faults.items()}.get(loose_key(name))
        if skill := self._skills.get(name) or known.get(loose_key(name)):
            try:
                return await asyncio.to_thread(_present, skill, self._bounds)
            except Problem as error:
                problem = error.text
        if problem:
            raise ToolError(f"This skill is broken, and only the owner can mend it. {problem}")
        hint = suggestion(name, self._skills)
        raise ToolError(f'There is no skill "{name}".{hint} Search(route="skill") finds skills.')

    def _adopt(self, readings: list[Reading[Skill]]) -> None:
        faults = {each.file.name: each.problem.text for each in readings if each.problem}
        valid = [each.value for each in readings if each.value and not each.problem]
        skills: dict[str, Skill] = {}
        # Of two skills with one name, the one in the folder of that name keeps it.
        for skill in sorted(valid, key=lambda each: each.name != each.folder.name):
            if (first := skills.setdefault(skill.name, skill)) is not skill:
                taken = Text("skills.name_taken", name=skill.name, folder=first.folder.name)
                faults[skill.folder.name] = why = fault(_shown(skill.folder / _FILE), None, taken)
                if str(why) != str(self.faults.get(skill.folder.name)):
                    self._report(Text("skills.not_in_use", fault=why))
        self._adopted, self.faults, self._skills = readings, faults, dict(sorted(skills.items()))
        self._listing = _list(self._skills)

    def _find_in(self, folder: Path) -> list[tuple[str, Path]]:
        return [(each.name, each) for each in folders_in(folder)]

    def _stamp(self, file: NamedFile) -> object:
        return stamp_of(file.path / _FILE) or stamp_of(_file_in(file.path))

    def _read(self, file: NamedFile) -> Skill:
        if not self._stamp(file):
            raise Problem(fault(file.shown, None, Text("skills.no_file")))
        path = _file_in(file.path)
        return parse_skill(_shown(path), _source(path, self._bounds), file.path, self._bounds)

    def _remarks(self, reading: Reading[Skill]) -> Sequence[Text]:
        if not reading.stamp:  # The folder may still be being copied.
            return ()
        if reading.problem:
            return [Text("skills.not_in_use", fault=reading.problem.text)]
        return reading.value.warnings if reading.value else ()


def _file_in(folder: Path) -> Path:
    """Find a skill's file, in any letter case."""
    found = (path for path in paths_in(folder) if path.name.lower() == _FILE.lower())
    return next(found, folder / _FILE)


def _source(path: Path, bounds: Bounds) -> str:
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(path.parent)):
        raise Problem(fault(_shown(path), None, Text("skills.link_out")))
    return read_text(path, _shown(path), bounds)


def _split(shown: str, source: str, bounds: Bounds) -> tuple[Document, str]:
    """Split a skill's text into the front matter and the instructions."""
    parts = _FENCE.split(source, maxsplit=2)
    if len(parts) < 3 or parts[0].strip():
        raise Problem(fault(shown, 1, Text("skills.no_front_matter")))
    if len(parts[1]) > 2**16:
        raise Problem(fault(shown, 1, Text("skills.long_front_matter", limit=2**16)))
    header = parts[0] + _TYPED_COLON.sub(r"\1: ", parts[1])  # Keeps the line numbers.
    try:
        return parse_yaml(shown, header, bounds), parts[2].strip()
    except Problem:
        # Many published skills have a colon in an unquoted description, which YAML forbids.
        header = _BARE_DESCRIPTION.sub(
            lambda line: line[1] + json.dumps(line[2], ensure_ascii=False), header
        )
        return parse_yaml(shown, header, bounds), parts[2].strip()


def parse_skill(shown: str, source: str, folder: Path, bounds: Bounds) -> Skill:
    """Read the text of a SKILL.md, which messages call `shown`. Raises `Problem`."""
    header, instructions = _split(shown, source, bounds)
    data = fold_keys(header.data, ("name", "description")) if isinstance(header.data, dict) else {}
    name, description = _one_line(data.get("name")), _one_line(data.get("description"))
    if not description:
        raise Problem(header.fault(["description"], Text("skills.no_description")))
    warnings = []
    if not re.fullmatch(rf"[a-z0-9-]{{1,{_LONGEST_NAME}}}", name):
        name = name if 0 < len(name) <= _LONGEST_NAME else folder.name
        warnings.append(header.fault(["name"], Text("skills.odd_name", name=name)))
    if len(description) > _LONGEST_DESCRIPTION:
        what = Text("skills.long_description", limit=_LONGEST_DESCRIPTION)
        warnings.append(header.fault(["description"], what))
    if len(instructions.encode()) > LONGEST_SKILL:
        warnings.append(fault(shown, None, Text("skills.too_long", limit=LONGEST_SKILL // 1024)))
    return Skill(name, description[:_LONGEST_DESCRIPTION], folder, tuple(warnings))


def _one_line(value: object) -> str:
    text = str(value) if isinstance(value, str | int | float) else ""
    return " ".join(text.split())


def _list(skills: Mapping[str, Skill]) -> str:
    """Name every skill, with an equal share of the room for descriptions while that is of use."""
    descriptions = {name: skill.description.encode() for name, skill in skills.items()}
    for share in range(_SUMMARY_BYTES, _SHORTEST_SUMMARY - 1, -8):
        if sum(min(len(each), share) for each in descriptions.values()) <= _ALL_SUMMARIES_BYTES:
            return "\n".join(
                f"- {name}: {each[:share].decode(errors='ignore')}{'…' * (len(each) > share)}"
                for name, each in descriptions.items()
            )
    names = list(skills)[:_MOST_NAMED]
    names += ["and more"] * (len(skills) > _MOST_NAMED)
    return f'{", ".join(names)}\nSearch(route="skill") finds skills by what they do.'


def _present(skill: Skill, bounds: Bounds) -> str:
    path = _file_in(skill.folder)
    instructions = _split(_shown(path), _source(path, bounds), bounds)[1]
    files = list(itertools.islice(_files_beside(path), _MOST_FILES + 1))
    if len(files) > _MOST_FILES:
        files[-1] = "and more"
    if skill.folder.is_symlink():
        place = "Its folder is a link, so the sandbox cannot see its files."
    else:
        place = f"Its folder in the sandbox is /agent_vm/skills/{skill.folder.name} (read-only)"
        place += f", with: {', '.join(files)}" if files else "."
    return f"Skill {skill.name}: {skill.description}\n{place}\n\n{instructions}"


def _files_beside(path: Path) -> Iterator[str]:
    for folder, below, names in os.walk(path.parent):
        below[:] = sorted(name for name in below if not name.startswith((".", "__", "node_mod")))
        for name in sorted(names):
            if (file := Path(folder, name)) != path and not name.startswith("."):
                yield _one_line(str(file.relative_to(path.parent)))


def _shown(path: Path) -> str:
    return f"skills/{path.parent.name}/{path.name}"

"""The graphs that there are: the home's, and the bundled ones that those do not replace."""

import asyncio
import contextlib
import hashlib
import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from core.base.chat import inline
from core.base.messages import Json
from core.base.rights import Role, Space
from core.base.texts import Problem, Text
from core.config.document import Document, check_size, fault, parse_json
from core.config.files import Report, not_in_use, read_text, stamp_of, write_text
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
from core.config.settings import Settings
from core.harness.definition.calls import graphs_named, misfits
from core.harness.definition.graph import Fault, Graph
from core.harness.definition.plan import InvalidGraph, Plan
from core.harness.definition.variables import Variables
from core.harness.node_types.registry import NodeTypes

_ENV_FILE = "env.json"
_MOST_CALLS_CHECKED = 50
_RESERVED = ("env", "nodes")  # The file of values, and the admin API's list of node types.


class UnknownGraph(Problem):
    pass


class Conflict(Problem):
    """The file is no longer the one that was read."""


@dataclass(frozen=True)
class Entry:
    name: str
    bundled: bool
    plan: Plan | None  # The last version that was valid.
    problem: InvalidGraph | None  # Why the file is not that version.
    data: Json | None  # The file as it is now, faults and all, if it is a JSON object.
    stamp: str  # Of its text, for `save`.


class Graphs(NamedFiles[Entry]):
    """Finds graphs, and keeps a private copy of each last valid version across restarts."""

    def __init__(
        self,
        home: Home,
        bundled: Path,
        types: NodeTypes,
        settings: Callable[[], Settings],
        report: Report,
        *,
        read_only: bool = False,  # It leaves the copies as they are.
        variables: Variables | None = None,  # With none, `${NAME}` stays as it is written.
    ) -> None:
        super().__init__(home.root / "graphs", settings, report, bundled)
        self._types, self._copies = types, home.state / "graphs"
        self._read_only = self._has_scanned = read_only
        self._variables = variables

    async def entries(self) -> list[Entry]:
        await self._types.current()
        readings = sorted(await self._load_all(), key=lambda each: key_of(each.file.name))
        return [await self._entry(each) for each in readings]

    async def find(self, name: str) -> Entry:
        """Look a name up in the listing; it is never made into a path. Raises `UnknownGraph`."""
        files = await asyncio.to_thread(self._scan)
        if file := files.get(key_of(name)):
            await self._types.current()
            return await self._entry(await self._load(file))
        hint = suggestion(name, [file.name for file in files.values()])
        raise UnknownGraph(Text("harness.unknown_graph", name=inline(name), hint=hint))

    async def plan(self, name: str) -> Plan:
        """Give the version that a new run would use, with its variables. Raises `Problem`."""
        plan = await self.written_plan(name)
        return await self._variables.filled_into(plan) if self._variables else plan

    async def written_plan(self, name: str) -> Plan:
        """Give the last valid version as it is written. Raises `UnknownGraph` or `InvalidGraph`."""
        entry = await self.find(name)
        if entry.plan:
            return entry.plan
        assert entry.problem
        raise entry.problem.with_traceback(None)

    async def latest(self, name: str) -> Plan:
        """Give the file's present version, for a repair. Raises as `plan` does, also if broken."""
        entry = await self.find(name)
        if entry.problem:  # Running the old one again would look as if the mending had not helped.
            raise entry.problem.with_traceback(None)
        return await self.plan(name)

    async def require_caller(self, caller: Graph, called: Plan) -> None:
        """Raise `Problem` if one graph may not run another as its child."""
        if self._variables:
            await self._variables.require_caller(caller, called)

    async def lints(self, plan: Plan) -> list[Fault]:
        """List a plan's likely mistakes, and where it does not fit the graphs that it runs."""
        found = list(await asyncio.to_thread(lambda: plan.lints))
        for node, name in list(graphs_named(plan).items())[:_MOST_CALLS_CHECKED]:
            try:
                is_itself = key_of(name) == key_of(plan.graph.name)
                called = plan if is_itself else await self.written_plan(name)
                whats = await asyncio.to_thread(list, misfits(plan, node, called.graph))
            except Problem as problem:
                whats = [problem.text]
            found += (Fault(node, what) for what in whats)
        return found

    async def warnings(self, plan: Plan) -> list[Text]:
        return [each.text for each in await self.lints(plan)]

    async def name_in(self, words: str) -> tuple[str, str] | None:
        """Split off the longest name with spaces in it that the words begin with."""
        files = await asyncio.to_thread(self._scan)
        for count in sorted({len(key.split()) for key in files} - {1}, reverse=True):
            parts = words.split(maxsplit=count)
            if key_of(name := " ".join(parts[:count])) in files:
                return name, "".join(parts[count:])
        return None

    async def check(self, name: str, graph: str | Json) -> Plan:
        """Raise what `save` would, but for `Conflict`, and write nothing."""
        await self._types.current()
        return await asyncio.to_thread(lambda: self._draft(name, graph)[2])

    async def save(self, name: str, graph: str | Json, stamp: str | None = None) -> Entry:
        """Check a graph and write it. With a `stamp` ("" if it is new), replace only that version.

        Raises `Problem`, such as `InvalidGraph` or `Conflict`, and then nothing has changed.
        """
        await self._types.current()

        def write() -> None:
            file, source, _ = self._draft(name, graph)
            old = self._scan().get(key_of(name))
            if stamp is not None and stamp != (_digest(self._source(old)) if old else ""):
                raise Conflict(Text("harness.conflict", name=inline(name)))
            write_text(file.path, file.shown, source)

        async with self._lock:
            await asyncio.to_thread(write)
        return await self.find(name)

    def _draft(self, name: str, graph: str | Json) -> tuple[NamedFile, str, Plan]:
        """Give the file that a graph would be saved as, its text, and its checked plan."""
        file = self._scan().get(key_of(name))
        if not file or file.bundled:
            if not is_name(name) or key_of(name) in _RESERVED:
                raise Problem(Text("harness.bad_name"))
            name = _without_suffix(name)
            file = NamedFile(name, self._folder / f"{name}.json", f"graphs/{name}.json")
        text = graph if isinstance(graph, str) else json.dumps(graph, ensure_ascii=False, indent=2)
        source = f"{text.rstrip()}\n"
        try:
            check_size(file.shown, len(source.encode()), self._bounds)
            return file, source, self._checked(file, parse_json(file.shown, source, self._bounds))
        except Problem as problem:
            raise _invalid(file, problem) from None

    async def _entry(self, reading: Reading[Entry]) -> Entry:
        if not reading.problem:
            assert reading.value
            return reading.value
        file, plan = reading.file, reading.value.plan if reading.value else None
        data, stamp = await asyncio.to_thread(self._as_written, file)
        return Entry(file.name, file.bundled, plan, _invalid(file, reading.problem), data, stamp)

    def _as_written(self, file: NamedFile) -> tuple[Json | None, str]:
        """Give as much as can be had of a broken file, for the editor: its data and its stamp."""
        source, data = "", None
        with contextlib.suppress(Problem):
            source = self._source(file)
            data = parse_json(file.shown, source, self._bounds).data
        return data if isinstance(data, dict) else None, _digest(source)

    def _checked(self, file: NamedFile, document: Document) -> Plan:
        shown = str(Path(file.shown).with_name(_ENV_FILE))
        source = read_text(file.path.with_name(_ENV_FILE), shown, self._bounds)
        env = parse_json(shown, source, self._bounds).data or {}
        if not isinstance(env, dict):
            what = Text("config.want_object", field=Text("config.the_file"))
            raise Problem(fault(shown, None, what))
        graph = Graph(file.name, document, self._settings().limits.graph_nodes, env)
        return Plan(graph, self._types.in_use).check(self._types.why_not)

    def _source(self, file: NamedFile) -> str:
        return read_text(file.path, file.shown, self._bounds)

    def _find_in(self, folder: Path) -> list[tuple[str, Path]]:
        return graph_files(folder)

    def _key(self, name: str) -> str:
        return key_of(name)

    def _stamp(self, file: NamedFile) -> object:
        return stamp_of(file.path), stamp_of(file.path.with_name(_ENV_FILE))

    def _conditions(self) -> object:
        return self._types.in_use, self._settings().limits

    def _read(self, file: NamedFile) -> Entry:
        source = self._source(file)
        document = parse_json(file.shown, source, self._bounds)
        plan = self._checked(file, document)
        if not (file.bundled or self._read_only):
            keep_copy(self._copy_of(file), plan.body, file.shown)
        return Entry(file.name, file.bundled, plan, None, document.data, _digest(source))

    def _copy_of(self, file: NamedFile) -> Path:
        return self._copies / f"{_digest(key_of(file.name))}.json"

    def _recall(self, file: NamedFile) -> Entry | None:
        with contextlib.suppress(Problem, OSError, ValueError, KeyError):
            kept = json.loads(self._copy_of(file).read_bytes())
            plan = Plan.read(kept, self._types.in_use).check(self._types.why_not)
            return Entry(file.name, file.bundled, plan, None, plan.graph.data, "")
        return None

    def _forget(self, file: NamedFile) -> None:
        super()._forget(file)
        with contextlib.suppress(OSError):
            self._copy_of(file).unlink()

    def _scan(self) -> dict[str, NamedFile]:
        files = super()._scan()
        if not self._has_scanned:  # A graph deleted while the service was down takes its env along.
            self._has_scanned = True
            wanted = {self._copy_of(file) for file in files.values() if not file.bundled}
            for copy in set(paths_in(self._copies)) - wanted:
                with contextlib.suppress(OSError):
                    copy.unlink()
        return files

    def _remarks(self, reading: Reading[Entry]) -> Sequence[Text]:
        """Report only a fault that would go unseen: with no valid version, each use raises it."""
        if not (reading.problem and reading.value):
            return ()
        why = _invalid(reading.file, reading.problem).text
        return [not_in_use(reading.file.shown, why, kept=True)]


def graph_files(folder: Path) -> list[tuple[str, Path]]:
    """List a folder's graphs by name: `NAME/graph.json`, then `NAME.json`, `NAME/NAME.json`."""
    paths = paths_in(folder)
    files = [(path.name, path / "graph.json") for path in paths]
    files += [(path.stem, path) for path in paths if path.suffix.lower() == ".json"]
    files += [(path.name, path / f"{path.name}.json") for path in paths]
    return [(name, f) for name, f in files if f.name.lower() != _ENV_FILE and os.path.lexists(f)]


def may_run(settings: Settings, role: Role, space: Space, graph: str) -> bool:
    """Tell whether a graph can be started there with no owner's approval."""
    return role is Role.OWNER or key_of(graph) in map(key_of, settings.opened_to(space).graphs)


def key_of(name: str) -> str:
    """Give what is equal for all the ways in which a person may type one graph's name."""
    return _without_suffix(name_key(name))


def _without_suffix(name: str) -> str:
    return re.sub(r"\.json$", "", name, flags=re.IGNORECASE)


def _digest(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()[:16]


def _invalid(file: NamedFile, problem: Problem) -> InvalidGraph:
    if isinstance(problem, InvalidGraph):
        return problem
    return InvalidGraph(file.name, [Fault(None, problem.text)])

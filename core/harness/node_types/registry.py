"""The node types that there are: the built-in ones, and those in the home's `nodes/`."""

import asyncio
import functools
import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.document import Bounds, parse_json
from core.config.files import Report, not_in_use, read_text, stamp_of
from core.config.home import Home
from core.config.named_files import NamedFile, NamedFiles, Reading, folders_in, paths_in
from core.config.schema import suggestion, validate
from core.config.settings import Settings
from core.harness.base import BaseNode
from core.harness.node_types.loader import described, load_node
from core.harness.node_types.schema import NodeSchema
from core.harness.node_types.templates import variables_in
from core.harness.values import listed

_BUILT_IN = Path(__file__).parents[1] / "nodes"


@dataclass(frozen=True, eq=False)
class NodeType:
    """A schema and its code. Ports, presets and faults parse templates, so they block."""

    schema: NodeSchema
    code: type[BaseNode]
    built_in: bool

    @functools.cached_property
    def takes_messages(self) -> bool:
        """Whether its `execute` has `force_push_msgs`, which PurrCat's newer nodes leave out."""
        parameters = inspect.signature(self.code.execute).parameters.values()
        return sum(each.kind <= each.POSITIONAL_OR_KEYWORD for each in parameters) != 3

    def has_side_effects(self, inputs: Json) -> bool:
        """Tell whether a call with these inputs can have one: a POST can, and a GET cannot."""
        return self.schema.side_effects and not self.code.only_reads(inputs)

    def faults(self, config: Json) -> list[Text]:
        config, faults = self.schema.completed(config), []
        for field in self.schema.config if self.built_in else ():
            value = config.get(field.name)
            named = field.type == "list" and field.item_schema and not isinstance(value, str | None)
            if named and (not isinstance(value, list) or len(listed(value)) < len(value)):
                faults.append(Text("nodes.want_names", field=field.name))
        templates = [config.get(name) for name in self.schema.templates]
        common = self.schema.tries, lambda _: variables_in(templates, strict=True)
        for check in (*common, *self.code.config_checks):
            try:
                check(config)
            except Exception as error:  # A node of one's own may raise anything.
                faults.append(error.text if isinstance(error, Problem) else described(error))
        return faults


class NodeTypes(NamedFiles[NodeType]):
    """`in_use` and `faults` are as the last call of `current` found them."""

    def __init__(self, home: Home, report: Report, settings: Callable[[], Settings]) -> None:
        super().__init__(home.root / "nodes", settings, report)
        self.in_use: Mapping[str, NodeType] = {}
        self.faults: Mapping[str, Text] = {}  # By folder: why its files are not what is in use.

    async def current(self) -> Mapping[str, NodeType]:
        """Give every type that can be used now, by name."""
        built_in = _built_in() if self.in_use else await asyncio.to_thread(_built_in)
        own = {each.file.name: each for each in await self._load_all()}
        self.in_use = built_in | {name: each.value for name, each in own.items() if each.value}
        self.faults = {name: why for name, each in own.items() for why in self._remarks(each)}
        return self.in_use

    async def find(self, name: str) -> NodeType:
        """Look a type up by its name. Raises `Problem`."""
        known = self.in_use.get(name)
        if found := known if known and known.built_in else (await self.current()).get(name):
            return found
        raise Problem(self.why_not(name))

    def why_not(self, name: str) -> Text:
        """Say why a type is not in use: it is unknown, or it did not load."""
        if name in self.faults:
            return self.faults[name]
        hint = suggestion(name, [*self.in_use, *self.faults])
        return Text("nodes.unknown_type", type=name[:80], hint=hint)

    def _find_in(self, folder: Path) -> list[tuple[str, Path]]:
        return [(each.name, each) for each in _type_folders(folder)]

    def _stamp(self, file: NamedFile) -> object:
        return [stamp_of(each) for each in _sources(file.path)]

    def _read(self, file: NamedFile) -> NodeType:
        if file.name in _built_in():
            raise Problem(Text("nodes.name_taken"))
        return own_type(file.path, self._bounds)

    def _remarks(self, reading: Reading[NodeType]) -> Sequence[Text]:
        if not reading.problem:
            return ()
        why = Text("nodes.not_loaded", type=reading.file.name, fault=reading.problem.text)
        return [not_in_use(reading.file.name, why, kept=True) if reading.value else why]


def own_type(folder: Path, bounds: Bounds) -> NodeType:
    """Load a node type from its folder, which runs its `node.py`. Blocks, and raises `Problem`."""
    return NodeType(_schema(folder, bounds), load_node(folder, bounds), built_in=False)


@functools.cache
def _built_in() -> dict[str, NodeType]:
    def load(folder: Path) -> NodeType:
        code = importlib.import_module(f"core.harness.nodes.{folder.name}.node").Node
        return NodeType(_schema(folder, Bounds()), code, built_in=True)

    return {folder.name: load(folder) for folder in _type_folders(_BUILT_IN)}


def _type_folders(parent: Path) -> list[Path]:
    return [each for each in folders_in(parent) if not each.name.startswith("_") and _sources(each)]


def _sources(folder: Path) -> list[Path]:
    return [path for path in paths_in(folder) if path.suffix.lower() in (".py", ".json")]


def _schema(folder: Path, bounds: Bounds) -> NodeSchema:
    wanted = f"{folder.name}.json"
    files = {file.name.lower(): file for file in _sources(folder)}
    if (file := files.get(wanted.lower()) or files.get("meta.json")) is None:
        raise Problem(Text("nodes.no_file", file=f"nodes/{folder.name}/{wanted}"))
    name = f"nodes/{folder.name}/{file.name}"
    schema, _ = validate(parse_json(name, read_text(file, name, bounds), bounds), NodeSchema)
    return schema.model_copy(update={"type": folder.name, "name": schema.name or folder.name})

"""A graph as it is written. Keys that are not known here stay in `Graph.data`, and are ignored."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import ConfigDict, Field, StringConstraints, model_validator

from core.base.chat import inline
from core.base.messages import Json
from core.base.texts import Language, Problem, Text
from core.config.document import Document, fault
from core.config.schema import Section, fold_keys, validate
from core.harness.values import listed, names_in

_Word = Annotated[str, StringConstraints(strip_whitespace=True)]


class _Part(Section):
    model_config = ConfigDict(extra="ignore")


class TaskInput(_Part):
    type: str = "any"
    required: bool = True
    description: str = ""
    default: Any = None

    @property
    def is_needed(self) -> bool:
        return self.required and self.default is None


class Node(_Part):
    id: _Word = Field(min_length=1, max_length=200)
    type: _Word
    name: str = ""
    config: Json = Field(default_factory=dict)
    data: Json = Field(default_factory=dict, repr=False)

    @model_validator(mode="after")
    def _either_name(self) -> "Node":
        """Take `data` as another name for `config`."""
        self.config.update(self.data | self.config)
        return self

    @property
    def title(self) -> str:
        name = self.name or self.config.get("name")
        return name if name and isinstance(name, str) else self.id


class Edge(_Part):
    source: _Word
    source_port: _Word = Field("default", alias="sourceHandle")
    target: _Word
    target_port: _Word = Field("default", alias="targetHandle")


class _File(_Part):
    description: str = ""
    description_zh: str = Field("", alias="description-zh")
    core: str = ""
    env: Json = Field(default_factory=dict)
    global_schema: dict[str, TaskInput] = Field(default_factory=dict)
    nodes: list[Node]
    edges: list[Edge] = Field(default_factory=list)


FILE_KEYS = _File.known_keys()


@dataclass(frozen=True)
class Fault:
    node: str | None
    what: Text

    @property
    def text(self) -> Text:
        if self.node is None:
            return self.what
        return Text("harness.at_node", node=inline(self.node), what=self.what)


class Graph:
    """A well-formed graph, which never changes. It may have faults: see `Plan`."""

    def __init__(self, name: str, document: Document, most_nodes: int | None, env: Json) -> None:
        """Read a document, with the `env` found beside it. Blocks, and raises `Problem`."""
        nodes = document.data.get("nodes") if isinstance(document.data, dict) else None
        if most_nodes and isinstance(nodes, list) and len(nodes) > most_nodes:
            what = Text("harness.too_many_nodes", count=len(nodes), limit=most_nodes)
            raise Problem(fault(document.name, None, what))
        file = validate(document, _File)[0]
        self.name, self.core, self.env = name, file.core, file.env | env
        self.data = fold_keys(document.data, FILE_KEYS)
        self.written, self.edges = file.nodes, file.edges
        self.nodes = {node.id: node for node in file.nodes}
        self.inputs = _undeclared_inputs(file.nodes) | file.global_schema
        self._descriptions = file.description, file.description_zh
        self.into: dict[str, list[Edge]] = {node: [] for node in self.nodes}
        self.out_of: dict[str, list[Edge]] = {node: [] for node in self.nodes}
        for edge in file.edges:
            if edge.source in self.nodes and edge.target in self.nodes:
                self.into[edge.target].append(edge)
                self.out_of[edge.source].append(edge)

    @property
    def outputs(self) -> list[str]:
        """The names of the outputs that a run of it may have."""
        ends = (node for node in self.written if node.type == "task_output")
        return list(
            dict.fromkeys(n for end in ends for n in names_in(end.config.get("target_vars")))
        )

    def description(self, language: Language) -> str:
        plain, chinese = self._descriptions
        return (chinese if language == "zh" else plain) or plain or chinese

    def works_like(self, older: "Graph") -> bool:
        """Compare two graphs, but for names, positions, and what a mended `env` left behind."""

        def work(graph: Graph) -> object:
            return {n.id: (n.type, n.config) for n in graph.written}, graph.edges, graph.core

        return work(self) == work(older) and self.env.items() <= older.env.items()

    def downstream(self, *starts: str) -> list[str]:
        """List these nodes, and then all that they lead to."""
        found, seen = list(starts), set(starts)
        for node in found:
            for edge in self.out_of[node]:
                if edge.target not in seen:
                    seen.add(edge.target)
                    found.append(edge.target)
        return found

    def upstream(self, ends: Iterable[str]) -> set[str]:
        """Find all the nodes that lead to any of these."""
        seen, todo = set[str](), list(ends)
        while todo:
            sources = {edge.source for edge in self.into[todo.pop()]} - seen
            seen |= sources
            todo += sources
        return seen


def _undeclared_inputs(nodes: list[Node]) -> dict[str, TaskInput]:
    """Find the inputs that a `task_input` names and `global_schema` leaves out."""
    return {
        entry["name"]: TaskInput(
            type=str(entry.get("type") or "any"), required=entry.get("required") is not False
        )
        for node in nodes
        if node.type == "task_input"
        for entry in listed(node.config.get("global_vars"))
    }

"""A graph read against the node types: each node's ports, and every fault."""

import contextlib
import functools
import hashlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from core.base.chat import inline
from core.base.messages import Json
from core.base.serialization import dump
from core.base.texts import Problem, Text
from core.config.document import Document
from core.config.schema import suggestion
from core.harness.definition.graph import Edge, Fault, Graph, Node
from core.harness.definition.lint import lints_in
from core.harness.node_types.registry import NodeType
from core.harness.node_types.schema import ON_ERROR, TRIGGER, Ports, Tries, is_common
from core.harness.node_types.templates import needed_in, variables_in
from core.harness.runs.masking import VARIABLE
from core.harness.runs.records import EACH_OF, ONE_OF, NodeRecord, State

_BEGUN = (State.RUNNING, State.COMPLETED)
_MOST_TOLD = 50
_MOST_LINTS = 10
_MOST_COMPARED = 200  # Looking for a near miss among more names than this is slow.


class InvalidGraph(Problem):
    """A graph cannot run. `faults` has every reason; the text has as many as one would read."""

    def __init__(self, name: str, faults: list[Fault]) -> None:
        lines = [Text("harness.bullet", line=each.text) for each in faults[:_MOST_TOLD]]
        if len(faults) > _MOST_TOLD:
            lines.append(Text("harness.more_faults", count=len(faults) - _MOST_TOLD))
        super().__init__(Text("harness.invalid", graph=inline(name), faults=lines))
        self.faults = faults


class Plan:
    """A graph with its nodes' ports. Making and checking one block; `body` makes it again."""

    def __init__(self, graph: Graph, types: Mapping[str, NodeType]) -> None:
        self.graph, self.types = graph, types
        self.body = dump({"name": graph.name, "data": graph.data, "env": graph.env})
        self.version = hashlib.sha256(self.body.encode()).hexdigest()[:32]
        self.presets: dict[str, Json] = {node: {} for node in graph.nodes}
        self.required: dict[str, list[str]] = {node: [] for node in graph.nodes}
        self.output_nodes = [n.id for n in graph.nodes.values() if n.type == "task_output"]
        self._ports: dict[str, Ports] = {}
        self._tries: dict[str, Tries] = {}
        for node in graph.nodes.values():
            if kind := types.get(node.type):
                wired = dict.fromkeys(edge.target_port for edge in graph.into[node.id])
                read = (edge.source_port for edge in graph.out_of[node.id])
                ports = self._ports[node.id] = kind.schema.ports(node.config, wired, read)
                presets = kind.schema.presets(node.config).items()
                self.presets[node.id] = {port: v for port, v in presets if port not in wired}
                self.required[node.id] = [n for n, port in ports.inputs.items() if port.required]
                self.required[node.id] += _gating_ports(graph, node, kind)
                with contextlib.suppress(Problem):  # `check` tells of it.
                    self._tries[node.id] = kind.schema.tries(node.config)

    @classmethod
    def read(cls, kept: Json, types: Mapping[str, NodeType]) -> "Plan":
        """Make a plan again from its parsed `body`."""
        return cls(_stored_graph(kept["name"], kept["data"], kept["env"]), types)

    def mended(self, configs: Mapping[str, Json], env: Json) -> "Plan":
        """Make a plan with these nodes' configurations, and these values of `env`, replaced.

        A replaced value stays under another name: outputs may hold it, so it must still be masked.
        """
        graph = self.graph
        nodes = [
            {"id": n.id, "type": n.type, "name": n.name, "config": configs[n.id]}
            if n.id in configs
            else written
            for n, written in zip(graph.written, graph.data["nodes"], strict=True)
        ]
        replaced = {
            f"{key} in {self.version}": value
            for key, value in graph.env.items()
            if env.get(key, value) != value
        }
        data = graph.data | {"nodes": nodes}
        return Plan(_stored_graph(graph.name, data, graph.env | replaced | env), self.types)

    def with_env(self, env: Json) -> "Plan":
        """Make a plan whose `env` is this one."""
        return Plan(_stored_graph(self.graph.name, self.graph.data, env), self.types)

    def hiding(self, other: "Plan") -> "Plan":
        """Give a plan that also keeps another's `env` secret, since values pass between them."""
        known = [(key.startswith(VARIABLE), value) for key, value in self.graph.env.items()]
        more = {
            f"{key} in {other.version}": value
            for key, value in other.graph.env.items()
            if (key.startswith(VARIABLE), value) not in known
        }
        return self.mended({}, more) if more else self

    def mends(
        self, fresh: Graph, failed: Iterable[str], why_not: Callable[[str], Text]
    ) -> dict[str, Json]:
        """Give these nodes' configurations in a newer graph. Raises `Problem` if they misfit."""
        configs = {
            node: fresh.nodes[node].config
            for node in failed
            if node in fresh.nodes and fresh.nodes[node].type == self.graph.nodes[node].type
        }
        try:
            self.mended(configs, fresh.env).check(why_not)
        except Problem as problem:
            raise Problem(Text("harness.mend_misfits", faults=problem.text)) from None
        return configs

    def check(self, why_not: Callable[[str], Text]) -> "Plan":
        """Raise `InvalidGraph` if it has faults. `why_not` explains a type that is not there."""
        faults = [*self._node_faults(why_not)]
        for edge in self.graph.edges:
            faults += self._edge_faults(edge)
        faults += (Fault(node, Text("harness.cycle")) for node in _in_cycles(self.graph))
        if faults:
            raise InvalidGraph(self.graph.name, faults)
        return self

    @functools.cached_property
    def lints(self) -> list[Fault]:
        """List the likely mistakes in a plan that has been checked. The first use blocks."""
        found = lints_in(self.graph, self.types, self._ports, self.required)
        return list(itertools.islice(found, _MOST_LINTS))

    @property
    def has_side_effects(self) -> bool:
        """Whether a node of it has, or runs another graph, which may."""
        kinds = ((self.types[n.type], self.presets[n.id]) for n in self.graph.nodes.values())
        return any(
            kind.has_side_effects(given) or kind.schema.runs_a_graph for kind, given in kinds
        )

    def tries(self, node: str) -> Tries:
        """Give a node's common settings."""
        return self._tries.get(node) or Tries()

    def is_wired(self, node: str, output: str) -> bool:
        return any(edge.source_port == output for edge in self.graph.out_of[node])

    def handles_errors(self, node: str) -> bool:
        """Tell whether a node's failure goes out by `on_error`."""
        ports = self._ports.get(node)
        return bool(ports and is_common(ports.outputs[ON_ERROR]) and self.is_wired(node, ON_ERROR))

    @property
    def is_sensitive(self) -> bool:
        """Whether it has what may be the owner's keys, or code that runs outside the sandbox.

        One that starts other graphs counts too, since those may have either.
        """
        names = {node.type for node in self.graph.nodes.values()}
        is_plain = all((kind := self.types.get(name)) and kind.built_in for name in names)
        return bool(self.graph.env or names & {"subgraph", "for_each"}) or not is_plain

    @property
    def reads_outside(self) -> bool:
        """Whether a node of it can bring in a page, a file or a program's output."""
        return any(map(self._reads_outside, self.graph.nodes.values()))

    def is_fed_from_outside(self, node: str, nodes: Mapping[str, NodeRecord]) -> bool:
        """Tell whether such a node, or one whose children had one, leads to this one.

        An agent says for itself what it has read.
        """
        before = ((self.graph.nodes[n], nodes[n].children) for n in self.graph.upstream([node]))
        return any(self._reads_outside(n) or (its and its.reads_outside) for n, its in before)

    @functools.cached_property
    def questions(self) -> dict[str, str]:
        """Give the nodes that are there to ask people, each with its `answered_by`."""
        known = (node for node in self.graph.nodes.values() if node.type in self.types)
        return {node.id: who for node in known if (who := self._answered_by(node))}

    def _answered_by(self, node: Node) -> str | None:
        who = self.types[node.type].code.answered_by(node.config)
        is_wired = any(edge.target_port == "answered_by" for edge in self.graph.into[node.id])
        return ONE_OF if who and who != EACH_OF and is_wired else who

    def questions_before(self, nodes: Iterable[str], more: Mapping[str, str]) -> dict[str, str]:
        """Give the `questions`, and those of `more`, that any of these nodes is behind."""
        questions = {**self.questions, **more}
        before = self.graph.upstream(nodes) if questions else set()
        return {node: who for node, who in questions.items() if node in before}

    def questions_bypassed(self, start: str, more: Mapping[str, str]) -> dict[str, str]:
        """Give the `questions` whose answers would be used again if the run went on from a node.

        They are before it, or before something that acts after it, and would not be asked again.
        """
        again = set(self.graph.downstream(start))
        before = self.questions_before([start, *filter(self._acts, again)], more)
        return {node: who for node, who in before.items() if node not in again}

    def _acts(self, node: str) -> bool:
        kind = self.types.get(self.graph.nodes[node].type)
        is_pure = kind and kind.built_in and not (kind.schema.side_effects or kind.takes_messages)
        is_pure = is_pure and kind and not kind.schema.runs_a_graph
        return not is_pure and node not in self.questions

    def _reads_outside(self, node: Node) -> bool:
        if not (kind := self.types.get(node.type)):
            return True
        if kind.schema.reads_outside is None:
            return kind.schema.side_effects or not kind.built_in
        return kind.schema.reads_outside

    @property
    def warnings(self) -> list[Text]:
        return [each.text for each in self.lints]

    def inputs_of(self, node: str, nodes: Mapping[str, NodeRecord], given: Json) -> Json:
        """Give a node's inputs by port; see `require_agreement`. `given` are the run's own."""
        if self.graph.nodes[node].type == "task_input":
            return given
        inputs = dict(self.presets[node])
        for edge in self.graph.into[node]:
            outputs = nodes[edge.source].outputs
            if edge.target_port != TRIGGER and edge.source_port in outputs:
                inputs.setdefault(edge.target_port, outputs[edge.source_port])
        return inputs

    def require_agreement(self, node: str, nodes: Mapping[str, NodeRecord]) -> None:
        """Raise `Problem` if different values have reached one port of a node.

        The output nodes fill one set of outputs, so their ports of one name count as one.
        """
        is_output = self.graph.nodes[node].type == "task_output"
        first: dict[str, Edge] = {}
        own = {edge.target_port for edge in self.graph.into[node]} - {TRIGGER}
        others = [n for n in self.output_nodes if nodes[n].state in _BEGUN] if is_output else []
        for edge in (edge for each in (*others, node) for edge in self.graph.into[each]):
            outputs = nodes[edge.source].outputs
            if edge.target_port not in own or edge.source_port not in outputs:
                continue
            rival = first.setdefault(edge.target_port, edge)
            one, other = nodes[rival.source].outputs[rival.source_port], outputs[edge.source_port]
            if one != other or isinstance(one, bool) != isinstance(other, bool):
                a, b = (inline(f"{each.source}.{each.source_port}") for each in (rival, edge))
                port = inline(edge.target_port)
                raise Problem(Text("harness.clash", port=port, first=a, second=b))

    def outputs_of(self, nodes: Mapping[str, NodeRecord]) -> Json:
        """Give the run's outputs."""
        sound = (nodes[node] for node in self.output_nodes if not nodes[node].error)
        return {name: value for record in sound for name, value in record.outputs.items()}

    def _node_faults(self, why_not: Callable[[str], Text]) -> Iterator[Fault]:
        graph = self.graph
        if not graph.nodes:
            yield Fault(None, Text("harness.no_nodes"))
        for node_id, count in Counter(node.id for node in graph.written).items():
            if count > 1:
                yield Fault(node_id, Text("harness.repeated_id", count=count))
        for node in graph.written:
            if kind := self.types.get(node.type):
                yield from (Fault(node.id, what) for what in kind.faults(node.config))
            else:
                yield Fault(node.id, why_not(node.type))
        wired = {(edge.target, edge.target_port) for edge in graph.edges}
        for node_id, ports in self.required.items():
            for port in ports:
                if (node_id, port) not in wired and port not in self.presets[node_id]:
                    yield Fault(node_id, Text("harness.unfed", port=inline(port)))
        for node in graph.nodes.values():
            for field in self.types[node.type].schema.templates if node.type in self.types else ():
                for name in variables_in(node.config.get(field)):
                    is_set = name != field and name in self.presets[node.id]
                    if not is_set and (node.id, name) not in wired:
                        yield Fault(node.id, Text("calls.unfed_variable", field=field, name=name))

    def _edge_faults(self, edge: Edge) -> Iterator[Fault]:
        nodes = self.graph.nodes
        for node, other in ((edge.source, edge.target), (edge.target, edge.source)):
            if node not in nodes:
                hint = suggestion(node, nodes) if len(nodes) <= _MOST_COMPARED else ""
                what = Text("harness.dangling", other=inline(node), hint=hint)
                yield Fault(other if other in nodes else None, what)
        source, target = self._ports.get(edge.source), self._ports.get(edge.target)
        if source and edge.source_port not in source.outputs:
            yield Fault(
                edge.source, _unknown("harness.no_output", edge.source_port, source.outputs)
            )
        if target and edge.target_port not in target.inputs:
            yield Fault(edge.target, _unknown("harness.no_input", edge.target_port, target.inputs))


def _gating_ports(graph: Graph, node: Node, kind: NodeType) -> list[str]:
    """List the wired ports that a node is skipped without. The run's inputs may be left out."""
    needed = needed_in([node.config.get(name) for name in kind.schema.templates])
    needed |= {port.name for port in kind.schema.inputs if port.gates}
    wires = ((edge.target_port, graph.nodes.get(edge.source)) for edge in graph.into[node.id])
    return sorted(needed & {port for port, by in wires if by and by.type != "task_input"})


def _stored_graph(name: str, data: Json, env: Json) -> Graph:
    """Read a graph with no limits, so that one that was within them once stays usable."""
    return Graph(name, Document(name, "", data), None, env)


def _unknown(key: str, port: str, ports: Mapping[str, object]) -> Text:
    names = itertools.islice(ports, _MOST_TOLD)
    return Text(key, port=inline(port), ports=inline(", ".join(names), 300) or "-")


def _in_cycles(graph: Graph) -> list[str]:
    """List the nodes that can reach themselves: Kosaraju's components, without recursion."""
    finished, seen = [], set()
    for root in graph.nodes:
        path = [] if root in seen else [(root, iter(graph.out_of[root]))]
        seen.add(root)
        while path:
            if (edge := next(path[-1][1], None)) is None:
                finished.append(path.pop()[0])
            elif edge.target not in seen:
                seen.add(edge.target)
                path.append((edge.target, iter(graph.out_of[edge.target])))
    found = {edge.source for edge in graph.edges if edge.source == edge.target}
    for root in reversed(finished):
        component = [root] if root in seen else []
        seen.discard(root)
        for node in component:
            sources = {edge.source for edge in graph.into[node] if edge.source in seen}
            seen -= sources
            component += sources
        if len(component) > 1:
            found.update(component)
    return [node for node in graph.nodes if node in found]

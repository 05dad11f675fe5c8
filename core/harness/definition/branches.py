"""Which wires can be live together, and the warnings that follow from it.

Routers are tried in `_TRIALS` seeded combinations at once: bit N of a mask says whether a wire is
live in the Nth. So the work is linear in the graph, and every combination found is a possible one.
"""

import functools
import graphlib
import operator
import random
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from core.base.chat import inline
from core.base.texts import Text
from core.harness.definition.graph import Edge, Fault, Graph
from core.harness.definition.inputs import is_true
from core.harness.node_types.registry import NodeType
from core.harness.node_types.schema import ON_ERROR, TRIGGER, Ports, is_common

_TRIALS = 4096
_ALWAYS = (1 << _TRIALS) - 1
_OFTEN = 256  # Two wires that are each live in so many trials would meet by chance.
_ROUTERS = ("if_else_router", "switch_router")
_QUESTION = "human_intervention"
_ALWAYS_GIVEN = {"replies", "missing"}  # By a question, answered or not.

_Output = tuple[str, str]  # node, port
Required = Mapping[str, Collection[str]]  # By node, the inputs without which it is skipped.


def branch_lints(
    graph: Graph, types: Mapping[str, NodeType], ports: Mapping[str, Ports], required: Required
) -> Iterator[Fault]:
    """Find ports that two values can reach, and nodes that a branch fails to gate. Blocks."""
    routers = {node.id for node in graph.written if node.type in _ROUTERS}
    runs, live = _liveness(graph, ports, required, routers)
    # A node of one's own may be a router too, so two of its outputs are given the benefit.
    own = {node.id for node in graph.written if not types[node.type].built_in}
    apart = _liveness(graph, ports, required, routers | own)[1] if own else live
    for node, edges in graph.into.items():
        if clash := _clash(edges, apart):
            first, second = map(_shown, clash)
            port = inline(clash[0].target_port)
            yield Fault(node, Text("harness.may_clash", port=port, first=first, second=second))
            continue
        if gate := _never_open(edges, required[node], live):
            yield Fault(node, Text("harness.never_runs", port=inline(gate)))
        branches = [edge for edge in edges if runs[node] & ~live[_output(edge)]]
        if graph.nodes[node].type == "task_output":  # It may well give an answer or `timed_out`.
            branches = [edge for edge in branches if graph.nodes[edge.source].type != _QUESTION]
        steady = [edge for edge in edges if not runs[node] & ~live[_output(edge)]]
        if branches and steady and runs[node] & ~_any(live[_output(e)] for e in branches):
            branch, other = _shown(branches[0]), _shown(steady[0])
            yield Fault(node, Text("harness.ungated", branch=branch, other=other))


def _clash(edges: Sequence[Edge], live: Mapping[_Output, int]) -> tuple[Edge, Edge] | None:
    """Find two wires from different outputs that can reach one port together."""
    distinct = {(e.target_port, _output(e)): e for e in edges if e.target_port != TRIGGER}.values()
    fed: dict[str, int] = {}
    for edge in distinct:
        port, mask = edge.target_port, live[_output(edge)]
        if fed.get(port, 0) & mask:
            rivals = (e for e in distinct if e.target_port == port and live[_output(e)] & mask)
            return next(rivals), edge
        fed[port] = fed.get(port, 0) | mask
    return None


def _never_open(
    edges: Sequence[Edge], required: Collection[str], live: Mapping[_Output, int]
) -> str | None:
    """Find a port that a node needs, and that is never filled together with the others."""
    together = _ALWAYS
    for port, mask in _fed(edges, live).items():
        if port == TRIGGER or port in required:
            if min(together.bit_count(), mask.bit_count()) >= _OFTEN and not together & mask:
                return port
            together &= mask
    return None


def _fed(edges: Sequence[Edge], live: Mapping[_Output, int]) -> dict[str, int]:
    """Give the mask in which each wired port is filled."""
    fed: dict[str, int] = {}
    for edge in edges:
        fed[edge.target_port] = fed.get(edge.target_port, 0) | live[_output(edge)]
    return fed


def _liveness(
    graph: Graph, ports_of: Mapping[str, Ports], required: Required, routers: Collection[str]
) -> tuple[dict[str, int], dict[_Output, int]]:
    """Give the masks in which each node runs, and in which each output is filled."""
    runs: dict[str, int] = {}
    live: dict[_Output, int] = {}
    chance = random.Random(0)
    sources = {node: [edge.source for edge in edges] for node, edges in graph.into.items()}
    for node in graphlib.TopologicalSorter(sources).static_order():
        ports = ports_of[node]
        fed = _fed(graph.into[node], live)
        gates = (mask for port, mask in fed.items() if port == TRIGGER or port in required[node])
        mask = runs[node] = functools.reduce(
            operator.and_, gates, _any(fed.values()) if fed else _ALWAYS
        )
        if any(is_common(ports.outputs[edge.source_port]) for edge in graph.out_of[node]):
            live[node, ON_ERROR], mask = _split(mask, 2, chance)
        outputs = [name for name, port in ports.outputs.items() if not is_common(port)]
        count = len(outputs)
        masks = _split(mask, count, chance) if node in routers and count else [mask] * count
        live |= {(node, port): each for port, each in zip(outputs, masks, strict=True)}
        if graph.nodes[node].type == _QUESTION:
            late, in_time = _split(mask, 2, chance)
            config = graph.nodes[node].config
            if config.get("deadline") or "deadline" in fed:
                answers = () if is_true(config.get("collect")) else set(outputs) - _ALWAYS_GIVEN
                live |= {(node, port): in_time for port in answers} | {(node, "timed_out"): late}
    return runs, live


def _split(mask: int, count: int, chance: random.Random) -> list[int]:
    """Deal a mask's bits out into `count` masks."""
    if count == 1:
        return [mask]
    half, some = count // 2, chance.getrandbits(_TRIALS)
    return _split(mask & some, half, chance) + _split(mask & ~some, count - half, chance)


def _any(masks: Iterable[int]) -> int:
    return functools.reduce(operator.or_, masks, 0)


def _output(edge: Edge) -> _Output:
    return edge.source, edge.source_port


def _shown(edge: Edge) -> str:
    return inline(f"{edge.source}.{edge.source_port}")

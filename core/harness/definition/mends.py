"""What has been changed in a graph since a run of it began, as far as one node is concerned."""

from dataclasses import dataclass

from core.harness.definition.graph import Graph
from core.harness.node_types.schema import ON_ERROR

_FAILURE_PORTS = {ON_ERROR, "errors"}


@dataclass(frozen=True)
class Mends:
    """Nodes are listed in the graph's order."""

    before: list[str]  # Lead to the node, and are configured otherwise now.
    after: list[str]  # The same, of the node and the others that would run again.
    again: list[str]  # All that would run again, going on from `before` and the node.
    # No run can take this up: a wire or a type on the way to the node differs, or whether a wire
    # handles its failure.
    rewired: bool


def mends_around(node: str, began: Graph, fresh: Graph) -> Mends:
    """Compare the version that a run has with the one that is deployed."""

    def is_kept(each: str) -> bool:
        return each in fresh.nodes and fresh.nodes[each].type == began.nodes[each].type

    def wires(graph: Graph, each: str) -> set[tuple[str, str, str]]:
        return {(edge.source, edge.source_port, edge.target_port) for edge in graph.into[each]}

    def handled(graph: Graph) -> set[str]:
        return {edge.source_port for edge in graph.out_of[node]} & _FAILURE_PORTS

    changed = [
        n for n, was in began.nodes.items() if is_kept(n) and fresh.nodes[n].config != was.config
    ]
    upstream = began.upstream([node])
    before = [each for each in changed if each in upstream]
    again = set(began.downstream(node, *before))
    return Mends(
        before,
        [each for each in changed if each in again and each not in upstream],
        [each for each in began.nodes if each in again],
        any(not is_kept(n) or wires(fresh, n) != wires(began, n) for n in (node, *upstream))
        or handled(fresh) != handled(began),
    )

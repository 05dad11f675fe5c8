"""Why a node was skipped."""

from collections.abc import Mapping

from core.harness.definition.graph import Edge
from core.harness.definition.plan import Plan
from core.harness.node_types.schema import TRIGGER
from core.harness.runs.records import NodeRecord, State


def empty_wires(plan: Plan, nodes: Mapping[str, NodeRecord], skipped: str) -> list[Edge]:
    """Find why a node was skipped: the wires on the way to it that a completed node left empty."""
    found, todo, seen = [], [skipped], {skipped}
    for node in todo:
        edges = plan.graph.into[node]
        fed = {edge.target_port for edge in edges if edge.source_port in nodes[edge.source].outputs}
        empty = [edge for edge in edges if edge.target_port not in fed]
        needed = [edge for edge in empty if edge.target_port in (TRIGGER, *plan.required[node])]
        for edge in needed or empty:
            if nodes[edge.source].state is not State.SKIPPED:
                found.append(edge)
            elif edge.source not in seen:
                seen.add(edge.source)
                todo.append(edge.source)
    return found

"""From a graph and its nodes' states to the next steps. No I/O, no clock and no recursion."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from core.harness.definition.plan import Plan
from core.harness.node_types.schema import TRIGGER
from core.harness.runs.records import SETTLED, NodeRecord, State


class Steps(NamedTuple):
    start: list[str]
    skip: list[str]


class Schedule:
    """Decides which nodes start and which are skipped.

    `steps` is a function of the arguments alone. `after` gives what asking afresh would add once
    one more node has completed; it counts edges off, so a whole run is as linear as one pass.
    """

    def __init__(self, plan: Plan, nodes: Mapping[str, NodeRecord]) -> None:
        graph = self._graph = plan.graph
        self._required = plan.required
        self._filled: dict[str, Collection[str]] = {
            node: each.outputs for node, each in nodes.items() if each.state in SETTLED
        }
        self._unsettled = {
            node: sum(edge.source not in self._filled for edge in graph.into[node])
            for node in graph.nodes
            if nodes[node].state is State.READY
        }
        self.steps = self._decide([node for node, count in self._unsettled.items() if not count])

    def after(self, node: str, ports: Collection[str]) -> Steps:
        return self._decide(self._settle(node, ports))

    def _settle(self, node: str, ports: Collection[str]) -> list[str]:
        """Settle a node's edges, and list the nodes for which they were the last."""
        self._filled[node], freed = ports, []
        for edge in self._graph.out_of[node]:
            if edge.target in self._unsettled:
                self._unsettled[edge.target] -= 1
                if not self._unsettled[edge.target]:
                    freed.append(edge.target)
        return freed

    def _decide(self, freed: list[str]) -> Steps:
        steps = Steps([], [])
        for node in freed:
            if self._is_starved(node):
                steps.skip.append(node)
                freed += self._settle(node, ())
            else:
                steps.start.append(node)
        return steps

    def _is_starved(self, node: str) -> bool:
        edges = self._graph.into[node]
        fed = {edge.target_port for edge in edges if edge.source_port in self._filled[edge.source]}
        empty = {edge.target_port for edge in edges} - fed
        return bool(edges) and (
            not fed or TRIGGER in empty or not empty.isdisjoint(self._required[node])
        )


def state_at_rest(nodes: Iterable[NodeRecord]) -> State:
    """Give the state of a run in which nothing is running or due."""
    states = {  # One that waits for a time goes on by itself.
        State.RUNNING if each.state is State.WAITING and not each.question else each.state
        for each in nodes
    }
    first = State.WAITING, State.RUNNING, State.ERROR
    return next((each for each in first if each in states), State.COMPLETED)

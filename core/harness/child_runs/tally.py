"""Counts of child runs: one node's by state, and all that are below one root."""

from collections import Counter
from dataclasses import dataclass, field

from core.base.texts import Problem, Text
from core.harness.nodes.for_each.node import MOST_AT_ONCE
from core.harness.runs.records import UNFINISHED, Run, State

MOST_BELOW_A_RUN = 100_000
MOST_WAITING_NODES = 5000


@dataclass
class Tree:
    """What goes on below one root. Graphs that run one another multiply, so this is bounded."""

    started: int
    under_way: int = 0
    waiting_nodes: int = 0

    def require_room(self, more: int) -> None:
        """Raise `Problem` if so many more runs would be too many."""
        if self.started + more > MOST_BELOW_A_RUN:
            raise Problem(Text("harness.many_children", limit=MOST_BELOW_A_RUN))
        if self.waiting_nodes > MOST_WAITING_NODES:
            raise Problem(Text("harness.many_parents", limit=MOST_WAITING_NODES))


@dataclass
class Tally:
    """One node's children by position, each as it was last heard of."""

    tree: Tree
    runs: dict[int, Run] = field(default_factory=dict)
    states: Counter[State] = field(default_factory=Counter)

    @property
    def under_way(self) -> int:
        return sum(self.states[state] for state in UNFINISHED)

    @property
    def failed(self) -> int:
        return self.states[State.ERROR] + self.states[State.CANCELLED]

    def has_room(self, concurrency: int) -> bool:
        """Tell whether another may start. One always may, so that nothing starves."""
        mine = self.under_way
        return not mine or (mine < concurrency and self.tree.under_way < MOST_AT_ONCE)

    def note(self, child: Run, *, is_news: bool = True) -> None:
        """Count a child, unless a later one has its position. What is no news yields to what is."""
        assert child.parent
        before = self.under_way
        if earlier := self.runs.get(child.parent.position):
            if _number(child) < _number(earlier) or (child.id == earlier.id and not is_news):
                return
            self.states[earlier.state] -= 1
        self.runs[child.parent.position] = child
        self.states[child.state] += 1
        self.tree.under_way += self.under_way - before


def _number(child: Run) -> int:
    return int(child.id.rpartition("-")[2])

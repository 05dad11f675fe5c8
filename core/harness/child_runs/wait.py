"""The `Wait` of `subgraph` and `for_each` nodes."""

from dataclasses import dataclass, field

from core.base.messages import Json
from core.harness.child_runs.batch import Batch, Parts
from core.harness.child_runs.items import Items
from core.harness.child_runs.rounds import Rounds
from core.harness.child_runs.tally import Tally, Tree
from core.harness.execution.dependencies import HeldSlots
from core.harness.execution.job import Failed, Job
from core.harness.execution.state import RunState
from core.harness.runs.records import Actor, Order, Run
from core.store.database import Change

_BY_TYPE: dict[str, type[Batch]] = {"for_each": Items, "subgraph": Rounds}


@dataclass
class ChildRuns:
    """Has a node's children run. It holds no slot meanwhile, and their nodes take their own."""

    parts: Parts
    _trees: dict[str, Tree] = field(default_factory=dict)  # By root, while a node in it waits.
    is_work = False

    async def wait(
        self, run_state: RunState, job: Job, details: Json, slots: HeldSlots
    ) -> Json | Failed:
        """Wait until all have ended, and give the node's `outputs`."""
        root = run_state.run.root
        if root not in self._trees:
            started = await self.parts.store.children.count_below(root)
            self._trees.setdefault(root, Tree(started))
        tally = Tally(tree := self._trees[root])
        tree.waiting_nodes += 1
        try:
            ending = await _BY_TYPE[job.type](self.parts, run_state, job, slots, tally).carry_out()
            return ending if isinstance(ending, Failed) else {"outputs": ending}
        finally:
            tree.under_way -= tally.under_way
            tree.waiting_nodes -= 1
            if not tree.waiting_nodes:
                del self._trees[root]

    async def abandon(self, change: Change, run: Run, node: str, life: int) -> None:
        """Cancel the node's children, which cancel theirs."""
        order = Order("cancel", Actor(run.role, run.conversation), by_parent=True)
        self.parts.store.children.order_unfinished(change, run, node, order)

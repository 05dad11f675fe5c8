"""The children of a `subgraph`: one, or one for each round of `repeat_until`."""

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.schema import fold_keys
from core.harness.child_runs.batch import Batch
from core.harness.definition.calls import repeat_until
from core.harness.definition.inputs import is_true
from core.harness.execution.job import Failed
from core.harness.nodes.subgraph.node import most_rounds
from core.harness.runs.records import State


class Rounds(Batch):
    """Gives the last round's outputs."""

    async def count(self) -> int:
        return 1

    async def inputs_at(self, position: int) -> Json:
        names = self.plan.graph.inputs
        last = await self.outputs_of(self.tally.runs[position - 1]) if position else {}
        return fold_keys(self.passed_on, names) | {n: v for n, v in last.items() if n in names}

    def label_at(self, position: int) -> str:
        return f"{self.plan.graph.name} {position + 1}" if position else self.plan.graph.name

    async def ending(self) -> Json | Failed | None:
        rounds = self.children.total
        if (child := self.tally.runs[rounds - 1]).state is not State.COMPLETED:
            failure = await self.failure_of(child)
            why = Text("harness.child_failed", graph=child.graph, id=child.id, error=failure.error)
            return Failed(self.run_state.words(why), failure.retryable)
        outputs = await self.outputs_of(child)
        until = repeat_until(self.run_state.plan, self.job.node_id)
        if not until or is_true(outputs.get(until)):
            return outputs
        if rounds < most_rounds(self.job.config):
            return None
        if self.is_wired(until):
            return outputs
        raise Problem(Text("harness.many_rounds", output=until, rounds=rounds))

"""Waits for the runs of another graph, which the service starts, and gives the last's outputs."""

from core.base.messages import Json
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.execution.job import Suspended
from core.harness.values import number_in

CHILD_RUNS = "child runs"
_MOST_ROUNDS = 1000


def most_rounds(config: Json) -> int:
    """Read `max_rounds`. Raises `Problem`."""
    return int(number_in(config, "max_rounds", 1, _MOST_ROUNDS, whole=True) or 10)


class Node(BaseNode):
    config_checks = (most_rounds,)

    async def execute(self, inputs: Json, context: Context) -> Json | Suspended:
        if (ending := context.job.resumed) is None:
            return Suspended(CHILD_RUNS)
        return dict(ending["outputs"])

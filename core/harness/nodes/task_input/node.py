"""Gives the run's inputs."""

from core.base.messages import Json
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.values import names_in


class Node(BaseNode):
    async def execute(self, inputs: Json, context: Context) -> Json:
        names = names_in(self.config["global_vars"])
        own = {} if "started_by" in names else {"started_by": context.job.started_by}
        return own | {name: inputs[name] for name in names if name in inputs}

"""Gives the run's inputs."""

from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.schema import names_in
from core.models.messages import Json


class Node(BaseNode):
    async def execute(self, inputs: Json, context: Context) -> Json:
        names = names_in(self.config["global_vars"])
        return {name: inputs[name] for name in names if name in inputs}

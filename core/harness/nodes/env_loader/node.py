"""Gives values from the graph's own env."""

from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.schema import names_in
from core.models.messages import Json
from core.texts import Problem, Text


class Node(BaseNode):
    async def execute(self, inputs: Json, context: Context) -> Json:
        names = names_in(self.config["exposed_keys"])
        if missing := [name for name in names if name not in context.env]:
            raise Problem(Text("nodes.no_env", names=", ".join(missing)))
        return {name: context.env[name] for name in names}

"""Gives values from the graph's own env."""

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.values import names_in


class Node(BaseNode):
    async def execute(self, inputs: Json, context: Context) -> Json:
        names = names_in(self.config["exposed_keys"])
        if missing := [name for name in names if name not in context.env]:
            raise Problem(Text("nodes.no_env", names=", ".join(missing)))
        return {name: context.env[name] for name in names}

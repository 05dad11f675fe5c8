"""Gives the instructions of skills, for a prompt."""

from core.base.messages import Json
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.values import names_in


class Node(BaseNode):
    async def execute(self, inputs: Json, context: Context) -> Json:
        names = names_in(self.config["skills_list"])
        texts = [await context.fetch(source="skill", name=name) for name in names]
        return {"skill_kit_string": "\n\n".join(texts)}

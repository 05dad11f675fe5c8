"""Reads a text file."""

from core.base.messages import Json
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.values import text_in


class Node(BaseNode):
    async def execute(self, inputs: Json, context: Context) -> Json:
        return {"file_content": await context.on_file("read", text_in(inputs, "file_path"))}

"""Lists the tools of MCP servers, for a prompt."""

from core.base.messages import Json
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.values import names_in


class Node(BaseNode):
    async def execute(self, inputs: Json, context: Context) -> Json:
        names = names_in(self.config["mcp_servers"])
        texts = [await context.fetch(source="mcp", server_name=name) for name in names]
        return {"mcp_kit_string": "\n\n".join(texts)}

"""The CallMCP tool."""

from dataclasses import replace

from pydantic import Field

from core.base.errors import ToolError
from core.base.messages import Json
from core.base.rights import Role
from core.base.texts import Text
from core.requests.approvals import Approval
from core.tools.arguments import Arguments
from core.tools.mcp.servers import McpServers
from core.tools.tool import Action, Caller, Output


class _Arguments(Arguments):
    server_name: str
    tool_name: str
    arguments: Json = Field(default_factory=dict)


class CallMcp:
    spec = _Arguments.spec(
        "CallMCP",
        "Call a tool of an MCP server. Find tools with Search, and read what arguments they "
        "take with Fetch(source=mcp).",
    )

    def __init__(self, servers: McpServers) -> None:
        self._servers = servers

    async def prepare(self, arguments: Json, caller: Caller) -> Action:
        if caller.role < Role.MEMBER:
            raise ToolError("MCP tools cannot be used while handling an event.")
        given = _Arguments.parse(arguments)
        server = await self._servers.find(given.server_name, caller.role)
        tool = await server.find(given.tool_name, caller)
        if missing := tool.missing_from(given.arguments):
            raise ToolError(f"arguments lacks {', '.join(missing)}. Its schema: {tool.arguments}")

        async def run() -> Output:
            # An approval takes time, in which the server's entry may have been edited.
            current = await self._servers.find(server.name, caller.role)
            output = await current.call(tool.name, given.arguments, caller)
            return replace(output, instructions=current.instructions)

        if self._servers.is_open(server.name, caller.role):
            return Action(run, tool.read_only)
        what = Text("mcp.approve_call", server=server.name, tool=tool.name)
        return Action(run, tool.read_only, Approval(what, f"mcp {server.name}.{tool.name}"))

"""The CallMCP tool."""

from dataclasses import replace

from pydantic import Field

from core.base.chat import inline
from core.base.errors import ToolError
from core.base.messages import Json
from core.base.rights import Role
from core.base.texts import Text
from core.requests.approvals import Approval, Resource
from core.requests.confirmations import Consequence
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
        server = await self._servers.find(given.server_name, caller.role, caller.space)
        tool = await server.find(given.tool_name, caller)
        if missing := tool.missing_from(given.arguments):
            raise ToolError(f"arguments lacks {', '.join(missing)}. Its schema: {tool.arguments}")

        async def run() -> Output:
            # An approval takes time, in which the server's entry may have been edited.
            current = await self._servers.find(server.name, caller.role, caller.space)
            output = await current.call(tool.name, given.arguments, caller)
            return replace(output, instructions=current.instructions, supplies_links=True)

        name, approval = f"{server.name}.{tool.name}", None
        if not self._servers.is_open(server.name, caller.role, caller.space):
            what = Text("mcp.approve_call", server=server.name, tool=tool.name)
            approval = Approval(what, f"mcp {name}", resource=Resource("mcp", server.name))
        what = Text("confirmations.mcp", server=inline(server.name), tool=inline(tool.name))
        risk = Consequence("destructive" if tool.destructive else "way out", what, f"call {name}")
        consequences = () if tool.read_only else (risk,)
        return Action(run, tool.read_only, approval, consequences, reads_outside=True)

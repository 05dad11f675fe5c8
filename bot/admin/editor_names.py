"""The names that a node's form offers: of graphs, models, and MCP servers with their tools."""

from aiohttp import web

from bot.admin.handlers import get
from core.base.messages import Json
from core.base.rights import Role
from core.harness.definition.library import Graphs
from core.models.registry import ModelRegistry
from core.tools.mcp.servers import McpServers


def routes(graphs: Graphs, models: ModelRegistry, mcp: McpServers) -> list[web.RouteDef]:
    async def names(request: web.Request) -> Json:
        servers = await mcp.searchable(Role.OWNER)
        return {
            "graphs": {entry.name: entry.stamp for entry in await graphs.entries()},
            "models": await models.chat_names(),
            "servers": {server.name: list(server.known_tools) for server in servers},
        }

    return [get("/api/graphs/draft/names", names)]

"""The Fetch tool: a page, a skill, or the tools of an MCP server."""

import functools
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field, field_validator

from core.base.errors import ToolError
from core.base.messages import Json
from core.base.rights import Role
from core.base.texts import Text
from core.net.client import WebError, web_address
from core.requests.approvals import Approval, Resource
from core.requests.confirmations import Consequence
from core.tools.arguments import Arguments
from core.tools.mcp.servers import McpServers
from core.tools.skills import LONGEST_SKILL, Skills
from core.tools.tool import Action, Caller, Output
from core.tools.web.reader import Reader
from core.workspace.paths import MOUNT

_FULL_LISTING = 8000  # Characters; past it a server's tools are listed without their schemas.


class _Arguments(Arguments):
    source: Literal["web", "skill", "mcp"]
    url: str | None = Field(None, description="web")
    name: str | None = Field(None, description="skill")
    server_name: str | None = Field(None, description="mcp")
    tool_names: list[str] = Field(default_factory=list, max_length=100, description="mcp; optional")

    @field_validator("tool_names", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        is_names = isinstance(value, str) and not value.lstrip().startswith("[")
        return value.replace(",", " ").split() if is_names else value


class Fetch:
    spec = _Arguments.spec(
        "Fetch",
        "Read a URL (page, PDF, document, picture) as Markdown, a skill's instructions, or "
        "the schemas of an MCP server's tools.",
    )

    def __init__(self, reader: Reader, skills: Skills, servers: McpServers) -> None:
        self._reader, self._skills, self._servers = reader, skills, servers

    async def prepare(self, arguments: Json, caller: Caller) -> Action:
        given = _Arguments.parse(arguments)
        if given.source == "web":
            given.require("url")
            return self._from_web(given.url or "", caller)
        if caller.role < Role.MEMBER:
            raise ToolError('While handling an event, only source="web" can be used.')
        if given.source == "skill":
            given.require("name")
            return Action(functools.partial(self._skill, given.name or ""), read_only=True)
        given.require("server_name")
        name = (await self._servers.find(given.server_name or "", caller.role, caller.space)).name
        run = functools.partial(self._tools, name, given.tool_names, caller)
        if self._servers.is_open(name, caller.role, caller.space):
            return Action(run, read_only=True)
        what = Text("mcp.approve_reading", server=name)
        approval = Approval(what, f"mcp-schemas {name}", resource=Resource("mcp", name))
        return Action(run, read_only=True, approval=approval)

    def _from_web(self, link: str, caller: Caller) -> Action:
        if link.startswith(f"{MOUNT}/"):  # As a library's passages are cited.
            raise ToolError("This is a file's path. Read it with FileSystem.")
        address = web_address(link)
        url, ways_out = str(address), (Consequence.fetching(str(address), address.raw_host or ""),)
        if caller.role < Role.MEMBER and url not in map(_normal, caller.links):
            raise ToolError(
                "While handling an event, only its own links can be fetched, unchanged."
            )

        # A private document is no way out: it is asked of its own platform, if someone linked it.
        private = self._reader.is_private(url)

        async def read() -> Output:
            output = await self._reader.read(url, caller, private=private)
            return replace(output, supplies_links=True)

        consequences = ways_out if caller.role >= Role.MEMBER and not private else ()
        return Action(read, read_only=True, consequences=consequences, reads_outside=True)

    async def _skill(self, name: str) -> Output:
        return Output(await self._skills.read(name), extra_bytes=LONGEST_SKILL)

    async def _tools(self, name: str, wanted: list[str], caller: Caller) -> Output:
        server = await self._servers.find(name, caller.role, caller.space)
        tools = [await server.find(each, caller) for each in wanted]
        tools = tools or list((await server.tools(caller)).values())
        text = "\n\n".join(f"{t.name}: {t.description}\narguments: {t.arguments}" for t in tools)
        if not wanted and len(text) > _FULL_LISTING:
            lines = [f"{tool.name}: {' '.join(tool.description.split())[:120]}" for tool in tools]
            text = "\n".join([*lines, "Fetch again with tool_names for their arguments."])
        listing = f'Tools of "{name}", for CallMCP:\n\n{text or "It has none."}'
        return Output(listing, instructions=server.instructions)


def _normal(link: str) -> str | None:
    try:
        return str(web_address(link))
    except WebError:
        return None

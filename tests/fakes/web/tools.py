"""Fetch, Search and CallMCP, wired as the service wires them, over a scratch home."""

import asyncio
import json

from core.base.conversation import OWNER_CHAT, GroupChat, SensorEvents
from core.base.rights import Role
from core.config.files import JsonFile
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.net.client import WebClient
from core.tools.call_mcp import CallMcp
from core.tools.fetch import Fetch
from core.tools.mcp.config import McpConfig
from core.tools.mcp.servers import McpServers
from core.tools.search import Search
from core.tools.skills import Skills
from core.tools.tool import Caller
from core.tools.web.reader import Reader
from core.tools.web.searcher import Searcher
from tests.fakes.documents import scans_without_a_model

OWNER = Caller(Role.OWNER, OWNER_CHAT, "s1")
MEMBER = Caller(Role.MEMBER, GroupChat("feishu", "oc_1"), "s2")


def event(*links):
    return Caller(Role.EVENT, SensorEvents("feed"), "s3", links=frozenset(links))


async def until(condition):
    async with asyncio.timeout(90):
        while not condition():
            await asyncio.sleep(0.02)


class Hands:
    def __init__(self, home, recall=None):
        self.home, self.reports, self.environ = home, [], {}
        self.settings, self.secrets = Settings(), Secrets(self.environ)
        settings, report = lambda: self.settings, lambda text: self.reports.append(text)
        web = WebClient(settings, environ={})
        file = JsonFile(home, "mcp_config.json", McpConfig, report)
        self.skills = Skills(home, report, settings)
        self.servers = McpServers(file, settings, self.secrets, report, home)
        self.reader = Reader(web, settings, scans_without_a_model(home))
        self.tools = {
            tool.spec.name: tool
            for tool in (
                Fetch(self.reader, self.skills, self.servers),
                Search(
                    *(Searcher(web, settings, self.secrets), self.skills, self.servers),
                    *(recall, None, None),
                ),
                CallMcp(self.servers),
            )
        }

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.servers.close()

    def set(self, **settings):
        self.settings = Settings.model_validate(self.settings.model_dump() | settings)

    def add_skill(self, name, description, body="Do it well."):
        folder = self.home.root / "skills" / name
        folder.mkdir(parents=True, exist_ok=True)
        text = f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"
        (folder / "SKILL.md").write_text(text, "utf-8")
        return folder

    async def configure(self, **servers):
        draft = self.home.root / "draft.json"
        draft.write_text(json.dumps({"mcpServers": servers}))
        draft.replace(self.home.root / "mcp_config.json")
        await self.servers.refresh()

    def state(self, server):
        return next(state for state in self.servers.states() if state.name == server)

    async def use(self, tool, caller=OWNER, /, **arguments):
        action = await self.tools[tool].prepare(arguments, caller)
        assert action.approval is None
        return await action.run()

    async def call(self, server, tool, /, **arguments):
        return await self.use("CallMCP", server_name=server, tool_name=tool, arguments=arguments)

"""Where each reference's text comes from, and who may see it."""

import json
import platform
from collections.abc import Callable
from pathlib import Path

from core.agent.hooks import Stage, TurnView
from core.base.rights import OWNER_SPACE, Role, highest_role
from core.base.texts import Text
from core.config.document import parse_json
from core.config.files import Report, TextFile
from core.config.home import Home
from core.config.settings import Settings
from core.memory.memory import Memory
from core.paradigm.references import Values, names_in, pieces
from core.tools.mcp.servers import McpServers
from core.tools.skills import Skills
from core.tools.tool import Caller


class InfoFile(TextFile):
    def parse(self, source: str) -> tuple[str, list[Text]]:
        data = parse_json(self.name, source, self._bounds()).data
        return json.dumps(data, ensure_ascii=False) if data else "", []


class Sources:
    def __init__(
        self,
        home: Home,
        settings: Callable[[], Settings],
        report: Report,
        memory: Memory,
        skills: Skills,
        servers: McpServers,
    ) -> None:
        self.soul = TextFile(home, "core/SOUL.md", "", report, lambda: settings().limits.bounds)
        self._info = InfoFile(home, "core/info.json", "", report, lambda: settings().limits.bounds)
        self._rules = Path(__file__).with_name("rules.md").read_text("utf-8").strip()
        self._settings = settings
        self._memory, self._skills, self._servers = memory, skills, servers

    async def values(self, text: str, stage: Stage, turn: TurnView) -> Values:
        return {name: await self.value(name, stage, turn) for name in names_in(text)}

    async def expand(self, text: str, stage: Stage, turn: TurnView) -> str:
        expanded = ""
        for words, name in pieces(text):
            expanded += words + (name and await self.value(name, stage, turn))
        return expanded

    async def value(self, name: str, stage: Stage, turn: TurnView) -> str:
        match name:
            case "RULES":
                return self._rules
            case "SOUL":
                return await self.soul.current()
            case "SYS":
                host = platform.system().replace("Darwin", "macOS")
                return f"The host runs {host}. The time zone is {self._settings().timezone}."
            case "TASKSPACE":
                return turn.caller.taskspace
            case "USERQUERY":  # Nothing that varies goes into a system prompt.
                return "" if stage is Stage.SYSTEM_PROMPT else turn.query()
        caller = turn.caller
        return await self._private(name, caller) if caller.role >= Role.MEMBER else ""

    async def _private(self, name: str, caller: Caller) -> str:
        """Give a private reference by the space, not the speaker, so a group's prompt is stable."""
        match name:
            case "MEMORY":
                return await self._memory.profile(caller.space)
            case "INFO":
                return await self._info.current() if caller.space == OWNER_SPACE else ""
            case "SKILLS":
                return await self._skills.listing()
        await self._servers.refresh()
        return self._servers.listing(highest_role(caller.space), caller.space)

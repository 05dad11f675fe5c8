"""Reloading: every part looks at its files now, and says what it made of them.

A turn or a run in progress holds the version that it began with, so none is disturbed.
"""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bot.operations.chats.notices import NameChecks
from bot.sensor_host.supervisor import Supervisor
from core.alarms.alarms import Alarms
from core.base.errors import ToolError
from core.base.rights import Role
from core.base.texts import Text
from core.config.files import JsonFile, not_in_use
from core.harness.definition.library import Graphs
from core.harness.node_types.registry import NodeTypes
from core.models.registry import ModelRegistry
from core.paradigm.library import Paradigms
from core.tools.mcp.servers import McpServers
from core.tools.skills import Skills


@dataclass(frozen=True)
class Reloaded:
    files: list[str]  # Those that are in use as they are written.
    counts: dict[str, int]  # How many of each kind are in use.
    faults: list[Text]


@dataclass(frozen=True)
class Reloader:
    files: Mapping[str, JsonFile[Any]]
    models: ModelRegistry
    paradigms: Paradigms
    graphs: Graphs
    node_types: NodeTypes
    skills: Skills
    mcp: McpServers
    supervisor: Supervisor
    alarms: Alarms
    chat_checks: NameChecks

    async def reload(self) -> Reloaded:
        """Read every file again. Sensors and MCP servers whose entries are unchanged run on."""
        edited = [*self.files.values(), self.paradigms.soul]
        for file in edited:
            await file.current()
        alarms = await self.alarms.every()
        problems = {file.name: file.problem for file in edited}
        problems["core/cron.json"] = self.alarms.problem
        # A file may never have been valid, and then its defaults are in use.
        faults = [Text("upkeep.runs_as_before", fault=each) for each in problems.values() if each]

        await self.skills.refresh()
        await self.supervisor.reconcile()
        types = await self.node_types.current()
        paradigms, graphs = await self.paradigms.entries(), await self.graphs.entries()
        sensors = [each for each in self.supervisor.states() if each.state != "disabled"]
        faults += [*self.skills.faults.values(), *self.node_types.faults.values()]
        faults += [
            not_in_use(e.name, e.problem, kept=bool(e.version)) for e in paradigms if e.problem
        ]
        faults += [
            not_in_use(e.name, e.problem.text, kept=bool(e.plan)) for e in graphs if e.problem
        ]
        faults += [
            Text("sensors.cannot_start", name=each.name, cause=each.detail)
            for each in sensors
            if each.state == "failed"
        ]
        faults += await self._retry_servers()
        faults += await self.chat_checks.faults()
        counts = {
            "models": len(await self.models.names()),
            "paradigms": sum(bool(each.version) for each in paradigms),
            "graphs": sum(bool(each.plan) for each in graphs),
            "nodes": sum(not each.built_in for each in types.values()),
            "skills": len(await self.skills.current()),
            "servers": sum(each.state != "disabled" for each in self.mcp.states()),
            "sensors": sum(each.state != "failed" for each in sensors),
            "alarms": len(alarms or ()),
        }
        return Reloaded([name for name, problem in problems.items() if not problem], counts, faults)

    async def _retry_servers(self) -> list[Text]:
        """Try each server that has failed again at once, instead of after its pause."""
        await self.mcp.refresh()
        failed = [each for each in self.mcp.states() if each.error and each.state != "ready"]
        for each in failed:
            with contextlib.suppress(ToolError):  # It has just been taken out of the file.
                (await self.mcp.find(each.name, Role.OWNER)).start()
        return [Text("upkeep.server_retried", name=each.name, cause=each.error) for each in failed]

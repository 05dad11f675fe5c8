"""Starts a run for a caller that no command answers: a sensor, or the admin API."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bot.run_reports.reports import Reports
from core.base.conversation import OWNER_CHAT
from core.base.rights import Role
from core.harness.runs.operations import Runs
from core.harness.runs.records import Actor, Run
from core.store.database import Change

THE_OWNER = Actor(Role.OWNER, OWNER_CHAT)


@dataclass(frozen=True)
class Launcher:
    runs: Runs
    reports: Reports

    async def start(
        self, change: Change, actor: Actor, graph: str, inputs: Mapping[str, Any], title: str
    ) -> Run:
        """Start a run, and send its card. Raises `Problem`."""
        run = await self.runs.start(change, actor, graph, inputs, title=title)
        self.reports.started(change, run)
        return run

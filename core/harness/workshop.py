"""The parts that every run works with."""

from collections.abc import Callable
from dataclasses import dataclass

from core.agent.approvals import Approvals
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.harness.agents import Agents
from core.harness.catalogue import NodeTypes
from core.harness.library import Graphs
from core.harness.runner import NodeRunner
from core.harness.watcher import Watcher
from core.store.database import Database
from core.texts import Text


@dataclass(frozen=True)
class Workshop:
    settings: Callable[[], Settings]
    secrets: Secrets
    db: Database
    types: NodeTypes
    graphs: Graphs
    runner: NodeRunner
    agents: Agents
    approvals: Approvals
    watcher: Watcher

    def words(self, text: Text) -> str:
        return text.render(self.settings().language)

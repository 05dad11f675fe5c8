"""The parts that every run works with."""

from collections.abc import Callable
from dataclasses import dataclass

from core.base.texts import Text
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.harness.agent_node.sessions import Agents
from core.harness.definition.library import Graphs
from core.harness.execution.runner import NodeRunner
from core.harness.node_types.registry import NodeTypes
from core.harness.runs.watcher import Watcher
from core.requests.approvals import Approvals
from core.requests.requests import Requests
from core.store.database import Database


@dataclass(frozen=True)
class Dependencies:
    settings: Callable[[], Settings]
    secrets: Secrets
    db: Database
    types: NodeTypes
    graphs: Graphs
    runner: NodeRunner
    agents: Agents
    requests: Requests
    approvals: Approvals
    watcher: Watcher

    def words(self, text: Text) -> str:
        return text.render(self.settings().language)

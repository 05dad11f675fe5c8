"""The parts that every executor works with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from core.base.texts import Text
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.harness.execution.runner import NodeRunner
from core.harness.execution.waits import Wait
from core.harness.node_types.registry import NodeTypes
from core.harness.runs.store import RunStore
from core.harness.runs.watcher import Watcher
from core.requests.approvals import Approvals
from core.requests.requests import Requests
from core.store.database import Database


@dataclass(frozen=True, kw_only=True)
class Dependencies:
    """Where runs are stored, where their nodes work and wait, and who hears of them."""

    settings: Callable[[], Settings]
    secrets: Secrets
    db: Database
    store: RunStore
    types: NodeTypes
    runner: NodeRunner
    waits: Mapping[str, Wait]  # By the name that `Suspended` gives.
    requests: Requests
    approvals: Approvals
    watcher: Watcher

    def words(self, text: Text) -> str:
        """Render a text in the service's language."""
        return text.render(self.settings().language)

"""What every executor works with, and the seam to whatever a suspended node waits for."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from core.base.messages import Json
from core.base.rights import Space
from core.base.texts import Text
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.harness.execution.job import Failed, Job, NeedsAnswer
from core.harness.execution.runner import NodeRunner
from core.harness.execution.state import RunState
from core.harness.execution.watcher import Watcher
from core.harness.node_types.registry import NodeTypes
from core.harness.runs.records import Run
from core.harness.runs.store import RunStore
from core.requests.approvals import Approvals
from core.requests.confirmations import Confirmations
from core.requests.requests import Requests
from core.store.database import Change, Database


class HeldSlots(Protocol):
    """What a wait has of its node: the slots, for when its work rests, and the run's commits."""

    @property
    def saved(self) -> Callable[[], Awaitable[object]]:
        """Waits until the run's state and `news.change`, as they are now, are committed."""
        ...

    def stand_aside(self) -> None: ...

    async def take_slots(self) -> None: ...


class Wait(Protocol):
    """An agent, or child runs. It lives in the service, wherever the node's jobs run."""

    is_work: bool  # The node stays RUNNING and keeps its slots. Otherwise it is WAITING, with none.

    async def wait(
        self, run_state: RunState, job: Job, details: Json, slots: HeldSlots
    ) -> Json | NeedsAnswer | Failed:
        """Wait, and give what the node resumes with. `details` are committed by now.

        After a restart or an instruction this is called afresh, and must find whatever it has
        begun: by the run, the node and the node's `life`. Cancelling it stops only the waiting.
        """
        ...

    async def abandon(self, change: Change, run: Run, node: str, life: int) -> None:
        """End what it began for a node, in the change that cancels or clears that node."""
        ...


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
    confirmations: Confirmations
    watcher: Watcher

    def words(self, text: Text, space: Space) -> str:
        """Render a text in the language of a run's chat."""
        return text.render(self.settings().language_in(space))

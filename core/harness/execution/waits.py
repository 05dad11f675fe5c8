"""The seam between a suspended node and whatever it waits for: an agent, a timer, another run."""

from typing import Protocol

from core.base.messages import Json
from core.harness.execution.job import Failed, Job, NeedsAnswer
from core.harness.execution.state import RunState
from core.harness.runs.records import Run
from core.store.database import Change


class Wait(Protocol):
    """One kind of thing to wait for. It lives in the service, wherever the node's jobs run."""

    is_work: bool  # The node stays RUNNING and keeps its slots. Otherwise it is WAITING, with none.

    async def wait(
        self, run_state: RunState, job: Job, details: Json
    ) -> Json | NeedsAnswer | Failed:
        """Wait, and give what the node resumes with. `details` are committed by now.

        After a restart or an instruction this is called afresh, and must find whatever it has
        begun: by the run, the node and the node's `life`. Cancelling it stops only the waiting.
        """
        ...

    async def abandon(self, change: Change, run: Run, node: str, life: int) -> None:
        """End what it began for a node, in the change that cancels or clears that node."""
        ...

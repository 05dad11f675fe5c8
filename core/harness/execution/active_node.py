"""Takes one node through its attempts, and the approvals and waits that lie between them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from core.base.errors import ToolError
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.execution.admission import obtain
from core.harness.execution.dependencies import Dependencies
from core.harness.execution.job import (
    Done,
    Failed,
    Job,
    NeedsAnswer,
    NeedsApproval,
    Result,
    Suspended,
)
from core.harness.execution.slots import Slots
from core.harness.execution.state import RunState, inputs_of
from core.requests.approval import Approval

log = logging.getLogger(__name__)

_MOST_APPROVALS = 100


class ActiveNode:
    """A node from its start until it ends or asks a question."""

    def __init__(
        self,
        needs: Dependencies,
        run_state: RunState,
        node: str,
        slots: tuple[Slots, Slots],
        saved: Callable[[], Awaitable[object]],
        freed: Callable[[], object],
    ) -> None:
        """`slots` are the run's and everyone's. `freed` hears that it has let go of them."""
        self.node = node
        self.task: asyncio.Task[None] | None = None  # None once what it brings no longer counts.
        self._needs, self._run_state, self._slots = needs, run_state, slots
        self._record, self._saved, self._freed = run_state.nodes[node], saved, freed

    async def work(self) -> Done | Failed | NeedsAnswer:
        """Go on from wherever the node's record stands."""
        try:
            return await self._work()
        except (Problem, ToolError) as error:
            return Failed(self._needs.words(error.text))
        except Exception:
            log.exception("Node %s of run %s crashed", self.node, self._run_state.run.id)
            return Failed(self._needs.words(Text("harness.crashed")))

    def stop(self) -> None:
        """Cancel its work, and drop a result that comes in spite of that."""
        if self.task:
            self.task.cancel()
        self.task = None
        self.release_slots()

    def release_slots(self) -> None:
        """Give up its slots, or its places in the queues for them."""
        for slots in self._slots:
            slots.release(self)

    async def _work(self) -> Done | Failed | NeedsAnswer:
        while True:
            if self._record.suspension is not None:
                outcome = await self._wait(self._record.suspension)
                self._require_wanted()
                if not isinstance(outcome, dict):
                    return outcome
                self._run_state.resume(self.node, outcome)
                await self._saved()
            result = await self._attempt()
            self._require_wanted()
            self._run_state.account(self.node, result)
            if isinstance(result, NeedsApproval):
                await self._get_approval(result)
            elif isinstance(result, Suspended):
                self._run_state.suspend(self.node, result)
            else:
                return result

    async def _attempt(self) -> Result:
        await self._begin()
        job = self._job()
        if not job.in_doubt and (await self._needs.types.find(job.type)).schema.side_effects:
            self._run_state.edit(self.node).begun = True
            await self._saved()
        return await self._needs.runner.run(job, self._remark)

    async def _get_approval(self, needed: NeedsApproval) -> None:
        """Ask an owner, holding no slot meanwhile. Raises `ToolError` if they do not agree."""
        run_state, record = self._run_state, self._record
        if len(record.approved) >= _MOST_APPROVALS:
            raise Problem(Text("harness.many_approvals", limit=_MOST_APPROVALS))
        run_state.edit(self.node).begun = False
        run_state.log(self.node, self._needs.words(Text("harness.awaits_approval")))
        self._stand_aside()
        await self._saved()
        approval = Approval(Text("config.lines", lines=needed.what), needed.grant)
        key = f"{record.attempt} {len(record.approved) + 1}"
        await obtain(self._needs.approvals, run_state.run, self.node, key, approval, needed.shown)
        run_state.approve(self.node, needed.digest)
        await self._saved()

    async def _wait(self, details: Json) -> Json | NeedsAnswer | Failed:
        if not (wait := self._needs.waits.get(self._record.waits_for)):
            raise Problem(Text("harness.unknown_wait", name=self._record.waits_for[:80]))
        if wait.is_work:
            await self._begin()
        else:
            self._stand_aside()
        await self._saved()
        return await wait.wait(self._run_state, self._job(), details)

    async def _begin(self) -> None:
        for slots in self._slots:
            await slots.take(self)
        self._run_state.begin(self.node)

    def _stand_aside(self) -> None:
        self.release_slots()
        self._freed()

    def _require_wanted(self) -> None:
        """Stop here if a runner or a wait has swallowed its cancellation."""
        if self.task is not asyncio.current_task():
            raise asyncio.CancelledError

    def _job(self) -> Job:
        run_state, record = self._run_state, self._record
        run, graph = run_state.run, run_state.plan.graph
        return Job(
            run_id=run.id,
            node_id=self.node,
            attempt=record.attempt,
            type=graph.nodes[self.node].type,
            config=graph.nodes[self.node].config,
            inputs=inputs_of(run_state.plan, self.node, run_state.nodes, run_state.inputs),
            role=run.role,
            conversation=run.conversation,
            language=self._needs.settings().language,
            env=graph.env,
            force_push_msgs=[push.text for push in record.pushed],
            approved=record.approved,
            resumed=record.resumed,
            in_doubt=record.begun,
        )

    def _remark(self, text: str) -> None:
        if self.task:
            self._run_state.remark(self.node, text)

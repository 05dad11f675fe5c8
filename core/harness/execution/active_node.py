"""Takes one node through its attempts, and the approvals and waits that lie between them."""

import asyncio
import dataclasses
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from core.base.errors import ToolError
from core.base.messages import Json
from core.base.serialization import dump
from core.base.shares import Claim, Shares
from core.base.texts import Problem, Text
from core.harness.execution.dependencies import Dependencies
from core.harness.execution.exposure import note_reading
from core.harness.execution.job import (
    Ending,
    Failed,
    Job,
    NeedsAnswer,
    NeedsApproval,
    Result,
    Suspended,
)
from core.harness.execution.state import RunState
from core.harness.runs.large_values import most_input
from core.harness.runs.questions import confirmer_of, obtain, waiter_of
from core.harness.runs.records import NodeRecord
from core.harness.runs.vault import holds_a_token
from core.requests.approvals import Approval
from core.requests.confirmations import Consequence, Exposure
from core.store import links

log = logging.getLogger(__name__)

_MOST_APPROVALS = 100


@dataclass(eq=False)
class ActiveNode:
    """A node from its start until it ends, asks a question or waits for a time."""

    needs: Dependencies
    run_state: RunState
    node: str
    slots: tuple[Shares, Shares]  # The run's, and everyone's.
    saved: Callable[[], Awaitable[object]]
    freed: Callable[[], object]  # Hears that it has let go of its slots.
    task: asyncio.Task[None] | None = None  # None once what it brings no longer counts.
    claims: list[Claim] = dataclasses.field(default_factory=list)  # On `slots`, in their order.

    async def work(self) -> Ending:
        """Go on from wherever the node's record stands."""
        try:
            return await self._work()
        except (Problem, ToolError) as error:
            return Failed(self.needs.words(error.text, self.run_state.run.space))
        except Exception:
            log.exception("Node %s of run %s crashed", self.node, self.run_state.run.id)
            return Failed(self.needs.words(Text("harness.crashed"), self.run_state.run.space))

    def stop(self) -> None:
        """Cancel its work, and drop a result that comes in spite of that."""
        if self.task:
            self.task.cancel()
        self.task = None
        self.release_slots()

    def release_slots(self) -> None:
        """Give up its slots, or its places in the queues for them."""
        while self.claims:
            self.claims.pop().release()

    async def _work(self) -> Ending:
        record = self.run_state.nodes[self.node]
        while True:
            if record.suspension is not None:
                outcome = await self._wait(record.waits_for, record.suspension)
                self._require_wanted()
                if not isinstance(outcome, dict):
                    return outcome
                self.run_state.resume(self.node, outcome)
                await self.saved()
            result = await self._attempt()
            self._require_wanted()
            self.run_state.account(self.node, result)
            if isinstance(result, NeedsApproval):
                await self._get_approval(result)
            elif isinstance(result, Suspended):
                self.run_state.suspend(self.node, result)
            else:
                return result

    async def _attempt(self) -> Result:
        await self._begin()
        job = await self._job()
        if job.exposed:
            granted = await self.needs.confirmations.open_hosts(job.conversation.space)
            named = links.hosts_in(dump(job.config))
            job = dataclasses.replace(job, open_hosts=(*granted, *named))
        kind = await self.needs.types.find(job.type)
        if kind.code.asks_model:
            await note_reading(self.needs.db, self.run_state, job)
        if not job.in_doubt and kind.has_side_effects(job.inputs):
            self.run_state.edit(self.node).begun = True
            await self.saved()
        result = await self.needs.runner.run(job, self._remark)
        if job.in_doubt and isinstance(result, Failed):  # Whatever has failed now, the doubt stays.
            return dataclasses.replace(result, retryable=False)
        return result

    async def _get_approval(self, needed: NeedsApproval) -> None:
        """Ask whoever may allow it, holding no slot. Raises `ToolError` if they do not agree."""
        run_state, record = self.run_state, self.run_state.nodes[self.node]
        if len(record.approved) >= _MOST_APPROVALS:
            raise Problem(Text("harness.many_approvals", limit=_MOST_APPROVALS))
        run_state.edit(self.node).begun = False
        run, confirmations = run_state.run, self.needs.confirmations
        key, what = f"{record.attempt} {len(record.approved) + 1}", Text.lines([needed.what])
        way_out = [Consequence(needed.confirms or "way out", what, needed.grant, needed.address)]
        if not needed.confirms:
            await self._await_people(Text("harness.awaits_approval"))
            approval = Approval(what, needed.grant, resource=needed.resource)
            await obtain(self.needs.approvals, run, self.node, key, approval, needed.shown)
        elif await confirmations.unconfirmed(way_out, Exposure.THIS_TURN, run.space):
            await self._await_people(Text("confirmations.awaited"))
            waiter, asker = waiter_of(run, self.node), confirmer_of(run)
            await confirmations.obtain(f"{waiter.id} {key}", way_out, needed.shown, waiter, asker)
        run_state.approve(self.node, needed.digest)
        await self.saved()

    async def _await_people(self, note: Text) -> None:
        self.run_state.log(self.node, self.needs.words(note, self.run_state.run.space))
        self.stand_aside()
        await self.saved()

    async def _wait(self, name: str, details: Json) -> Json | NeedsAnswer | Failed:
        if not (wait := self.needs.waits.get(name)):
            raise Problem(Text("harness.unknown_wait", name=name[:80]))
        if wait.is_work:
            await self._begin()
        else:
            self.stand_aside()
        await self.saved()
        return await wait.wait(self.run_state, await self._job(), details, self)

    async def _begin(self) -> None:
        await self.take_slots()
        self.run_state.begin(self.node)

    async def take_slots(self) -> None:
        for number, slots in enumerate(self.slots):
            if number == len(self.claims):
                self.claims.append(slots.claim())
            try:
                await self.claims[number].wait()
            except asyncio.CancelledError:
                del self.claims[number:]  # It has left that queue.
                raise

    def stand_aside(self) -> None:
        self.release_slots()
        self.freed()

    def _require_wanted(self) -> None:
        """Stop here if a runner or a wait has swallowed its cancellation."""
        if self.task is not asyncio.current_task():
            raise asyncio.CancelledError

    async def _job(self) -> Job:
        run_state, record = self.run_state, self.run_state.nodes[self.node]
        run, graph = run_state.run, run_state.plan.graph
        nodes = await self._with_inputs()
        run_state.plan.require_agreement(self.node, nodes)
        inputs = run_state.plan.inputs_of(self.node, nodes, run_state.inputs)
        if graph.env and holds_a_token([graph.env, inputs]):
            raise Problem(Text("harness.secrets_lost"))
        return Job(
            run_id=run.id,
            node_id=self.node,
            attempt=record.attempt,
            type=graph.nodes[self.node].type,
            config=graph.nodes[self.node].config,
            inputs=inputs,
            role=run.role,
            conversation=run.conversation,
            language=self.needs.settings().language_in(run.space),
            env=graph.env,
            core=graph.core,
            force_push_msgs=[push.text for push in record.pushed],
            pushes=record.pushed,
            asked=record.asked,
            started_by=run.started_by,
            wired=tuple(edge.target_port for edge in graph.into[self.node]),
            approved=record.approved,
            resumed=record.resumed,
            in_doubt=record.begun,
            exposed=run.exposed,
            timeout=run_state.plan.tries(self.node).timeout,
        )

    async def _with_inputs(self) -> Mapping[str, NodeRecord]:
        """Give the nodes, with the values read that reach this one, or any output if it is one."""
        run_state, plan = self.run_state, self.run_state.plan
        is_output = plan.graph.nodes[self.node].type == "task_output"
        edges = (
            e for n in (plan.output_nodes if is_output else [self.node]) for e in plan.graph.into[n]
        )
        ports = ((edge.source, edge.source_port) for edge in edges)
        most = most_input(self.needs.settings().limits)
        return await self.needs.store.with_values(run_state.run, run_state.nodes, ports, most)

    def _remark(self, text: str) -> None:
        if self.task:
            self.run_state.remark(self.node, text)

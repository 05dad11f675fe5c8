"""One try at one node: its slots, its job, and the approvals that its actions need."""

import asyncio
import dataclasses
import logging
from collections.abc import Awaitable, Callable

from core.base.texts import Problem, Text
from core.harness.execution.dependencies import Dependencies
from core.harness.execution.job import Job, Result
from core.harness.execution.slots import Slots
from core.harness.execution.state import RunState, inputs_of
from core.harness.nodes.agent_loop.node import AGENT
from core.harness.nodes.human_intervention.node import HUMAN, question_of
from core.harness.runs.questions import waiter_of
from core.harness.runs.records import Question, Run
from core.requests.approval import Approval
from core.tools.tool import Action

log = logging.getLogger(__name__)


async def obtain(
    needs: Dependencies, run: Run, node: str, key: str, approval: Approval, shown: str
) -> None:
    """The same `key` finds the same request after a restart. Raises `ToolError` if it is denied."""
    waiter, chats = waiter_of(run, node), [run.target] if run.target else []
    await needs.approvals.obtain(f"{waiter.id} {key}", approval, shown, waiter, chats)


class Attempt:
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
        self.job: Job | None = None
        self.task: asyncio.Task[None] | None = None  # None once what it brings no longer counts.
        self._needs, self._run_state, self._slots = needs, run_state, slots
        self._saved, self._freed = saved, freed
        self._actions = 0
        self._acted = False  # Perhaps without `authorise` having heard of it.

    async def work(self) -> Result | Question:
        try:
            await self._take_slots()
            self._run_state.begin(self.node)
            return await self._perform()
        except Problem as problem:
            return Result(error=self._needs.words(problem.text))
        except Exception:
            log.exception("Node %s of run %s crashed", self.node, self._run_state.run.id)
            return Result(error=self._needs.words(Text("harness.crashed")))

    def release(self) -> None:
        for slots in self._slots:
            slots.release(self)

    async def authorise(self, shown: str, action: Action) -> None:
        run_state, self._actions = self._run_state, self._actions + 1
        if action.approval:
            record = run_state.edit(self.node)
            begun, record.begun = record.begun, self._acted
            run_state.log(self.node, self._needs.words(Text("harness.awaits_approval")))
            self.release()
            self._freed()
            try:
                await self._saved()
                key = f"{record.attempt} {self._actions}"
                await obtain(self._needs, run_state.run, self.node, key, action.approval, shown)
            finally:
                if self.task:
                    await self._take_slots()
            run_state.edit(self.node).begun = begun
        if action.approval or not action.read_only:
            self._acted |= not action.read_only
            run_state.edit(self.node).begun |= self._acted
            await self._saved()

    async def _take_slots(self) -> None:
        for slots in self._slots:
            await slots.take(self)

    async def _perform(self) -> Result | Question:
        needs, run_state = self._needs, self._run_state
        graph, record = run_state.plan.graph, run_state.nodes[self.node]
        node, run = graph.nodes[self.node], run_state.run
        job = Job(
            type=node.type,
            config=node.config,
            inputs=inputs_of(run_state.plan, node.id, run_state.nodes, run_state.inputs),
            run_id=run.id,
            node_id=node.id,
            role=run.role,
            space=run.space.key,
            conversation=run.conversation.key,
            language=needs.settings().language,
            force_push_msgs=[push.text for push in record.pushed],
            env=graph.env,
        )
        if node.type == HUMAN and not record.pushed:
            return question_of(job.config, job.inputs, job.language)
        if node.type == AGENT:
            await self._saved()
            ending = await needs.agents.converse(run_state, job)
            if isinstance(ending, Question | Result):
                return ending
            job = dataclasses.replace(job, inputs=job.inputs | ending)
        elif (kind := await needs.types.find(node.type)).schema.side_effects:
            run_state.edit(node.id).begun, self._acted = True, not kind.built_in
            await self._saved()
        self.job = job
        return await needs.runner.run(job, self._remark)

    def _remark(self, text: Text) -> None:
        if self.task:
            self._run_state.remark(self.node, self._needs.words(text))

"""Takes one run forward for as long as it has work, and is the only one to write its state.

Nodes change the run's state as they end, without waiting for the disk. One loop stores whatever has
changed, and carries out people's orders between its commits, one at a time. A node that is about to
touch the outside world first waits for that loop.
"""

import asyncio
import dataclasses
import functools
import time
from collections.abc import Awaitable
from typing import Any

from core.base.charges import charge_to
from core.base.errors import ToolError
from core.base.messages import Json
from core.base.shares import Shares, work_for
from core.base.tasks import Tasks
from core.base.texts import Problem, Text
from core.harness.execution.dependencies import Dependencies
from core.harness.execution.running_nodes import RunningNodes
from core.harness.execution.scheduler import state_at_rest
from core.harness.execution.state import News, RunState
from core.harness.execution.steering import Steering
from core.harness.execution.wakeups import Wakeups
from core.harness.execution.watcher import announce, tell
from core.harness.runs.questions import (
    RUN_QUESTION,
    approval_to_run,
    obtain,
    requests_for,
    waiter_of,
)
from core.harness.runs.records import UNFINISHED, Order, Run, State
from core.store.database import Change

_NEAR_SECONDS = 5  # A run that wakes this soon stays in memory.


class Executor:
    """Starts one run's nodes, carries out its orders, and commits what changes."""

    def __init__(
        self, needs: Dependencies, everyones: Shares, tasks: Tasks, wakeups: Wakeups, run_id: str
    ) -> None:
        self._everyones, self._wakeups = everyones, wakeups
        self._needs, self._store, self._tasks, self._run_id = needs, needs.store, tasks, run_id
        self._is_loaded = False
        self._admission: asyncio.Task[Any] | None = None
        self._wanted, self._next_commit = asyncio.Event(), asyncio.Event()
        self._has_orders = self._closing = False

    @property
    def _change(self) -> Change:
        return self._state.news.change

    def wake(self) -> None:
        """Look at the run's orders again."""
        self._has_orders = True
        self._wanted.set()

    def close(self) -> None:
        """Stop the nodes. What has ended is still stored; the rest goes on at the next start."""
        self._closing = True
        if self._is_loaded:
            self._running.close()
        if self._admission:
            self._admission.cancel()
        self._wanted.set()

    async def execute(self) -> None:
        """Work until the run is at rest. Nothing is awaited after the last look for orders."""
        await self._load()
        if self._closing:
            return
        while True:
            if (chat := self._needs.watcher.chat_of(self._state.run)) != self._state.run.target:
                self._state.update(target=chat)
            self._wanted.clear()
            if self._has_orders and not self._closing:
                self._has_orders = False
                for number, order in await self._store.orders(self._state.run):
                    await self._consider(number, order)
            self._running.pass_time()
            self._advance()
            await self._save()
            self._wakeups.set(self._run_id, wakes := self._state.times.earliest)
            if not self._has_orders:
                self._store.backlog.remove(self._run_id)
            is_near = wakes is not None and wakes < time.time() + _NEAR_SECONDS
            if self._closing or not (self._is_busy or is_near or self._wanted.is_set()):
                return
            await self._wanted.wait()

    async def _load(self) -> None:
        run, plan, inputs, nodes, has_orders = await self._store.whole(self._run_id)
        self._has_orders |= has_orders
        work_for(self._needs.settings().claimant(run.role, run.space, run.asker))
        charge_to(run_id=run.id)
        words = functools.partial(self._needs.words, space=run.space)
        secrets = self._needs.secrets
        self._state = RunState(run, plan, inputs, nodes, secrets, self._wanted.set, words)
        self._running = RunningNodes(
            self._needs, self._state, self._everyones, self._tasks, self._saved
        )
        self._steering = Steering(self._needs, self._state, self._running)
        self._stored, self._is_loaded = run, True
        for node, record in nodes.items():
            if record.state is State.RUNNING:  # If it had begun, its job will say so to the runner.
                self._state.edit(node).state, record.started = State.READY, None
        if run.state is not State.CANCELLED and not run.held:
            self._state.reschedule(())

    # Admission

    @property
    def _is_busy(self) -> bool:
        run_state = self._state
        return bool(self._running.active or run_state.due or self._admission or run_state.run.held)

    def _advance(self) -> None:
        run_state = self._state
        if run_state.run.admitted:
            self._running.start_due()
        elif run_state.due and not self._closing:
            self._admission = self._admission or self._tasks.start(self._admit())

    async def _admit(self) -> None:
        if await self._is_approved():
            self._state.update(admitted=True)
        else:
            self._state.due.clear()
            error = self._needs.words(Text("harness.not_approved"), self._state.run.space)
            self._state.update(state=State.CANCELLED, error=error)
        self._admission = None

    async def _is_approved(self, order: Order | None = None) -> bool:
        """Ask an owner whether the run may go."""
        run, shown = self._state.run, self._state.shown_to_approver(order)
        is_sensitive = self._state.plan.is_sensitive or bool(order and order.env)
        approval = approval_to_run(run.graph, is_sensitive=is_sensitive)
        try:
            await obtain(self._needs.approvals, run, "", str(run.revivals), approval, shown)
        except (ToolError, Problem):
            return False
        return True

    def _stop_admission(self) -> None:
        if self._admission:
            self._admission.cancel()
        self._needs.approvals.withdraw(self._change, waiter_of(self._state.run).id)
        self._admission = None

    # Orders

    async def _consider(self, number: int, order: Order) -> None:
        """Carry out an order, or hold it until an owner has approved the run's revival.

        A held order touches no node. Meanwhile the run is unfinished, so it can be cancelled.
        """
        run, asking = self._state.run, self._admission
        if self._closing:
            return
        if order.needs_approval and order.kind != "cancel" and run.state not in UNFINISHED:
            self._state.due.clear()
            self._state.update(
                held=number, was=run.state, state=State.RUNNING, revivals=run.revivals + 1
            )
            await self._save()
            await self._consider(number, order)
        elif not run.held:
            await self._obey(number, order)
        elif number == run.held and asking is None:
            self._admission = self._tasks.start(self._is_approved(order))
            self._admission.add_done_callback(self._answered)
        elif number == run.held and asking and asking.done():
            self._end_hold()
            if asking.result():
                self._state.update(admitted=True)
                await self._obey(number, order)
            else:
                await self._close_order(number, order, Text("harness.not_revived", id=run.id))
        elif order.kind == "cancel":
            self._end_hold()
            await self._close_order(number, order, None)
        elif not order.needs_approval:
            self._end_hold()
            await self._obey(number, order)
        elif number != run.held:
            await self._close_order(number, order, Text("harness.revival_waits", id=run.id))

    def _answered(self, asking: asyncio.Task[Any]) -> None:
        if not asking.cancelled():
            self.wake()

    def _end_hold(self) -> None:
        """Put the run back as it was before the order was held."""
        self._stop_admission()
        self._store.remove_order(self._change, self._state.run.held)
        self._state.update(held=0, was=None, state=self._state.run.was)

    async def _obey(self, number: int, order: Order) -> None:
        why = await self._steering.obey(order)
        if order.kind == "cancel" and not why:
            self._stop_admission()
        await self._close_order(number, order, why)

    async def _close_order(self, number: int, order: Order, why: Text | None) -> None:
        """Delete an order in the commit of its effects, or of the reason `why` it had none."""
        self._store.remove_order(self._change, number)
        if why:
            await tell(self._needs.watcher.refused, self._change, self._state.run, order.actor, why)
        await self._save(drop_values=order.kind in ("rollback", "inject"))

    # Storing

    def _saved(self) -> Awaitable[object]:
        """Wait until the run's state, as it is now, has been committed."""
        self._wanted.set()
        return self._next_commit.wait()

    async def _save(self, *, drop_values: bool = False) -> None:
        """Commit what has changed, together with the messages that tell of it."""
        ended = self._update_run_state()
        run, news, change = self._state.run, self._state.news, self._change
        abandoned, committed = self._running.abandoned, self._next_commit
        self._state.news = News()
        self._running.abandoned, self._next_commit = [], asyncio.Event()
        if pauses := bool(run.awaited_by and (news.questions or run.state is not State.RUNNING)):
            self._state.run = dataclasses.replace(run, awaited_by=())
        stored = self._state.run
        self._stage(change, stored, news)
        if drop_values:
            self._store.drop_unused_values(change, run)
        for wait, node, life in abandoned:
            await wait.abandon(change, run, node, life)
        if change.steps:
            outputs = await self._outputs() if ended and not run.parent else None
            await announce(self._needs.watcher, change, self._state, run, news, outputs)
            if pauses and not ended:
                await tell(self._needs.watcher.paused, change, run)
            self._store.children.report(change, stored)
            await self._needs.db.commit_with_retries(change)
        self._stored = stored
        committed.set()

    async def _outputs(self) -> Json:
        run, plan, nodes = self._state.run, self._state.plan, self._state.nodes
        ports = [(node, port) for node in plan.output_nodes for port in nodes[node].outputs]
        return plan.outputs_of(await self._store.with_values(run, nodes, ports))

    def _update_run_state(self) -> bool:
        """Give a run that is at rest the state of its nodes, and tell whether it has just ended."""
        run = self._state.run
        state, at_rest, wakes = run.state, not self._is_busy, self._state.times.earliest
        if state in UNFINISHED and at_rest:
            state = state_at_rest(self._state.nodes.values())
        elif state in UNFINISHED:
            is_asked = self._admission or run.held  # An owner's approval is no reply.
            state = (
                State.WAITING if self._running.only_children_ask and not is_asked else State.RUNNING
            )
        if (state, at_rest, wakes) != (run.state, run.at_rest, run.wakes):
            run = dataclasses.replace(run, state=state, at_rest=at_rest, wakes=wakes)
        is_new = run.ended is None or run.state not in (self._stored.state, self._stored.was)
        if ended := run.state not in UNFINISHED and is_new:
            run = dataclasses.replace(run, ended=time.time(), error=self._last_words(run))
        self._state.run = run
        return ended

    def _stage(self, change: Change, run: Run, news: News) -> None:
        store, requests = self._store, self._needs.requests
        if run != self._stored:
            store.update(change, run)
        if news.nodes:
            store.put(change, run, news.nodes, self._state.plan.graph.env)
        for node, lines in news.lines.items():
            store.add_lines(change, run, lines, node, self._state.nodes[node].logged)
        for node in news.no_longer_asking:
            for request in requests.open_for(RUN_QUESTION, waiter_of(run, node).id):
                requests.withdraw(change, request)
        for node, question in news.questions.items():
            for request in requests_for(run, node, question):
                requests.open(change, request)

    def _last_words(self, run: Run) -> str:
        states = {self._state.nodes[node].state for node in self._state.plan.output_nodes}
        if run.state is State.COMPLETED and states == {State.SKIPPED}:
            return self._needs.words(Text("harness.output_skipped", id=run.id), run.space)
        return run.error

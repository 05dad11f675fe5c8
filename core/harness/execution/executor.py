"""Takes one run forward for as long as it has work, and is the only one to write its state.

Nodes change the run's state as they end, without waiting for the disk. One loop stores whatever has
changed, and carries out people's orders between its commits, one at a time. A node that is about to
touch the outside world first waits for that loop.
"""

import asyncio
import dataclasses
import time
from collections.abc import Awaitable, Iterable
from typing import Any

from core.base.charges import charge_to
from core.base.chat import inline
from core.base.conversation import is_a_groups
from core.base.errors import ToolError
from core.base.messages import Json
from core.base.shares import Shares, Size, work_for
from core.base.tasks import Tasks
from core.base.texts import Problem, Text
from core.harness.execution.active_node import ActiveNode
from core.harness.execution.dependencies import Dependencies, Wait
from core.harness.execution.scheduler import state_at_rest
from core.harness.execution.state import News, RunState
from core.harness.execution.watcher import announce, tell
from core.harness.runs.questions import (
    RUN_QUESTION,
    approval_to_run,
    obtain,
    request_for,
    waiter_of,
)
from core.harness.runs.records import SETTLED, UNFINISHED, Order, Push, Run, State
from core.store import audit
from core.store.database import Change

_AUDITED = {
    "reply": "answered",
    "inject": "instructed",
    "retry": "retried",
    "rollback": "rolled back",
    "cancel": "cancelled",
}
_LONGEST_AUDITED = 200


class Executor:
    """Starts one run's nodes, carries out its orders, and commits what changes."""

    def __init__(self, needs: Dependencies, everyones: Shares, tasks: Tasks, run_id: str) -> None:
        self._needs, self._store, self._tasks, self._run_id = needs, needs.store, tasks, run_id
        own = Shares(lambda: Size.undivided(needs.settings().limits.run_concurrency))
        self._slots = own, everyones
        self._active: dict[str, ActiveNode] = {}
        self._admission: asyncio.Task[Any] | None = None
        self._wanted, self._next_commit = asyncio.Event(), asyncio.Event()
        self._change = Change()
        self._abandoned: list[tuple[Wait, str, int]] = []  # Each with its node and life.
        self._has_orders = True
        self._closing = False

    def wake(self) -> None:
        """Look at the run's orders again."""
        self._has_orders = True
        self._wanted.set()

    def close(self) -> None:
        """Stop the nodes. What has ended is still stored; the rest goes on at the next start."""
        self._closing = True
        for active in self._active.values():
            active.stop()
        if self._admission:
            self._admission.cancel()
        self._wanted.set()

    async def execute(self) -> None:
        """Work until the run is at rest. Nothing is awaited after the last look for orders."""
        await self._load()
        while True:
            if (chat := self._needs.watcher.chat_of(self._state.run)) != self._state.run.target:
                self._update(target=chat)
            self._wanted.clear()
            if self._has_orders and not self._closing:
                self._has_orders = False
                for number, order in await self._store.orders(self._state.run):
                    await self._consider(number, order)
            self._advance()
            await self._save()
            if not self._has_orders:
                self._store.backlog.remove(self._run_id)
            if self._closing or not (self._is_busy or self._wanted.is_set()):
                return
            await self._wanted.wait()

    async def _load(self) -> None:
        store = self._store
        run = await store.run(self._run_id)
        assert run
        work_for(self._needs.settings().claimant(run.role, run.space, run.asker))
        charge_to(run_id=run.id)
        plan, inputs = await store.plan(run), await store.inputs(run)
        nodes = await store.nodes(run, plan, by_reference=True)
        self._state = RunState(run, plan, inputs, nodes, self._needs.secrets, self._wanted.set)
        self._stored = run
        for node, record in nodes.items():
            if record.state is State.RUNNING:  # If it had begun, its job will say so to the runner.
                self._state.edit(node).state, record.started = State.READY, None
        if run.state is not State.CANCELLED and not run.held:
            self._state.reschedule(self._active)

    # Starting and ending nodes

    @property
    def _is_busy(self) -> bool:
        return bool(self._active or self._state.due or self._admission or self._state.run.held)

    def _advance(self) -> None:
        run_state = self._state
        if self._closing or not run_state.due:
            return
        if not run_state.run.admitted:
            self._admission = self._admission or self._tasks.start(self._admit())
            return
        if run_state.news.is_heavy:  # Outputs must not pile up faster than the disk takes them.
            self._wanted.set()
            return
        while run_state.due and (slot := self._slots[0].claim_if_free()):
            node = run_state.due.popleft()
            active = self._active[node] = ActiveNode(
                self._needs, run_state, node, self._slots, self._saved, self._advance
            )
            active.claims.append(slot)
            active.task = self._tasks.start(self._work(active))

    async def _work(self, active: ActiveNode) -> None:
        result = await active.work()
        if active.task is asyncio.current_task():
            self._active.pop(active.node).release_slots()
            self._state.conclude(active.node, result)
            self._advance()

    async def _admit(self) -> None:
        if await self._is_approved():
            self._update(admitted=True)
        else:
            self._state.due.clear()
            error = self._needs.words(Text("harness.not_approved"), self._state.run.space)
            self._update(state=State.CANCELLED, error=error)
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

    def _stop(self, node: str) -> None:
        """Stop a node's work, and withdraw the approval that it waits for."""
        if active := self._active.pop(node, None):
            active.stop()
        if active or node in self._state.news.nodes:
            self._needs.approvals.withdraw(self._change, waiter_of(self._state.run, node).id)
            self._needs.confirmations.withdraw(self._change, waiter_of(self._state.run, node).id)

    def _abandon(self, nodes: Iterable[str]) -> None:
        """Stop these nodes, and with the next commit whatever they have been suspended on."""
        for node in nodes:
            self._stop(node)
            record = self._state.nodes[node]
            if wait := self._needs.waits.get(record.waits_for):
                self._abandoned.append((wait, node, record.life))

    def _update(self, **fields: Any) -> None:
        self._state.run = dataclasses.replace(self._state.run, **fields)
        self._wanted.set()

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
            self._update(held=number, was=run.state, state=State.RUNNING, revivals=run.revivals + 1)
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
                self._update(admitted=True)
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
        self._update(held=0, was=None, state=self._state.run.was)

    async def _close_order(self, number: int, order: Order, why: Text | None) -> None:
        """Delete an order in the commit of its effects, or of the reason `why` it had none."""
        self._store.remove_order(self._change, number)
        if why:
            await tell(self._needs.watcher.refused, self._change, self._state.run, order.actor, why)
        await self._save(drop_values=order.kind in ("rollback", "inject"))

    async def _obey(self, number: int, order: Order) -> None:
        if order.push and order.actor.exposed:
            self._update(exposed=True)
        run_state = self._state
        if order.kind == "retry" and (failed := self._still(State.ERROR, order)):
            configs = {n: order.configs[n] for n in failed if n in order.configs}
            plan = await asyncio.to_thread(run_state.plan.mended, configs, order.env)
            self._store.keep(self._change, plan)
            run_state.plan = plan
            self._update(version=plan.version)
        why = self._cancel() if order.kind == "cancel" else self._steer(order)
        if not why:
            self._audit(order)
        await self._close_order(number, order, why)

    def _audit(self, order: Order) -> None:
        run, words = self._state.run, self._state.mask.text(order.push.text) if order.push else ""
        detail = ": ".join(filter(None, [", ".join(order.attempts), words]))[:_LONGEST_AUDITED]
        who, action, shared = order.actor.signature, _AUDITED[order.kind], is_a_groups(run.space)
        subject = f"run {run.id} of {run.graph}{f' in {run.space.key}' if shared else ''}"
        audit.record(self._change, who, action, subject, detail, for_admins=shared)

    def _still(self, state: State, order: Order) -> list[str]:
        """List the order's nodes that are in this state, and in the attempt that its actor saw."""
        nodes = self._state.nodes
        seen = order.attempts.items()
        return [n for n, attempt in seen if (nodes[n].state, nodes[n].attempt) == (state, attempt)]

    def _cancel(self) -> Text | None:
        run_state = self._state
        if run_state.run.state in (State.COMPLETED, State.CANCELLED):
            return Text("harness.over", id=run_state.run.id)
        unfinished = [node for node, each in run_state.nodes.items() if each.state in UNFINISHED]
        self._abandon(run_state.nodes)
        for node in unfinished:
            run_state.fail(node, self._needs.words(Text("harness.cancelled"), run_state.run.space))
        self._stop_admission()
        run_state.due.clear()
        self._update(state=State.CANCELLED)
        return None

    def _steer(self, order: Order) -> Text | None:
        run_state, run = self._state, self._state.run
        node, failed = next(iter(order.attempts), ""), self._still(State.ERROR, order)
        if order.kind == "reply" and not self._still(State.WAITING, order):
            return Text("harness.not_waiting", node=inline(node), id=run.id)
        if order.kind == "retry" and not failed and run.state is not State.CANCELLED:
            return Text("harness.nothing_failed", id=run.id)
        if node and run_state.nodes[node].changed_after(order.run_attempt):
            return Text("harness.stale", node=inline(node), id=run.id)
        self._update(steered=run.steered + 1, awaited_by=run.awaited_by + order.actor.waiting)
        if order.push:
            self._update(role=min(run.role, order.actor.rights))
            self._push(node, order.push)
        elif order.kind == "retry":
            for each in failed:
                run_state.reopen(each).life += 1
        else:
            self._clear(
                run_state.plan.graph.downstream(node), order.actor.name or order.actor.signature
            )
        revived = run.state not in UNFINISHED
        self._update(state=State.RUNNING, ended=None, error="", revivals=run.revivals + revived)
        self._update(depth=max(run.depth, order.actor.depth))
        run_state.reschedule(self._active)
        return None

    def _push(self, node: str, push: Push) -> None:
        """Run a node again with a reply or an instruction."""
        run_state, active = self._state, self._active.get(node)
        run_state.log(node, f"> {push.text}")
        if run_state.nodes[node].suspension is not None:
            # Only the waiting starts over. What it waits for goes on, and it keeps its slots.
            record = run_state.edit(node)
            record.pushed, record.since = (*record.pushed, push), run_state.run.attempt
            if active and active.task:
                active.task.cancel()
                active.task = self._tasks.start(self._work(active))
            return
        self._stop(node)
        if run_state.nodes[node].state in SETTLED:
            self._clear(run_state.plan.graph.downstream(node)[1:], push.by)
        run_state.reopen(node, push)

    def _clear(self, nodes: list[str], by: str) -> None:
        self._abandon(nodes)
        self._state.clear(nodes, by)

    # Storing

    def _saved(self) -> Awaitable[object]:
        """Wait until the run's state, as it is now, has been committed."""
        self._wanted.set()
        return self._next_commit.wait()

    async def _save(self, *, drop_values: bool = False) -> None:
        """Commit what has changed, together with the messages that tell of it."""
        ended = self._update_run_state()
        run, news, change = self._state.run, self._state.news, self._change
        abandoned, committed = self._abandoned, self._next_commit
        self._state.news, self._change = News(), Change()
        self._abandoned, self._next_commit = [], asyncio.Event()
        if pauses := bool(run.awaited_by and (news.questions or run.state is not State.RUNNING)):
            self._state.run = dataclasses.replace(run, awaited_by=())
        stored = self._state.run
        self._stage(change, stored, news)
        if drop_values:
            self._store.drop_unused_values(change, run)
        for wait, node, life in abandoned:
            await wait.abandon(change, run, node, life)
        if change.steps:
            outputs = await self._outputs() if ended else None
            await announce(self._needs.watcher, change, self._state, run, news, outputs)
            if pauses and not ended:
                await tell(self._needs.watcher.paused, change, run)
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
        if run.state in UNFINISHED and not self._is_busy:
            run = dataclasses.replace(run, state=state_at_rest(self._state.nodes.values()))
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
            requests.open(change, request_for(run, node, question))

    def _last_words(self, run: Run) -> str:
        states = {self._state.nodes[node].state for node in self._state.plan.output_nodes}
        if run.state is State.COMPLETED and states == {State.SKIPPED}:
            return self._needs.words(Text("harness.output_skipped", id=run.id), run.space)
        return run.error

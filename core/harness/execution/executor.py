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

from core.base.chat import inline
from core.base.conversation import Conversation
from core.base.texts import Text
from core.harness.agent_node.sessions import conversation_of
from core.harness.execution.admission import is_approved
from core.harness.execution.announcing import announce, tell
from core.harness.execution.attempt import Attempt
from core.harness.execution.dependencies import Dependencies
from core.harness.execution.scheduler import UNFINISHED, State, state_at_rest
from core.harness.execution.slots import Slots
from core.harness.execution.state import News, RunState, output_nodes
from core.harness.nodes.agent_loop.node import AGENT
from core.harness.runs.questions import RUN_QUESTION, request_for, waiter_of
from core.harness.runs.records import Order, Question
from core.harness.runs.store import RunStore
from core.store.database import Change


class Executor:
    def __init__(
        self, needs: Dependencies, run_store: RunStore, everyones: Slots, run_id: str
    ) -> None:
        self.attempts: dict[str, Attempt] = {}
        self.caught_up = asyncio.Event()  # With the orders that it has been woken for.
        self.tasks: set[asyncio.Task[None]] = set()
        self._needs, self._run_store, self._run_id = needs, run_store, run_id
        self._slots = Slots(lambda: needs.settings().limits.run_concurrency), everyones
        self._admission: asyncio.Task[Any] | None = None
        self._wanted, self._next_commit = asyncio.Event(), asyncio.Event()
        self._change = Change()
        self._dismissed: list[Conversation] = []  # Agents to stop once the next commit is through.
        self._has_orders = True
        self._closing = False

    def wake(self) -> None:
        self._has_orders = True
        self.caught_up.clear()
        self._wanted.set()

    def close(self) -> None:
        """What has ended is still stored; what has not stays RUNNING for the next start."""
        self._closing = True
        for attempt in self.attempts.values():
            attempt.task = None
            attempt.release()
        for task in self.tasks:
            task.cancel()
        self._wanted.set()

    async def execute(self) -> None:
        """Returns when the run waits or has ended, with no wait since it last looked for orders."""
        await self._load()
        while True:
            self._wanted.clear()
            if self._has_orders and not self._closing:
                self._has_orders = False
                for number, order in await self._run_store.orders(self._run_state.run):
                    await self._consider(number, order)
            self._advance()
            await self._save()
            if not self._has_orders:
                self.caught_up.set()
            if self._closing or not (self._is_busy or self._wanted.is_set()):
                return
            await self._wanted.wait()

    async def _load(self) -> None:
        run_store, needs = self._run_store, self._needs
        run = await run_store.run(self._run_id)
        assert run
        plan = await run_store.plan(run)
        nodes, inputs = (
            await run_store.nodes(run, plan, plan.graph.nodes),
            await run_store.inputs(run),
        )
        run_state = self._run_state = RunState(
            run, plan, inputs, nodes, needs.secrets, self._wanted.set
        )
        self._stored = run
        for node, record in nodes.items():
            if record.state is State.RUNNING:
                record.started = None
                if record.begun:
                    run_state.fail(node, needs.words(Text("harness.interrupted")))
                else:
                    run_state.edit(node).state = State.READY
        if run.state is not State.CANCELLED and not run.held:
            run_state.reschedule()

    # Starting and ending nodes

    @property
    def _is_busy(self) -> bool:
        return bool(
            self.attempts or self._run_state.due or self._admission or self._run_state.run.held
        )

    def _advance(self) -> None:
        run_state = self._run_state
        if self._closing or not run_state.due:
            return
        if not run_state.run.admitted:
            self._admission = self._admission or self._spawn(self._admit())
            return
        while run_state.due and self._slots[0].has_room:
            if (node := run_state.due.popleft()) not in self.attempts:
                attempt = Attempt(
                    self._needs, run_state, node, self._slots, self._saved, self._advance
                )
                self._slots[0].grant(attempt)
                self.attempts[node], attempt.task = attempt, self._spawn(self._try(attempt))

    def _spawn(self, work: Any) -> asyncio.Task[None]:
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self.tasks.discard)
        return task

    async def _try(self, attempt: Attempt) -> None:
        result = await attempt.work()
        if attempt.task is not asyncio.current_task():
            return
        self.attempts.pop(attempt.node).release()
        if isinstance(result, Question):
            self._run_state.ask(attempt.node, result)
        else:
            self._run_state.finish(attempt.node, result)
        self._advance()

    async def _admit(self) -> None:
        if await is_approved(self._needs, self._run_state):
            self._update(admitted=True)
        else:
            self._run_state.due.clear()
            error = self._needs.words(Text("harness.not_approved"))
            self._update(state=State.CANCELLED, error=error)
        self._admission = None

    def _stop_asking(self) -> None:
        if self._admission:
            self._admission.cancel()
        self._needs.approvals.withdraw(self._change, waiter_of(self._run_state.run).id)
        self._admission = None

    def _halt(self, nodes: Iterable[str]) -> None:
        """A result that comes in spite of this is dropped."""
        run_state = self._run_state
        for node in nodes:
            if attempt := self.attempts.pop(node, None):
                assert attempt.task
                attempt.task.cancel()
                attempt.task = None
                attempt.release()
            if node in run_state.news.nodes or attempt:
                self._needs.approvals.withdraw(self._change, waiter_of(run_state.run, node).id)
            if run_state.plan.graph.nodes[node].type == AGENT:
                self._dismissed.append(
                    conversation_of(run_state.run, node, run_state.nodes[node].life)
                )

    def _update(self, **fields: Any) -> None:
        self._run_state.run = dataclasses.replace(self._run_state.run, **fields)
        self._wanted.set()

    # Orders

    async def _consider(self, number: int, order: Order) -> None:
        """An order that would revive a closed graph is held, and touches no node, until an owner
        has answered. Meanwhile the run counts as unfinished, so it can be cancelled."""
        run, asking = self._run_state.run, self._admission
        if self._closing:
            return
        if order.needs_approval and order.kind != "cancel" and run.state not in UNFINISHED:
            self._run_state.due.clear()
            self._update(held=number, was=run.state, state=State.RUNNING, revivals=run.revivals + 1)
            await self._save()
            await self._consider(number, order)
        elif not run.held:
            await self._obey(number, order)
        elif number == run.held and asking is None:
            self._admission = self._spawn(is_approved(self._needs, self._run_state, order))
            self._admission.add_done_callback(self._answered)
        elif number == run.held and asking and asking.done():
            self._release()
            if asking.result():
                self._update(admitted=True)
                await self._obey(number, order)
            else:
                await self._drop(number, order, Text("harness.not_revived", id=run.id))
        elif order.kind == "cancel":
            self._release()
            await self._drop(number, order, None)
        elif not order.needs_approval:
            self._release()
            await self._obey(number, order)
        elif number != run.held:
            await self._drop(number, order, Text("harness.revival_waits", id=run.id))

    def _answered(self, asking: asyncio.Task[Any]) -> None:
        if not asking.cancelled():
            self.wake()

    def _release(self) -> None:
        """The run is as it was before the order was held."""
        self._stop_asking()
        self._run_store.remove_order(self._change, self._run_state.run.held)
        self._update(held=0, was=None, state=self._run_state.run.was)

    async def _drop(self, number: int, order: Order, why: Text | None) -> None:
        self._run_store.remove_order(self._change, number)
        if why:
            await tell(
                self._needs.watcher.refused, self._change, self._run_state.run, order.actor, why
            )
        await self._save(drop_values=order.kind in ("rollback", "inject"))

    async def _obey(self, number: int, order: Order) -> None:
        run_state = self._run_state
        if order.kind == "retry" and self._failed(order):
            configs = {n: order.configs[n] for n in self._failed(order) if n in order.configs}
            plan = await asyncio.to_thread(run_state.plan.mended, configs, order.env)
            self._run_store.keep(self._change, plan)
            run_state.plan = plan
            self._update(version=plan.version)
        why = self._cancel() if order.kind == "cancel" else self._steer(order)
        await self._drop(number, order, why)

    def _failed(self, order: Order) -> list[str]:
        return self._still(State.ERROR, order)

    def _still(self, state: State, order: Order) -> list[str]:
        nodes = self._run_state.nodes
        seen = order.attempts.items()
        return [n for n, attempt in seen if (nodes[n].state, nodes[n].attempt) == (state, attempt)]

    def _cancel(self) -> Text | None:
        run_state = self._run_state
        if run_state.run.state in (State.COMPLETED, State.CANCELLED):
            return Text("harness.over", id=run_state.run.id)
        unfinished = [node for node, each in run_state.nodes.items() if each.state in UNFINISHED]
        self._halt(run_state.nodes)
        for node in unfinished:
            run_state.fail(node, self._needs.words(Text("harness.cancelled")))
        self._stop_asking()
        run_state.due.clear()
        self._update(state=State.CANCELLED)
        return None

    def _steer(self, order: Order) -> Text | None:
        run_state, run = self._run_state, self._run_state.run
        node = next(iter(order.attempts), "")
        if order.kind == "reply" and not self._still(State.WAITING, order):
            return Text("harness.not_waiting", node=inline(node), id=run.id)
        if order.kind == "retry" and not self._failed(order) and run.state is not State.CANCELLED:
            return Text("harness.nothing_failed", id=run.id)
        if order.push:
            self._update(role=min(run.role, order.actor.rights))
            self._push(node, order)
        elif order.kind == "retry":
            for failed in self._failed(order):
                run_state.reopen(failed).life += 1
        else:
            cleared = run_state.plan.graph.downstream([node])
            self._halt(cleared)
            run_state.clear(cleared)
        revived = run.state not in UNFINISHED
        self._update(state=State.RUNNING, ended=None, error="", revivals=run.revivals + revived)
        self._update(steered=run.steered + 1, depth=max(run.depth, order.actor.depth))
        run_state.reschedule()
        return None

    def _push(self, node: str, order: Order) -> None:
        run_state, attempt = self._run_state, self.attempts.get(node)
        assert order.push
        run_state.log(node, f"> {order.push.text}")
        if run_state.plan.graph.nodes[node].type != AGENT:
            self._halt([node])
        elif attempt and attempt.task:
            # Only the waiting for the agent starts over; the agent works on, and keeps its slots.
            run_state.edit(node).pushed += (order.push,)
            attempt.task.cancel()
            attempt.task = self._spawn(self._try(attempt))
            return
        if run_state.nodes[node].state in (State.COMPLETED, State.SKIPPED):
            later = run_state.plan.graph.downstream([node])[1:]
            self._halt(later)
            run_state.clear(later)
        run_state.reopen(node, order.push)

    # Storing

    def _saved(self) -> Awaitable[object]:
        """Wait until the run's state, as it is now, has been committed."""
        self._wanted.set()
        return self._next_commit.wait()

    async def _save(self, *, drop_values: bool = False) -> None:
        run_state, run_store = self._run_state, self._run_store
        if run_state.run.state in UNFINISHED and not self._is_busy:
            run_state.run = dataclasses.replace(
                run_state.run, state=state_at_rest(run_state.nodes.values())
            )
        ended = run_state.run.state not in UNFINISHED and (
            run_state.run.ended is None
            or run_state.run.state not in (self._stored.state, self._stored.was)
        )
        if ended:
            run_state.run = dataclasses.replace(
                run_state.run, ended=time.time(), error=self._last_words()
            )
        run, news, change, dismissed = run_state.run, run_state.news, self._change, self._dismissed
        committed, self._next_commit = self._next_commit, asyncio.Event()
        run_state.news, self._change, self._dismissed = News(), Change(), []

        if run != self._stored:
            run_store.update(change, run)
        if news.nodes:
            run_store.put(change, run, news.nodes)
        for node, lines in news.lines.items():
            run_store.add_lines(change, run, lines, node, run_state.nodes[node].logged)
        for node in news.no_longer_asking:
            for request in self._needs.requests.open_for(RUN_QUESTION, waiter_of(run, node).id):
                self._needs.requests.withdraw(change, request)
        for node, question in news.questions.items():
            self._needs.requests.open(change, request_for(run, node, question))
        if drop_values:
            run_store.drop_unused_values(change, run)
        if change.steps:
            await announce(self._needs.watcher, change, run_state, run, news, ended=ended)
            await self._needs.db.commit_patiently(change)
        self._stored = run
        for conversation in dismissed:
            await self._needs.agents.stop(conversation)
        committed.set()

    def _last_words(self) -> str:
        run_state = self._run_state
        states = {run_state.nodes[node].state for node in output_nodes(run_state.plan)}
        if run_state.run.state is State.COMPLETED and states == {State.SKIPPED}:
            return self._needs.words(Text("harness.output_skipped", id=run_state.run.id))
        return run_state.run.error

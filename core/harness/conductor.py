"""Takes one run forward for as long as it has work, and is the only one to write its state.

Nodes change the board as they end, without waiting for the disk. One loop stores whatever has
changed, and carries out people's orders between its commits, one at a time. A node that is about to
touch the outside world first waits for that loop.
"""

import asyncio
import dataclasses
import time
from collections.abc import Awaitable, Iterable
from typing import Any

from core.chat import inline
from core.harness.admission import is_approved
from core.harness.agents import conversation_of
from core.harness.announcing import announce, tell
from core.harness.archive import Archive
from core.harness.attempt import Attempt, asking_as
from core.harness.board import Board, News, output_nodes
from core.harness.nodes.agent_loop.node import AGENT
from core.harness.records import Order, Question
from core.harness.scheduler import UNFINISHED, State, state_at_rest
from core.harness.slots import Slots
from core.harness.workshop import Workshop
from core.store.database import Change
from core.texts import Text


class Conductor:
    def __init__(self, shop: Workshop, archive: Archive, everyones: Slots, run_id: str) -> None:
        self.attempts: dict[str, Attempt] = {}
        self.caught_up = asyncio.Event()  # With the orders that it has been woken for.
        self.tasks: set[asyncio.Task[None]] = set()
        self._shop, self._archive, self._run_id = shop, archive, run_id
        self._slots = Slots(lambda: shop.settings().limits.run_concurrency), everyones
        self._admission: asyncio.Task[Any] | None = None
        self._wanted, self._next_commit = asyncio.Event(), asyncio.Event()
        self._change = Change()
        self._dismissed: list[str] = []  # Agents to stop once the next commit is through.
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

    async def conduct(self) -> None:
        """Returns when the run waits or has ended, with no wait since it last looked for orders."""
        await self._load()
        while True:
            self._wanted.clear()
            if self._has_orders and not self._closing:
                self._has_orders = False
                for number, order in await self._archive.orders(self._board.run):
                    await self._consider(number, order)
            self._advance()
            await self._save()
            if not self._has_orders:
                self.caught_up.set()
            if self._closing or not (self._is_busy or self._wanted.is_set()):
                return
            await self._wanted.wait()

    async def _load(self) -> None:
        archive, shop = self._archive, self._shop
        run = await archive.run(self._run_id)
        assert run
        plan = await archive.plan(run)
        nodes, inputs = await archive.nodes(run, plan, plan.graph.nodes), await archive.inputs(run)
        board = self._board = Board(run, plan, inputs, nodes, shop.secrets, self._wanted.set)
        self._stored = run
        for node, record in nodes.items():
            if record.state is State.RUNNING:
                record.started = None
                if record.begun:
                    board.fail(node, shop.words(Text("harness.interrupted")))
                else:
                    board.edit(node).state = State.READY
        if run.state is not State.CANCELLED and not run.held:
            board.reschedule()

    # Starting and ending nodes

    @property
    def _is_busy(self) -> bool:
        return bool(self.attempts or self._board.due or self._admission or self._board.run.held)

    def _advance(self) -> None:
        board = self._board
        if self._closing or not board.due:
            return
        if not board.run.admitted:
            self._admission = self._admission or self._spawn(self._admit())
            return
        while board.due and self._slots[0].has_room:
            if (node := board.due.popleft()) not in self.attempts:
                attempt = Attempt(self._shop, board, node, self._slots, self._saved, self._advance)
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
            self._board.ask(attempt.node, result)
        else:
            self._board.finish(attempt.node, result)
        self._advance()

    async def _admit(self) -> None:
        if await is_approved(self._shop, self._board):
            self._update(admitted=True)
        else:
            self._board.due.clear()
            error = self._shop.words(Text("harness.not_approved"))
            self._update(state=State.CANCELLED, error=error)
        self._admission = None

    def _stop_asking(self) -> None:
        if self._admission:
            self._admission.cancel()
        self._shop.approvals.withdraw(self._change, asking_as(self._board.run))
        self._admission = None

    def _halt(self, nodes: Iterable[str]) -> None:
        """A result that comes in spite of this is dropped."""
        board = self._board
        for node in nodes:
            if attempt := self.attempts.pop(node, None):
                assert attempt.task
                attempt.task.cancel()
                attempt.task = None
                attempt.release()
            if node in board.news.nodes or attempt:
                self._shop.approvals.withdraw(self._change, asking_as(board.run, node))
            if board.plan.graph.nodes[node].type == AGENT:
                self._dismissed.append(conversation_of(board.run, node, board.nodes[node].life))

    def _update(self, **fields: Any) -> None:
        self._board.run = dataclasses.replace(self._board.run, **fields)
        self._wanted.set()

    # Orders

    async def _consider(self, number: int, order: Order) -> None:
        """An order that would revive a closed graph is held, and touches no node, until an owner
        has answered. Meanwhile the run counts as unfinished, so it can be cancelled."""
        run, asking = self._board.run, self._admission
        if self._closing:
            return
        if order.needs_approval and order.kind != "cancel" and run.state not in UNFINISHED:
            self._board.due.clear()
            self._update(held=number, was=run.state, state=State.RUNNING, revivals=run.revivals + 1)
            await self._save()
            await self._consider(number, order)
        elif not run.held:
            await self._obey(number, order)
        elif number == run.held and asking is None:
            self._admission = self._spawn(is_approved(self._shop, self._board, order))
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
        self._archive.remove_order(self._change, self._board.run.held)
        self._update(held=0, was=None, state=self._board.run.was)

    async def _drop(self, number: int, order: Order, why: Text | None) -> None:
        self._archive.remove_order(self._change, number)
        if why:
            await tell(self._shop.watcher.refused, self._change, self._board.run, order.actor, why)
        await self._save(drop_values=order.kind in ("rollback", "inject"))

    async def _obey(self, number: int, order: Order) -> None:
        board = self._board
        if order.kind == "retry" and self._failed(order):
            configs = {n: order.configs[n] for n in self._failed(order) if n in order.configs}
            plan = await asyncio.to_thread(board.plan.mended, configs, order.env)
            self._archive.keep(self._change, plan)
            board.plan = plan
            self._update(version=plan.version)
        why = self._cancel() if order.kind == "cancel" else self._steer(order)
        await self._drop(number, order, why)

    def _failed(self, order: Order) -> list[str]:
        return self._still(State.ERROR, order)

    def _still(self, state: State, order: Order) -> list[str]:
        nodes = self._board.nodes
        seen = order.attempts.items()
        return [n for n, attempt in seen if (nodes[n].state, nodes[n].attempt) == (state, attempt)]

    def _cancel(self) -> Text | None:
        board = self._board
        if board.run.state in (State.COMPLETED, State.CANCELLED):
            return Text("harness.over", id=board.run.id)
        unfinished = [node for node, each in board.nodes.items() if each.state in UNFINISHED]
        self._halt(board.nodes)
        for node in unfinished:
            board.fail(node, self._shop.words(Text("harness.cancelled")))
        self._stop_asking()
        board.due.clear()
        self._update(state=State.CANCELLED)
        return None

    def _steer(self, order: Order) -> Text | None:
        board, run = self._board, self._board.run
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
                board.reopen(failed).life += 1
        else:
            cleared = board.plan.graph.downstream([node])
            self._halt(cleared)
            board.clear(cleared)
        revived = run.state not in UNFINISHED
        self._update(state=State.RUNNING, ended=None, error="", revivals=run.revivals + revived)
        self._update(steered=run.steered + 1, depth=max(run.depth, order.actor.depth))
        board.reschedule()
        return None

    def _push(self, node: str, order: Order) -> None:
        board, attempt = self._board, self.attempts.get(node)
        assert order.push
        board.log(node, f"> {order.push.text}")
        if board.plan.graph.nodes[node].type != AGENT:
            self._halt([node])
        elif attempt and attempt.task:
            # Only the waiting for the agent starts over; the agent works on, and keeps its slots.
            board.edit(node).pushed += (order.push,)
            attempt.task.cancel()
            attempt.task = self._spawn(self._try(attempt))
            return
        if board.nodes[node].state in (State.COMPLETED, State.SKIPPED):
            later = board.plan.graph.downstream([node])[1:]
            self._halt(later)
            board.clear(later)
        board.reopen(node, order.push)

    # Storing

    def _saved(self) -> Awaitable[object]:
        """Until the board as it is now has been committed."""
        self._wanted.set()
        return self._next_commit.wait()

    async def _save(self, *, drop_values: bool = False) -> None:
        board, archive = self._board, self._archive
        if board.run.state in UNFINISHED and not self._is_busy:
            board.run = dataclasses.replace(board.run, state=state_at_rest(board.nodes.values()))
        ended = board.run.state not in UNFINISHED and (
            board.run.ended is None or board.run.state not in (self._stored.state, self._stored.was)
        )
        if ended:
            board.run = dataclasses.replace(board.run, ended=time.time(), error=self._last_words())
        run, news, change, dismissed = board.run, board.news, self._change, self._dismissed
        committed, self._next_commit = self._next_commit, asyncio.Event()
        board.news, self._change, self._dismissed = News(), Change(), []

        if run != self._stored:
            archive.update(change, run)
        if news.nodes:
            archive.put(change, run, news.nodes)
        for node, lines in news.lines.items():
            archive.add_lines(change, run, lines, node, board.nodes[node].logged)
        if drop_values:
            archive.drop_unused_values(change, run)
        if change.steps:
            await announce(self._shop.watcher, change, board, run, news, ended=ended)
            await self._shop.db.commit_patiently(change)
        self._stored = run
        for conversation in dismissed:
            await self._shop.agents.stop(conversation)
        committed.set()

    def _last_words(self) -> str:
        board = self._board
        states = {board.nodes[node].state for node in output_nodes(board.plan)}
        if board.run.state is State.COMPLETED and states == {State.SKIPPED}:
            return self._shop.words(Text("harness.output_skipped", id=board.run.id))
        return board.run.error

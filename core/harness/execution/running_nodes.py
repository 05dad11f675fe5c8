"""The nodes of one run that are at work: starting them, stopping them, and their times."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from core.base.shares import Shares, Size
from core.base.tasks import Tasks
from core.base.texts import Text
from core.harness.execution.active_node import ActiveNode
from core.harness.execution.dependencies import Dependencies, Wait
from core.harness.execution.job import Failed
from core.harness.execution.state import RunState
from core.harness.runs.questions import RUN_QUESTION, requests_for, waiter_of


class RunningNodes:
    """Gives each due node a task. Nothing here waits; `saved` waits for the run's next commit."""

    def __init__(
        self,
        needs: Dependencies,
        run_state: RunState,
        everyones: Shares,
        tasks: Tasks,
        saved: Callable[[], Awaitable[object]],
    ) -> None:
        self._needs, self._state, self._tasks, self._saved = needs, run_state, tasks, saved
        own = Shares(lambda: Size.undivided(needs.settings().limits.run_concurrency))
        self._slots, self._closing = (own, everyones), False
        self.active: dict[str, ActiveNode] = {}
        self.abandoned: list[tuple[Wait, str, int]] = []  # Each with its node and life.

    def close(self) -> None:
        """Stop the nodes, and start no more."""
        self._closing = True
        for active in self.active.values():
            active.stop()

    def start_due(self) -> None:
        """Start as many nodes as the run has slots for."""
        run_state = self._state
        if self._closing or not run_state.due:
            return
        if run_state.news.is_heavy:  # Outputs must not pile up faster than the disk takes them.
            run_state.touched()
            return
        while run_state.due and (slot := self._slots[0].claim_if_free()):
            node = run_state.due.popleft()
            active = self.active[node] = ActiveNode(
                self._needs, run_state, node, self._slots, self._saved, self.start_due
            )
            active.claims.append(slot)
            active.task = self._tasks.start(self._work(active))

    @property
    def only_children_ask(self) -> bool:
        """Whether all that it has under way are children who wait for people."""
        records = (self._state.nodes[node] for node in self.active)
        return not self._state.due and all(
            each.suspension is not None and each.children and each.children.asking
            for each in records
        )

    def pass_time(self) -> None:
        """Wake the nodes whose time has come, and fail those whose wait has passed its timeout."""
        run_state = self._state
        for node in () if self._closing else run_state.times.take_due():
            record = run_state.nodes[node]
            if self._is_answered(node) and run_state.put_off(node):
                continue
            if record.reminds == record.next_time:
                run_state.remind(node)
                continue
            if record.wakes == record.next_time:
                run_state.wake(node)
                continue
            is_safe, seconds = self.is_safe_to_stop(node), run_state.plan.tries(node).timeout
            key = "nodes.timed_out" if is_safe else "nodes.timed_out_in_doubt"
            self.abandon([node])
            if node in run_state.due:  # It has not been taken up since a restart.
                run_state.due.remove(node)
            record.life += 1
            run_state.conclude(node, Failed(run_state.words(Text(key, seconds=seconds)), is_safe))

    def _is_answered(self, node: str) -> bool:
        """Tell whether an answer to a node is stored, and has not reached it yet."""
        run, question = self._state.run, self._state.nodes[node].question
        if not question or node in self._state.news.questions:
            return False
        still_open = self._needs.requests.open_for(RUN_QUESTION, waiter_of(run, node).id)
        return len(still_open) < len(requests_for(run, node, question))

    def is_safe_to_stop(self, node: str) -> bool:
        """Tell whether stopping a node now leaves no side effect in doubt. An agent's may be."""
        record = self._state.nodes[node]
        wait = self._needs.waits.get(record.waits_for)
        return not (record.begun or (wait and wait.is_work))

    def stop(self, node: str) -> None:
        """Stop a node's work, and withdraw the approval that it waits for."""
        if active := self.active.pop(node, None):
            active.stop()
        if active or node in self._state.news.nodes:
            self._needs.approvals.withdraw(
                self._state.news.change, waiter_of(self._state.run, node).id
            )
            self._needs.confirmations.withdraw(
                self._state.news.change, waiter_of(self._state.run, node).id
            )

    def abandon(self, nodes: Iterable[str]) -> None:
        """Stop these nodes, and with the next commit whatever they have been suspended on."""
        for node in nodes:
            self.stop(node)
            record = self._state.nodes[node]
            if wait := self._needs.waits.get(record.waits_for):
                self.abandoned.append((wait, node, record.life))

    def restart_wait(self, node: str) -> None:
        """Have a suspended node wait anew. What it waits for goes on, and it keeps its slots."""
        if (active := self.active.get(node)) and active.task:
            active.task.cancel()
            active.task = self._tasks.start(self._work(active))

    async def _work(self, active: ActiveNode) -> None:
        result = await active.work()
        if active.task is asyncio.current_task():
            self.active.pop(active.node).release_slots()
            if isinstance(result, Failed) and self._state.nodes[active.node].children:
                self.abandon([active.node])
            self._state.conclude(active.node, result)
            self.start_due()

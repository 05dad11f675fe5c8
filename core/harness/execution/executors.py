"""Keeps an executor for each run that has work, and replaces one that fails."""

from core.base.backoff import Backoff
from core.base.shares import Shares, Size
from core.base.tasks import Tasks, Workers
from core.harness.execution.dependencies import Dependencies
from core.harness.execution.executor import Executor
from core.harness.execution.wakeups import Wakeups

_MOST_FAILURES = 3
_CLOSING_SECONDS = 5


class Executors:
    """The worker of stored runs and orders. One that waits for people or a time has none."""

    def __init__(self, needs: Dependencies) -> None:
        self._needs, self._backlog = needs, needs.store.backlog
        self._slots = Shares(lambda: Size.of(needs.settings().limits.node_concurrency))
        self._workers, self._tasks = Workers(self._execute, Backoff(0.2, 5)), Tasks()
        self._at_work: dict[str, Executor] = {}
        self.wakeups = Wakeups(self._backlog.add)
        self._backlog.on_added.append(self._wake)

    async def resume(self) -> None:
        """Go on with whatever the last service left."""
        for run_id, at in (await self._needs.store.wake_times()).items():
            self.wakeups.set(run_id, at)
        for run_id in await self._needs.store.with_work():
            self._backlog.add(run_id)

    async def close(self) -> None:
        """Stop all runs. Call this before closing the agent, which their nodes use."""
        for executor in self._at_work.values():
            executor.close()
        self._backlog.close()
        await self._workers.close(_CLOSING_SECONDS)
        await self._tasks.wait(_CLOSING_SECONDS)
        self.wakeups.close()

    def _wake(self, run_id: str) -> None:
        if executor := self._at_work.get(run_id):
            executor.wake()
        else:
            self._workers.wake(run_id)

    async def _execute(self, run_id: str) -> None:
        executor = Executor(self._needs, self._slots, self._tasks, self.wakeups, run_id)
        self._at_work[run_id] = executor
        try:
            if self._workers.failures(run_id) <= _MOST_FAILURES:
                await executor.execute()
        finally:
            executor.close()
            del self._at_work[run_id]
            self._backlog.remove(run_id)

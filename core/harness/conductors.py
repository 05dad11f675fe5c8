"""Keeps a conductor for each run that has work, and replaces one that fails."""

import asyncio
import logging
from collections.abc import Iterable

from core.backoff import Backoff
from core.harness.archive import Archive
from core.harness.attempt import Attempt
from core.harness.conductor import Conductor
from core.harness.job import Job
from core.harness.slots import Slots
from core.harness.workshop import Workshop

log = logging.getLogger(__name__)

_MOST_FAILURES = 3
_CLOSING_SECONDS = 5


class Conductors:
    def __init__(self, shop: Workshop, archive: Archive) -> None:
        self._shop, self._archive = shop, archive
        self._slots = Slots(lambda: shop.settings().limits.node_concurrency)
        self._at_work: dict[str, Conductor] = {}  # A run that waits has none.
        self._tasks: set[asyncio.Task[None]] = set()
        self._closed = False

    def wake(self, run_id: str) -> None:
        if conductor := self._at_work.get(run_id):
            conductor.wake()
        elif not self._closed:
            self._conduct(run_id, 0)

    async def catch_up(self, run_ids: Iterable[str]) -> bool:
        """Until these runs' committed orders have taken effect. Whether any run was at work."""
        busy = [self._at_work[run_id] for run_id in run_ids if run_id in self._at_work]
        for conductor in busy:
            await conductor.caught_up.wait()
        return bool(busy)

    def attempt_at(self, job: Job) -> Attempt | None:
        """None once what the job brings no longer counts."""
        conductor = self._at_work.get(job.run_id)
        attempt = conductor.attempts.get(job.node_id) if conductor else None
        return attempt if attempt and attempt.job is job and attempt.task else None

    async def close(self) -> None:
        self._closed, tasks = True, set(self._tasks)
        for conductor in self._at_work.values():
            conductor.close()
            tasks |= conductor.tasks
        if tasks:
            for task in (await asyncio.wait(tasks, timeout=_CLOSING_SECONDS))[1]:
                task.cancel()

    def _conduct(self, run_id: str, failures: int) -> None:
        conductor = Conductor(self._shop, self._archive, self._slots, run_id)

        async def conduct() -> None:
            try:
                await asyncio.sleep(Backoff(0.2, 5).pause(failures) if failures else 0)
                await conductor.conduct()
            except Exception:
                log.exception("Run %s could not be read or written", run_id)
                conductor.close()
                if failures < _MOST_FAILURES and not self._closed:
                    self._conduct(run_id, failures + 1)
            finally:
                conductor.caught_up.set()
                if self._at_work.get(run_id) is conductor:
                    del self._at_work[run_id]

        self._at_work[run_id] = conductor
        self._tasks.add(task := asyncio.create_task(conduct()))
        task.add_done_callback(self._tasks.discard)

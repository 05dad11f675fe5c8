"""Times at which something is due, and the one timer that wakes every run at its time."""

import asyncio
import heapq
import time
from collections.abc import Callable

_LONGEST_SLEEP = 60  # The loop's clock misses a machine's sleep, and a clock that is set.


class Times:
    """One Unix time for each key, earliest first."""

    def __init__(self) -> None:
        self._of: dict[str, float] = {}
        self._heap: list[tuple[float, str]] = []  # It may also hold times that were replaced.

    def set(self, key: str, at: float | None) -> None:
        """Replace a key's time, or with None remove it."""
        if at is None:
            self._of.pop(key, None)
        elif self._of.get(key) != at:
            self._of[key] = at
            heapq.heappush(self._heap, (at, key))
        if len(self._heap) > 2 * len(self._of) + 64:
            self._heap = sorted((at, key) for key, at in self._of.items())

    @property
    def earliest(self) -> float | None:
        while self._heap and self._of.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def take_due(self) -> list[str]:
        """Remove and list the keys whose time has come."""
        due, now = [], time.time()
        while (at := self.earliest) is not None and at <= now:
            due.append(key := self._heap[0][1])
            del self._of[key]
        return due


class Wakeups:
    """Calls `wake` with a run's id at its time. The times themselves are stored with the runs."""

    def __init__(self, wake: Callable[[str], None]) -> None:
        self._wake, self._times = wake, Times()
        self._timer: asyncio.TimerHandle | None = None

    def set(self, run_id: str, at: float | None) -> None:
        """Replace a run's time, or with None remove it."""
        before = self._times.earliest
        self._times.set(run_id, at)
        if self._times.earliest != before:
            self._set_timer()

    def wake_due(self) -> None:
        """Wake the runs whose time has come."""
        for run_id in self._times.take_due():
            self._wake(run_id)
        self._set_timer()

    def close(self) -> None:
        """Forget all times."""
        self._times = Times()
        self._set_timer()

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        if (at := self._times.earliest) is not None:
            pause = min(at - time.time(), _LONGEST_SLEEP)
            self._timer = asyncio.get_running_loop().call_later(pause, self.wake_due)

"""Limits how often something may happen in a span of time, for each key."""

import time
from collections import OrderedDict, deque
from collections.abc import Hashable


class Rate:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._times: OrderedDict[Hashable, deque[float]] = OrderedDict()

    def allow(self, key: Hashable, most: int) -> bool:
        """Count one more occasion, unless the key has had `most` in the span. Tell which."""
        now = time.monotonic()
        horizon = now - self._seconds
        while self._times and next(iter(self._times.values()))[-1] <= horizon:
            self._times.popitem(last=False)
        times = self._times.setdefault(key, deque())
        while times and times[0] <= horizon:
            times.popleft()
        if len(times) >= most:
            return False
        times.append(now)
        self._times.move_to_end(key)
        return True

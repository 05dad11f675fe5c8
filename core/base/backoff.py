"""Growing pauses between attempts."""

import random
from dataclasses import dataclass


@dataclass(frozen=True)
class Backoff:
    first: float
    longest: float

    def pause(self, failures: int) -> float:
        """Give the seconds to wait after so many failures in a row, with jitter."""
        doubled = self.first * 2.0 ** min(max(failures - 1, 0), 32)
        return min(doubled, self.longest) * random.uniform(0.8, 1.0)

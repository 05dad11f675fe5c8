"""Wakes the worker of a run that has new work, and lets readers wait until it has been taken up."""

import asyncio
from collections.abc import Callable


class Backlog:
    """The runs with a start or an order that is committed, and has not taken effect yet."""

    def __init__(self) -> None:
        self.on_added: list[Callable[[str], None]] = []
        self.runs: dict[str, asyncio.Event] = {}  # Each event is set when its run is removed.

    def add(self, run_id: str) -> None:
        """Wake a run's worker. With none listening, the work stays stored for the next start."""
        for wake in self.on_added:
            self.runs.setdefault(run_id, asyncio.Event())
            wake(run_id)

    def remove(self, run_id: str) -> None:
        """Let the run's readers go on."""
        if event := self.runs.pop(run_id, None):
            event.set()

    def close(self) -> None:
        """Wake nobody any more, and let all readers go on."""
        self.on_added.clear()
        for run_id in list(self.runs):
            self.remove(run_id)

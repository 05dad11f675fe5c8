"""Holds running commands to the caps that no sandbox sees by itself.

Those are time and output, and for any chat but the owner's: its disk, the memory of its commands
together, and the machine's reserves, which also stop whatever escapes being measured.
"""

import asyncio
import math
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from core.base.rights import Space
from core.base.texts import Problem, Text
from core.config.settings import MB, Limits
from core.sandbox.sandbox import Cap, Command
from core.workspace.workspace import Workspace

_FLOOD_BYTES = 100 * MB  # Of output thrown away, before the command is taken to be endless.
_TICK_SECONDS = 0.1
_DISK_SECONDS = 0.5
_MEMORY_RESERVE = 1024 * MB  # Or an eighth of a small machine's.
_MEMORY_NOISE = 64 * MB


class Spare(NamedTuple):
    """What the machine has free beyond its reserves, which may be less than nothing."""

    disk: int
    memory: int

    @classmethod
    def measure(cls, workspace: Workspace) -> "Spare":
        import psutil

        memory = psutil.virtual_memory()
        reserve = min(_MEMORY_RESERVE, memory.total // 8)
        return cls(workspace.spare_disk(), memory.available - reserve)


@dataclass(frozen=True)
class Quota:
    """A chat's limit on the disk, and how things stood when a command began. Its methods block."""

    workspace: Workspace
    most: int
    used: int
    spare: Spare

    @property
    def is_full(self) -> bool:
        return self.used >= self.most

    @property
    def largest_file(self) -> int:
        return 0 if self.is_full else max(0, min(self.most, self.spare.disk))

    def passed(self, deleted: int | None) -> Cap | None:
        """Find a cap that is passed. Given what deleted files hold, measure the workspace too.

        Where there was no room to begin with, a command can still tidy up: only growth stops it.
        """
        spare = Spare.measure(self.workspace)
        if spare.disk < (0 if self.spare.disk > 0 else self.spare.disk - MB):
            return Cap.DISK_RESERVE
        if spare.memory < min(0, self.spare.memory - _MEMORY_NOISE):
            return Cap.MEMORY_RESERVE
        room = self.used + MB if self.is_full else self.most
        return Cap.DISK if deleted is not None and self.workspace.usage() + deleted > room else None

    def explain_failure(self, ending: int | Cap, limits: Limits) -> list[Text]:
        """Say so if a lack of room may be why a command failed."""
        was_cut = not self.is_full and ending == 128 + signal.SIGXFSZ
        if self.spare.disk <= 0 or (was_cut and self.spare.disk < self.most):
            return [explain(Cap.DISK_RESERVE, 0, limits)]
        if was_cut or self.workspace.usage() >= self.most:
            return [explain(Cap.DISK, 0, limits)]
        return [Text("sandbox.was_full")] if self.is_full else []


class Supervisor:
    def __init__(self, limits: Callable[[], Limits]) -> None:
        self._limits = limits
        self._running: dict[asyncio.Task[int | Cap], tuple[Space, Command]] = {}

    async def follow(
        self,
        task: asyncio.Task[int | Cap],
        command: Command,
        seconds_left: Callable[[], float],
        space: Space,
        quota: Quota | None,
        keeps_libraries: Callable[[], bool],
    ) -> int | Cap:
        """Wait for a command's ending, or return the cap that it passes."""
        self._running[task] = space, command
        task.add_done_callback(self._running.pop)
        measure_at = time.monotonic() + _DISK_SECONDS if quota else math.inf
        while True:
            await asyncio.wait([task], timeout=min(_TICK_SECONDS, max(0.01, seconds_left())))
            if task.cancelled():
                raise Problem(Text("sandbox.closed"))
            if task.done():
                return task.result()
            if seconds_left() <= 0:
                return Cap.TIME
            if command.stdout.dropped + command.stderr.dropped > _FLOOD_BYTES:
                return Cap.OUTPUT
            if not keeps_libraries():
                return Cap.LIBRARY
            if not quota:
                continue
            together = [each.usage for owner, each in self._running.values() if owner == space]
            sizes = [usage.memory for usage in together]
            if sum(sizes) > self._limits().sandbox_memory_bytes and command.usage.memory == max(
                sizes
            ):
                command.usage.memory = 0  # It is about to end, so the others may go on.
                return Cap.CHAT_MEMORY if len(sizes) > 1 else Cap.MEMORY
            is_due = time.monotonic() >= measure_at
            deleted = sum(usage.deleted for usage in together) if is_due else None
            if cap := await asyncio.to_thread(quota.passed, deleted):
                return cap
            if is_due:
                measure_at = time.monotonic() + _DISK_SECONDS


def explain(cap: Cap, timeout: float, limits: Limits) -> Text:
    memory = f"{limits.sandbox_memory_bytes / MB:g}"
    return {
        Cap.TIME: Text("sandbox.time", seconds=f"{timeout:g}", most=f"{limits.command_seconds:g}"),
        Cap.OUTPUT: Text("sandbox.output"),
        Cap.MEMORY: Text("sandbox.memory", megabytes=memory),
        Cap.CHAT_MEMORY: Text("sandbox.chat_memory", megabytes=memory),
        Cap.MEMORY_RESERVE: Text("sandbox.memory_reserve"),
        Cap.PROCESSES: Text("sandbox.processes", count=limits.sandbox_processes),
        Cap.DISK: Text("sandbox.disk", megabytes=f"{limits.workspace_bytes / MB:g}"),
        Cap.LIBRARY: Text("libraries.taken_away"),
        Cap.DISK_RESERVE: Text("files.disk_reserve"),
    }[cap]

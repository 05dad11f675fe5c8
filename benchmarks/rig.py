"""A bot's real process in a new home, with the instant model: what a scenario drives."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, TypeVar

import psutil

from benchmarks.instant_model import InstantModel, Json

T = TypeVar("T")

OWNER = "owner"
MEMBERS = tuple(f"member-{number}" for number in range(500))
QUESTION = "Could you go through my calendar and say which of the meetings I should prepare for?"

_PATIENCE = 1800  # A thousand of the peer's turns are one wait.


class BenchmarkError(Exception):
    """There is no honest figure to give."""


@dataclass(frozen=True)
class Talk:
    """In seconds."""

    waits: list[float]
    took: float
    cpu: float  # The service's, without its sensors.


class Rig(ABC):
    # Where in the home the bot keeps its `persona`, its `memory` and its `skills`.
    PLACES: ClassVar[Mapping[str, str]]

    def __init__(self, home: Path, caches: Path) -> None:
        """Rigs with the same `caches` share their bytecode."""
        self.home, self.model, self._caches = home, InstantModel(), caches
        self.launched = 0.0  # By `time.perf_counter`.
        self._process: asyncio.subprocess.Process | None = None
        self._while_running = contextlib.AsyncExitStack()

    def write(self, name: str, text: str) -> None:
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")

    @abstractmethod
    async def start(self) -> None:
        """Returns once a message can be sent."""

    @abstractmethod
    async def _converse(self, names: Sequence[str], turns: int) -> Json:
        """`waits` and `took`, or a `fault`."""

    async def talk(self, names: Sequence[str], turns: int) -> Talk:
        """All at once; each asks again as soon as their turn is over."""
        return await self._timed(self._converse(names, turns))

    async def start_and_rest(self) -> None:
        await self.start()
        await self.rest()

    async def rest(self) -> None:
        """Until whatever starts in the background, such as the clock, has done so."""
        before = -1.0
        while (used := sum(sum(each.cpu_times()[:2]) for each in self._tree())) - before > 0.02:
            before = used
            await asyncio.sleep(0.5)

    async def stop(self) -> None:
        async with self._while_running:
            if self._process and self._process.returncode is None:
                self._process.terminate()
                try:
                    await asyncio.wait_for(self._process.wait(), 60)
                except TimeoutError:
                    self._process.kill()
                    raise self._failure("The service did not stop.") from None

    def cpu(self) -> float:
        times = self.service.cpu_times()
        return times.user + times.system

    def sensors(self) -> dict[str, psutil.Process]:
        return {Path(child.cmdline()[-1]).stem: child for child in self.service.children()}

    def _tree(self) -> list[psutil.Process]:
        return [self.service, *self.service.children()]

    async def _launch(
        self, command: Sequence[str], environment: Mapping[str, str], pass_fds: Sequence[int] = ()
    ) -> None:
        # An installed service has bytecode, and a checkout must not be written to.
        bytecode = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{self._caches}/pyc"}
        with (self.home / "output.log").open("ab") as log:
            self._process = await asyncio.create_subprocess_exec(
                *command,
                env={**environment, **bytecode},
                cwd=self.home,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=pass_fds,
            )
        try:
            self.service = psutil.Process(self._process.pid)
        except psutil.NoSuchProcess:
            raise self._failure("The service did not start.") from None

    async def _timed(self, work: Awaitable[Json]) -> Talk:
        before = self.cpu()
        result = await self._while_alive(work)
        if "fault" in result:
            raise self._failure(result["fault"])
        return Talk(result["waits"], result["took"], self.cpu() - before)

    async def _while_alive(self, work: Awaitable[T]) -> T:
        assert self._process
        task, end = asyncio.ensure_future(work), asyncio.ensure_future(self._process.wait())
        await asyncio.wait([task, end], timeout=_PATIENCE, return_when=asyncio.FIRST_COMPLETED)
        end.cancel()
        if task.cancel():
            raise self._failure("The service has ended, or does not answer.")
        return task.result()

    def _failure(self, what: str) -> BenchmarkError:
        log = (self.home / "output.log").read_text("utf-8", errors="replace")
        return BenchmarkError(f"{what}\nThe service's last output:\n{log[-2000:]}")

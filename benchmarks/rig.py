"""A real `purrcat serve` in a new home, with the traffic sensor and the instant model."""

import asyncio
import contextlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import psutil

from benchmarks.instant_model import InstantModel, Json

T = TypeVar("T")

OWNER = "owner"
MEMBERS = tuple(f"member-{number}" for number in range(50))

_CHECKOUT = Path(__file__).resolve().parent.parent
_SENSOR = "traffic"
_WINDOW = 200_000  # tokens; a thousand turns fit, so the long chat is sent whole.
_PATIENCE = 600


class BenchmarkError(Exception):
    """There is no honest figure to give."""


@dataclass(frozen=True)
class Talk:
    """In seconds."""

    waits: list[float]
    took: float
    cpu: float  # The service's, without its sensors.


class Rig:
    def __init__(self, home: Path, caches: Path, model: InstantModel) -> None:
        self.home, self.model = home, model
        self._caches = caches
        self._process: asyncio.subprocess.Process | None = None
        self._callers: asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]]
        self._callers = asyncio.Queue()

    @classmethod
    @contextlib.asynccontextmanager
    async def made(cls, scratch: Path) -> AsyncIterator["Rig"]:
        """Not started yet. Rigs with one `scratch` share their bytecode."""
        async with InstantModel().listening() as model:
            rig = cls(Path(tempfile.mkdtemp(dir=scratch)), scratch, model)
            server = await asyncio.start_server(
                lambda *pair: rig._callers.put_nowait(pair), "127.0.0.1", 0, limit=2**24
            )
            try:
                rig._furnish(server.sockets[0].getsockname()[1])
                yield rig
            finally:
                await rig.stop()
                server.close()

    def write(self, name: str, text: str) -> None:
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")

    async def start(self) -> None:
        """Returns once the sensor has shaken hands with the service."""
        # An installed service has bytecode, and a checkout must not be written to.
        environment = os.environ | {
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": str(self._caches / "bytecode"),
            "PYTHONPATH": str(_CHECKOUT),
            "UV_CACHE_DIR": str(self._caches / "uv"),
        }
        with (self.home / "output.log").open("ab") as log:
            self._process = await asyncio.create_subprocess_exec(
                *(Path(sys.executable).with_name("purrcat"), "serve", "--home", self.home),
                env=environment,
                cwd=self.home,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.service = psutil.Process(self._process.pid)
        self._results, self._orders = await self._while_alive(self._callers.get())

    async def stop(self) -> None:
        if self._process and self._process.returncode is None:
            self._process.terminate()
            try:
                await asyncio.wait_for(self._process.wait(), 30)
            except TimeoutError:
                self._process.kill()
                raise self._failure("The service did not stop.") from None

    async def talk(self, names: Sequence[str], turns: int) -> Talk:
        before = self.cpu()
        self._orders.write(json.dumps({"names": names, "turns": turns}).encode() + b"\n")
        line = await self._while_alive(self._results.readline())
        result: Json = json.loads(line) if line else {"fault": "The sensor ended."}
        if "fault" in result:
            raise self._failure(result["fault"])
        return Talk(result["waits"], result["took"], self.cpu() - before)

    async def start_and_rest(self) -> None:
        """Until the other sensors, such as the clock, have finished starting too."""
        await self.start()
        before = -1.0
        while (used := sum(sum(each.cpu_times()[:2]) for each in self._tree())) - before > 0.02:
            before = used
            await asyncio.sleep(0.5)

    def _tree(self) -> list[psutil.Process]:
        return [self.service, *self.sensors().values()]

    def cpu(self) -> float:
        times = self.service.cpu_times()
        return times.user + times.system

    def sensors(self) -> dict[str, psutil.Process]:
        return {Path(child.cmdline()[-1]).stem: child for child in self.service.children()}

    def _furnish(self, port: int) -> None:
        entry = {"api_keys": ["no-key-needed"], "base_url": self.model.url, "max_token": _WINDOW}
        sensor = {
            "enabled": True,
            "env": {"TRAFFIC_PORT": str(port)},
            "capabilities": {"observe": True, "express": True, "ack": True},
        }
        settings = {
            "language": "en",
            "admin": {"port": 0},
            "owners": [f"{_SENSOR}:{OWNER}"],
            "members": [f"{_SENSOR}:{name}" for name in MEMBERS],
        }
        self.write("model.json", json.dumps({"main": {"openai:instant": entry}}))
        self.write("activate_sensor.json", json.dumps({_SENSOR: sensor}))
        self.write("settings.json", json.dumps(settings))
        (self.home / "sensor").mkdir()
        shutil.copy(Path(__file__).with_name(f"{_SENSOR}.py"), self.home / "sensor")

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

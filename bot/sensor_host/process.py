"""Runs one enabled sensor, keeps its log, and starts it again when it exits."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from bot.delivery.notices import Notices
from bot.sensor_host import environment
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.manifest import Sensor
from bot.sensor_protocol.older_styles.adapter import Adapter
from core.base.backoff import Backoff
from core.base.chat import fenced
from core.base.lines import TooLong, lines
from core.base.processes import Child, Grace, start
from core.base.rates import Rate
from core.base.tasks import Tasks, background, cancel_and_wait, uninterrupted
from core.base.texts import Text
from core.config.home import Home
from core.config.secrets import Secrets
from core.config.settings import Settings

_PAUSES = Backoff(0.5, 120)
_HEALTHY_SECONDS = 60
_EXITS_TO_TELL = 3
_LOG_LINES_A_SECOND = 1000
# One that closed its output is usually on its way out, and its own status says the most.
_GRACE = Grace(after_input=0.1, after_term=2)
_LOG_LINES, _LOG_WIDTH, _LINES_TOLD = 200, 1000, 15


class Gateway(Protocol):
    """Takes what a sensor sends."""

    async def receive(self, link: Link, line: bytes | TooLong) -> bool:
        """Handle a line, and return whether it was protocol."""
        ...

    def disconnect(self, link: Link) -> None: ...


@dataclass(eq=False, repr=False)
class SensorProcess:
    """Keeps a sensor running, from when it is made until `stop`."""

    sensor: Sensor
    _home: Home
    _settings: Callable[[], Settings]
    _secrets: Secrets
    _notices: Notices
    _gateway: Gateway

    def __post_init__(self) -> None:
        self.link: Link | None = None
        self.pid: int | None = None
        self.exits = 0  # In a row, with no healthy run between them.
        self.log: deque[str] = deque(maxlen=_LOG_LINES)
        self._file_log = logging.getLogger(f"sensor.{self.sensor.name}")
        self._log_rate = Rate(1)
        self._printed_junk = False
        self._lines_of_run = self._calls_logged = 0
        self._task = asyncio.create_task(self._keep_running())

    @property
    def state(self) -> tuple[str, str]:
        if self.link:
            return self.link.state, self._secrets.mask(self.link.detail)
        return ("restarting", self.log[-1]) if self.exits else ("installing", "")

    async def stop(self) -> None:
        await cancel_and_wait(self._task)

    async def _keep_running(self) -> None:
        name = self.sensor.name
        while True:
            started, self._lines_of_run = time.monotonic(), 0
            try:
                self._add_to_log(f"exited with status {await self._run()}")
            except Exception as error:  # Whatever it is, it is started again.
                for line in (str(error) or repr(error)).splitlines():
                    self._add_to_log(line)
            self.exits = 1 if time.monotonic() - started > _HEALTHY_SECONDS else self.exits + 1
            if self.exits == _EXITS_TO_TELL:
                tail = fenced("\n".join(list(self.log)[-min(self._lines_of_run, _LINES_TOLD) :]))
                self._notices.tell(Text("sensors.keeps_dying", name=name, log=tail))
            await asyncio.sleep(_PAUSES.pause(self.exits))

    async def _run(self) -> int:
        home, sensor = self._home, self.sensor
        assert sensor.script
        python = await environment.interpreter(
            home, sensor.name, sensor.script, recheck=self.exits == 2
        )
        env, folder = environment.variables(home, sensor), environment.folder_of(home, sensor.name)
        child = await start([python, *sensor.arguments], env=env, cwd=folder, grace=_GRACE)
        readers = Tasks()
        try:
            await self._serve(child, readers)
        finally:
            await uninterrupted(self._end(child, readers))
        return await child.wait(0) or 0

    async def _serve(self, child: Child, readers: Tasks) -> None:
        """Connect it to the gateway, until it exits, closes its output or stops reading."""
        child.stdin.transport.set_write_buffer_limits(0)  # So that "drained" means "in the pipe".
        adapter = Adapter(self.sensor, child.write, self._gateway.receive, self._log_call)
        self.link, self.pid = adapter.link, child.pid
        reading = readers.start(self._read_protocol(adapter, child.stdout))
        readers.start(self._read_log(child.stderr))
        try:
            await adapter.open()
            async with background(adapter.link.deaf.wait()) as deaf:
                endings: list[asyncio.Future[Any]] = [child.exited, reading, deaf]
                await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
            if adapter.link.deaf.is_set():
                self._add_to_log("stopped reading its input")
            else:
                await asyncio.wait([reading], timeout=1)  # Its last lines still count.
        finally:
            self._gateway.disconnect(adapter.link)
            self.link = self.pid = None

    async def _end(self, child: Child, readers: Tasks) -> None:
        await child.stop()
        await asyncio.to_thread(environment.end_trees, self._home, self.sensor.name)
        await readers.close(grace=1)

    async def _read_protocol(self, adapter: Adapter, stream: asyncio.StreamReader) -> None:
        name, link = self.sensor.name, adapter.link
        async for line in lines(stream, self._settings().limits.line_bytes):
            if link is self.link and await adapter.receive(line):
                if self._calls_logged:  # They fill the log as junk does, and are slowed alike.
                    self._calls_logged -= 1
                    await self._slow_a_flood()
                continue
            await self._log_output(line)
            is_junk = isinstance(line, TooLong) or line.strip()
            if is_junk and link is self.link and not self._printed_junk:
                self._printed_junk = True
                self._notices.tell_once(f"junk {name}", Text("sensors.junk", name=name))

    async def _read_log(self, stream: asyncio.StreamReader) -> None:
        async for line in lines(stream, 2**16):
            await self._log_output(line)

    async def _log_output(self, line: bytes | TooLong) -> None:
        if isinstance(line, TooLong):
            self._add_to_log("(a line that was too long)")
        elif line.strip():
            self._add_to_log(line[: 2**16].decode(errors="replace").rstrip())
        await self._slow_a_flood()

    async def _slow_a_flood(self) -> None:
        """Pause the reading of too much log, and so the sensor, instead of the service."""
        if not self._log_rate.allow("lines", _LOG_LINES_A_SECOND):
            await asyncio.sleep(1)

    def _log_call(self, line: str) -> None:
        self._calls_logged += 1
        self._add_to_log(line[: 2**16])

    def _add_to_log(self, line: str) -> None:
        self.log.append(self._secrets.mask(line)[:_LOG_WIDTH])
        self._lines_of_run += 1
        self._file_log.info("%s", self.log[-1])

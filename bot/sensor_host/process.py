"""One enabled sensor: its process, its log, and its restarts."""

import asyncio
import contextlib
import logging
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable
from typing import Protocol

from bot.delivery.notices import Notices
from bot.sensor_host import environment
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.lines import Brake, TooLong, lines
from bot.sensor_protocol.manifest import Sensor
from bot.sensor_protocol.older_styles.adapter import Adapter
from core.base.backoff import Backoff
from core.base.chat import fenced
from core.base.texts import Text
from core.config.home import Home
from core.config.secrets import Secrets
from core.config.settings import Settings

_PAUSES = Backoff(0.5, 120)
_HEALTHY_SECONDS = 60
_DEATHS_TO_TELL = 3
_GRACE_SECONDS = 2
_LOG_LINES, _LOG_WIDTH, _LINES_TOLD = 200, 1000, 15


class Peer(Protocol):
    """The protocol's side of a connection."""

    async def receive(self, link: Link, line: bytes | TooLong) -> bool:
        """False if the line was not protocol."""
        ...

    def disconnect(self, link: Link) -> None: ...


class Watchdog:
    def __init__(
        self,
        sensor: Sensor,
        home: Home,
        settings: Callable[[], Settings],
        secrets: Secrets,
        notices: Notices,
        peer: Peer,
    ) -> None:
        self.sensor = sensor
        self.link: Link | None = None
        self.pid: int | None = None
        self.deaths = 0
        self.log: deque[str] = deque(maxlen=_LOG_LINES)
        self._home, self._settings, self._secrets = home, settings, secrets
        self._notices, self._peer = notices, peer
        self._file_log = logging.getLogger(f"sensor.{sensor.name}")
        self._brake = Brake()
        self._printed_junk = False
        self._lines_of_run = self._calls_noted = 0
        self._task = asyncio.create_task(self._watch())

    @property
    def state(self) -> tuple[str, str]:
        if self.link:
            return self.link.state, self._secrets.mask(self.link.detail)
        return ("restarting", self.log[-1]) if self.deaths else ("installing", "")

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.gather(self._task, return_exceptions=True)

    async def _watch(self) -> None:
        name = self.sensor.name
        while True:
            started, self._lines_of_run = time.monotonic(), 0
            try:
                self._note(f"exited with status {await self._run()}")
            except Exception as error:  # Whatever it is, the watch goes on.
                for line in (str(error) or repr(error)).splitlines():
                    self._note(line)
            self.deaths = 1 if time.monotonic() - started > _HEALTHY_SECONDS else self.deaths + 1
            if self.deaths == _DEATHS_TO_TELL:
                tail = fenced("\n".join(list(self.log)[-min(self._lines_of_run, _LINES_TOLD) :]))
                self._notices.tell(Text("sensors.keeps_dying", name=name, log=tail))
            await asyncio.sleep(_PAUSES.pause(self.deaths))

    async def _run(self) -> int:
        home, sensor = self._home, self.sensor
        assert sensor.script
        python = await environment.interpreter(
            home, sensor.name, sensor.script, recheck=self.deaths == 2
        )
        process = await asyncio.create_subprocess_exec(
            *(python, *sensor.arguments),
            env=environment.variables(home, sensor),
            cwd=environment.folder_of(home, sensor.name),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        stdin, stdout, stderr = process.stdin, process.stdout, process.stderr
        assert stdin and stdout and stderr
        stdin.transport.set_write_buffer_limits(0)  # So that "drained" means "in the pipe".

        async def write(line: bytes) -> None:
            if stdin.is_closing():
                raise ConnectionError
            stdin.write(line)
            await stdin.drain()

        adapter = Adapter(sensor, write, self._peer.receive, self._note_call)
        self.link, self.pid = adapter.link, process.pid
        reading = asyncio.create_task(self._read_protocol(adapter, stdout))
        logging_ = asyncio.create_task(self._read_log(stderr))
        deaf = asyncio.create_task(self.link.deaf.wait())
        try:
            await adapter.open()
            # Its descendants may hold the pipes open, and until they close `wait` does not return.
            while process.returncode is None and not reading.done() and not deaf.done():
                await asyncio.wait([reading, deaf], timeout=1, return_when=asyncio.FIRST_COMPLETED)
            if deaf.done():
                self._note("stopped reading its input")
        finally:
            self._peer.disconnect(self.link)
            self.link = self.pid = None
            deaf.cancel()
            ending = asyncio.create_task(self._end(process, [reading, logging_]))
            try:
                await asyncio.shield(ending)
            finally:
                await ending
        return process.returncode or 0

    async def _end(
        self, process: asyncio.subprocess.Process, readers: list[asyncio.Task[None]]
    ) -> None:
        assert process.stdin and process.stdout and process.stderr
        if not process.stdin.is_closing():
            process.stdin.transport.abort()
        # One that closed its output is usually on its way out, and its own status says the most.
        await asyncio.wait(readers, timeout=0.1)
        environment.signal_group(process.pid, signal.SIGTERM)
        await asyncio.wait(readers, timeout=_GRACE_SECONDS)
        environment.signal_group(process.pid, signal.SIGKILL)
        await asyncio.to_thread(environment.end_trees, self._home, self.sensor.name)
        for reader in readers:
            reader.cancel()
        await asyncio.wait(readers)
        with contextlib.suppress(TimeoutError):  # The pipes close only when they have been read.
            rest = asyncio.gather(process.stdout.read(), process.stderr.read(), process.wait())
            await asyncio.wait_for(rest, _GRACE_SECONDS)

    async def _read_protocol(self, adapter: Adapter, stream: asyncio.StreamReader) -> None:
        name, link = self.sensor.name, adapter.link
        async for line in lines(stream, self._settings().limits.line_bytes):
            if link is self.link and await adapter.receive(line):
                if self._calls_noted:  # They fill the log as junk does, and are slowed alike.
                    self._calls_noted -= 1
                    await self._brake.count()
                continue
            await self._record(line)
            if link is self.link and not self._printed_junk and not _is_blank(line):
                self._printed_junk = True
                self._notices.tell_once(f"junk {name}", Text("sensors.junk", name=name))

    async def _read_log(self, stream: asyncio.StreamReader) -> None:
        async for line in lines(stream, 2**16):
            await self._record(line)

    async def _record(self, line: bytes | TooLong) -> None:
        if isinstance(line, TooLong):
            self._note("(a line that was too long)")
        elif line.strip():
            self._note(line[: 2**16].decode(errors="replace").rstrip())
        await self._brake.count()

    def _note_call(self, line: str) -> None:
        self._calls_noted += 1
        self._note(line[: 2**16])

    def _note(self, line: str) -> None:
        self.log.append(self._secrets.mask(line)[:_LOG_WIDTH])
        self._lines_of_run += 1
        self._file_log.info("%s", self.log[-1])


def _is_blank(line: bytes | TooLong) -> bool:
    return isinstance(line, bytes) and not line.strip()

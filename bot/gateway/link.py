"""The sending side of a connection to a sensor."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from bot.gateway.manifests import Sensor
from core.models.messages import Json
from core.store.bodies import dump

log = logging.getLogger(__name__)

_MOST_PROGRESS = 32
_DEAF_SECONDS = 120


class Link:
    def __init__(self, sensor: Sensor, write: Callable[[bytes], Awaitable[None]]) -> None:
        self.sensor = sensor
        self.session_id = f"purrcat-{sensor.name}"  # A handle: it follows the active session.
        self.default_chat = ""
        self.state, self.detail = "starting", ""
        self.prompted = False
        self.deaf = asyncio.Event()  # Set when the sensor has stopped reading.
        self._write = write
        self._progress: set[asyncio.Task[None]] = set()

    async def send(self, message: Json) -> None:
        """Returns once the line is written. Raises `ConnectionError`."""
        try:
            async with asyncio.timeout(_DEAF_SECONDS):
                await self._write(dump({"jsonrpc": "2.0", **message}).encode() + b"\n")
        except TimeoutError:
            self.deaf.set()
            raise ConnectionError from None

    async def notify(self, method: str, params: Json) -> None:
        await self.send({"method": method, "params": {"sessionId": self.session_id, **params}})

    def offer(self, method: str, params: Json) -> None:
        """Send progress without waiting. A sensor that cannot keep up misses some."""

        async def attempt() -> None:
            try:
                await self.notify(method, params)
            except ConnectionError:
                log.debug("%s missed some progress", self.sensor.name)

        if len(self._progress) < _MOST_PROGRESS:
            task = asyncio.create_task(attempt())
            self._progress.add(task)
            task.add_done_callback(self._progress.discard)

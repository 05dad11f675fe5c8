"""The sending side of a connection to a sensor."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable

from bot.sensor_protocol.manifest import Sensor
from core.base.messages import Json
from core.base.serialization import dump
from core.base.tasks import Tasks

log = logging.getLogger(__name__)

_MOST_PROGRESS = 32
_DEAF_SECONDS = 120


class Declined(Exception):
    """A sensor's error in answer to a request, in its own words."""


class Link:
    def __init__(
        self,
        sensor: Sensor,
        write: Callable[[bytes], Awaitable[None]],
        note: Callable[[str], None] = log.info,
    ) -> None:
        """Send through `write`. `note` adds a line to the sensor's log."""
        self.sensor, self.note = sensor, note
        self.session_id = f"purrcat-{sensor.name}"  # A handle: it follows the active session.
        self.default_chat = ""
        self.state, self.detail = "starting", ""
        self.prompted = False
        self.launching, self.sending_file = asyncio.Lock(), asyncio.Lock()
        self.deaf = asyncio.Event()  # Set when the sensor has stopped reading.
        self._write = write
        self._progress = Tasks()
        self._ids = itertools.count(1)
        self._requests: dict[str, asyncio.Future[Json]] = {}

    async def send(self, message: Json) -> None:
        """Write a message, and return once it is in the pipe. Raises `ConnectionError`."""
        try:
            async with asyncio.timeout(_DEAF_SECONDS):
                await self._write(dump({"jsonrpc": "2.0", **message}).encode() + b"\n")
        except TimeoutError:
            self.deaf.set()
            raise ConnectionError from None

    async def notify(self, method: str, params: Json) -> None:
        await self.send({"method": method, "params": {"sessionId": self.session_id, **params}})

    async def request(self, method: str, params: Json) -> Json:
        """Call the sensor, and return its result. Raises `Declined` or `ConnectionError`."""
        number = f"gateway-{next(self._ids)}"  # Unlike any id of the sensor's own.
        answer = self._requests[number] = asyncio.get_running_loop().create_future()
        try:
            await self.send({"id": number, "method": method, "params": params})
            response = await answer
        finally:
            del self._requests[number]
        if not response:
            raise ConnectionError
        if error := response.get("error"):
            raise Declined(error.get("message") if isinstance(error, dict) else error)
        return result if isinstance(result := response.get("result"), dict) else {}

    def settle(self, response: Json) -> None:
        answer = self._requests.get(str(response["id"]))
        if answer and not answer.done():
            answer.set_result(response)

    def close(self) -> None:
        self.state = "closed"
        for answer in self._requests.values():
            if not answer.done():
                answer.set_result({})

    def offer(self, method: str, params: Json) -> None:
        """Send progress without waiting. A sensor that cannot keep up misses some."""

        async def attempt() -> None:
            try:
                await self.notify(method, params)
            except ConnectionError:
                log.debug("%s missed some progress", self.sensor.name)

        if len(self._progress) < _MOST_PROGRESS:
            self._progress.start(attempt())

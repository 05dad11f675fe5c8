"""The long connection: lark-oapi's socket client, with deadlines and late acknowledgements.

The SDK finds the endpoint, reads frames, joins an event's parts and writes the acknowledgement.
Its own connecting and reconnecting are replaced: they wait without limit, ignore proxies, log
the ticket, and give up for good after some errors.
"""

import asyncio
import base64
import json
import logging
import ssl
from collections.abc import Callable, Coroutine
from functools import partial
from types import SimpleNamespace
from typing import Any
from urllib.parse import parse_qs, urlsplit

import certifi
import requests
from lark_oapi.core import LogLevel
from lark_oapi.ws import client as sdk
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus

from feishu_sensor.app import DEADLINE, App
from feishu_sensor.health import AppHealth
from sensorkit import Json
from sensorkit.courier import Backoff
from sensorkit.messenger import Problem, TryLater
from sensorkit.proxies import proxy_for
from sensorkit.tasks import spawn

Hear = Callable[[bytes], Coroutine[Any, Any, Json | None]]  # It returns the answer to a press.

# Why a connection is refused, by the name of its notice.
PROBLEMS = dict.fromkeys((1000040344, 1000040345, 1000040346), "wrong")
PROBLEMS[1000040351] = "wrong_domain"
RECONNECT = Backoff(first=0.5, longest=60)
COMMIT_SECONDS = 300  # Longer than a message's downloads may take.
FRAME_BYTES = 8 << 20

log = logging.getLogger(__name__)


class Connection(sdk.Client):  # type: ignore[misc]
    def __init__(self, app: App, health: AppHealth) -> None:
        handler = SimpleNamespace(_do_without_validation=self._on_event)
        super().__init__(app.id, app.secret, LogLevel.WARNING, handler, app.host)
        sdk.logger.handlers.clear()  # The root logger prints its lines already.
        # Discovery takes no time-out, and each hung request would keep a thread for ever.
        sdk.requests = SimpleNamespace(post=partial(requests.post, timeout=DEADLINE))
        self._app = app
        self._health = health
        self._event = b""

    async def hold(self, hear: Hear) -> None:
        """Hold one connection, from discovery to the exception that ends it."""
        self._hear = hear
        try:
            await self._converse()
        except sdk.ClientException as error:
            log.warning("Refused: %s", self._app.describe(error))
            raise Problem(PROBLEMS.get(error.code, "refused"), code=error.code) from None
        except (TimeoutError, requests.Timeout):
            raise TryLater(self._health.words("no_answer"), backoff=RECONNECT) from None
        except Exception as error:
            raise TryLater(self._app.describe(error), backoff=RECONNECT) from None

    async def _converse(self) -> None:
        async with asyncio.timeout(DEADLINE):
            url = await asyncio.to_thread(self._get_conn_url)
        service = int(parse_qs(urlsplit(url).query)["service_id"][0])
        socket = self._conn = await _open(url)
        pinging = asyncio.create_task(self._ping(socket, service))
        try:
            self._health.connected()
            while True:
                spawn(self._handle_message(await self._next_frame(socket)))
        finally:
            pinging.cancel()
            await asyncio.gather(pinging, return_exceptions=True)
            socket.transport.abort()  # A closing handshake would wait on a peer that is gone.

    async def _next_frame(self, socket: ClientConnection) -> bytes:
        interval = self._seconds_between_pings()
        try:
            async with asyncio.timeout(interval + min(2 * interval, DEADLINE)):
                return await socket.recv(decode=False)
        except TimeoutError:
            raise ConnectionError(self._health.words("silent")) from None

    async def _ping(self, socket: ClientConnection, service: int) -> None:
        while True:
            await socket.send(sdk._new_ping_frame(service).SerializeToString())
            await asyncio.sleep(self._seconds_between_pings())

    def _seconds_between_pings(self) -> float:
        # Feishu asks for two minutes, which is long to be deaf. Pings are not metered.
        return min(float(self._ping_interval or 30), 30)

    def _on_event(self, payload: bytes) -> None:
        self._event = payload

    async def _write_message(self, data: bytes) -> None:
        """Hold an event's acknowledgement back until the event is committed.

        The SDK calls this straight after `_on_event`, with no await between them. Its handlers
        cannot wait without holding up every other event; here each waits in its own task.
        """
        event, socket = self._event, self._conn
        result: Json = {"code": 200}
        try:
            async with asyncio.timeout(COMMIT_SECONDS):
                if (answer := await self._hear(event)) is not None:
                    result["data"] = base64.b64encode(json.dumps(answer).encode()).decode()
        except Exception as error:
            log.warning("Left an event for Feishu to send again: %s", self._app.describe(error))
            result["code"] = 500
        frame = sdk.Frame()
        frame.ParseFromString(data)
        frame.payload = json.dumps(result).encode()
        await socket.send(frame.SerializeToString())


async def _open(url: str) -> ClientConnection:
    """Connect, through the environment's proxy if there is one."""
    tls = await asyncio.to_thread(_trust) if url.startswith("wss:") else None
    try:
        return await connect(
            url, ssl=tls, proxy=proxy_for(url), open_timeout=DEADLINE, max_size=FRAME_BYTES
        )
    except InvalidStatus as refusal:
        sdk._parse_ws_conn_exception(refusal)  # Raises Feishu's own error, if the headers hold one.
        raise


def _trust() -> ssl.SSLContext:
    # Some builds of Python find no certificates of the system's; the SDK's requests use certifi's.
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context

"""`GET /api/chat`: the sensor protocol on a WebSocket, one object a frame, as the owner.

`purrcat chat` and `purrcat ask` use it. All that are connected are one chat: each gets every
delivery, and an acknowledgement from any of them counts.
"""

import asyncio
import contextlib

from aiohttp import WSMsgType, web

from bot.gateway.rpc import Protocol
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.manifest import TERMINAL, Sensor
from core.base.json_weight import is_surely_light, outweighs
from core.base.lines import HEAD_BYTES, TooLong, most_weight
from core.base.messages import Json
from core.base.serialization import dump

_SENSOR = Sensor(
    TERMINAL,
    enabled=True,
    trusted=True,
    can=frozenset({"observe", "express", "ack", "stream", "buttons"}),
    tool_detail=True,
)
_SLOW_SECONDS = 10


class Terminals:
    def __init__(self, protocol: Protocol, line_bytes: int) -> None:
        self.all_gone = asyncio.Event()
        self.all_gone.set()
        self._protocol, self._line_bytes = protocol, line_bytes
        self._sockets: set[web.WebSocketResponse] = set()
        self._link = Link(_SENSOR, self._write)

    async def handle(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(max_msg_size=self._line_bytes, compress=False, timeout=1)
        await socket.prepare(request)

        async def respond(message: Json) -> None:
            await socket.send_str(dump({"jsonrpc": "2.0", **message}))

        self._sockets.add(socket)
        self.all_gone.clear()
        try:
            async for frame in socket:
                if frame.type is WSMsgType.TEXT:
                    await self._protocol.receive(
                        self._link, await self._line_of(frame.data), respond
                    )
        finally:
            self._sockets.discard(socket)
            if not self._sockets:
                self._protocol.disconnect(self._link)
                self._link = Link(_SENSOR, self._write)
                self.all_gone.set()
        return socket

    async def close(self) -> None:
        await asyncio.gather(*(socket.close() for socket in self._sockets))

    async def _line_of(self, text: str) -> bytes | TooLong:
        most = most_weight(self._line_bytes)
        if is_surely_light(len(text), most) or not await asyncio.to_thread(outweighs, text, most):
            return text.encode()
        return TooLong(text[:HEAD_BYTES].encode(), is_heavy=True)

    async def _write(self, line: bytes) -> None:
        for socket in list(self._sockets):
            with contextlib.suppress(ConnectionError, TimeoutError):
                async with asyncio.timeout(_SLOW_SECONDS):
                    await socket.send_str(line.decode())

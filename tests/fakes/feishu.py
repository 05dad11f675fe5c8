"""A Feishu on loopback, for the real lark-oapi to talk to.

async with Feishu() as feishu:
    ...  # start the sensor with feishu.env
    await feishu.connected()
    assert await feishu.say("hello") == 200
    [reply] = await feishu.wait_for(1)
"""

import asyncio
import json
import random
import uuid

from aiohttp import WSMsgType, web

from tests.fakes.feishu_frames import CONTROL, DATA, Frame
from tests.fakes.feishu_rest import APP_ID, APP_SECRET, BOT, Rest

TICKET = "ticket-5f1c9d27b3e84a60"


def mention_of(number, open_id, name):
    return {"key": f"@_user_{number}", "id": {"open_id": open_id}, "name": name}


class Feishu(Rest):
    def __init__(self, ping_interval=120):
        super().__init__()
        self.ping_interval = ping_interval
        self.sockets = []
        self.connections = 0
        self.discoveries = 0
        self.pings = 0
        self.hung_discoveries = 0
        self._silent = []
        self._acks = {}

    async def __aenter__(self):
        app = web.Application(client_max_size=40 << 20)
        app.add_routes(self._rest_routes())
        app.add_routes([web.post("/callback/ws/endpoint", self._find), web.get("/ws", self._serve)])
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.address = f"127.0.0.1:{self._runner.addresses[0][1]}"
        self.env = {
            "FEISHU_APP_ID": APP_ID,
            "FEISHU_APP_SECRET": APP_SECRET,
            "FEISHU_DOMAIN": f"http://{self.address}",
        }
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def connected(self, times=1, timeout=120):
        """Wait for a live connection; `times=2` waits for the one that follows the first."""
        await self.until(lambda: self.sockets and self.connections >= times, timeout)

    async def say(
        self,
        text,
        sender="ou_owner",
        chat="oc_dm",
        group=False,
        mention=False,
        message_id=None,
        thread=None,
        *,
        sender_type="user",
        parts=1,
        **fields,
    ):
        """A person writes; returns the acknowledgement's code. `fields` go into the message."""
        message = {
            "message_id": message_id or f"om_{uuid.uuid4().hex}",
            "chat_id": chat,
            "chat_type": "group" if group else "p2p",
            "message_type": "text",
            "content": json.dumps({"text": f"@_user_1 {text}" if mention else text}),
            **({"mentions": [mention_of(1, BOT, "PurrCat")]} if mention else {}),
            **({"thread_id": thread} if thread else {}),
            **fields,
        }
        self.places[message["message_id"]] = (chat, thread)
        author = {"sender_id": {"open_id": sender}, "sender_type": sender_type}
        return await self.emit(
            "im.message.receive_v1", {"sender": author, "message": message}, parts
        )

    async def speak(self, sound, message_id=None, **where):
        """A person sends a voice note; the rest is as for `say`."""
        message_id, key = message_id or f"om_{uuid.uuid4().hex}", f"file_v3_{uuid.uuid4().hex}"
        self._resources[message_id, key] = sound
        content = json.dumps({"file_key": key, "duration": 2000})
        return await self.say(
            "", message_id=message_id, message_type="audio", content=content, **where
        )

    async def emit(self, event_type, event, parts=1):
        """Send an event to one of the connections, at random as Feishu does."""
        event_id = uuid.uuid4().hex
        header = {"event_id": event_id, "event_type": event_type, "app_id": APP_ID}
        payload = json.dumps({"schema": "2.0", "header": header, "event": event}).encode()
        socket = random.choice(self.sockets)
        size = -(-len(payload) // parts)
        for part in range(parts):
            headers = {"type": "event", "message_id": event_id, "trace_id": event_id}
            headers |= {"sum": str(parts), "seq": str(part)}
            frame = Frame(DATA, headers, payload[part * size : (part + 1) * size])
            await socket.send_bytes(frame.encode())
        await self.until(lambda: event_id in self._acks or socket not in self.sockets)
        return self._acks.pop(event_id, None)  # None: the connection ended first.

    async def hang_up(self):
        for socket in self.sockets[:]:
            self.sockets.remove(socket)
            await socket.close()

    def go_silent(self):
        """Keep the present connections open, and never write to them again."""
        self._silent += self.sockets
        self.sockets.clear()

    def _config(self):
        reconnect = {"ReconnectCount": -1, "ReconnectInterval": 120, "ReconnectNonce": 30}
        return {**reconnect, "PingInterval": self.ping_interval}

    async def _find(self, request):
        self.discoveries += 1
        if self.hung_discoveries:
            self.hung_discoveries -= 1
            await asyncio.Event().wait()
        if await request.json() != {"AppID": APP_ID, "AppSecret": APP_SECRET}:
            return web.json_response({"code": 1000040345, "msg": "app_id or app_secret is invalid"})
        url = f"ws://{self.address}/ws?device_id=7&service_id=1&ticket={TICKET}"
        return web.json_response({"code": 0, "data": {"URL": url, "ClientConfig": self._config()}})

    async def _serve(self, request):
        if request.query.get("ticket") != TICKET:
            raise web.HTTPForbidden(headers={"handshake-status": "403", "handshake-msg": "denied"})
        socket = web.WebSocketResponse(autoping=False)
        await socket.prepare(request)
        self.sockets.append(socket)
        self.connections += 1
        try:
            async for message in socket:
                if socket not in self._silent:
                    await self._receive(socket, message)
        finally:
            if socket in self.sockets:
                self.sockets.remove(socket)
        return socket

    async def _receive(self, socket, message):
        if message.type == WSMsgType.PING:
            await socket.pong(message.data)
        elif message.type == WSMsgType.BINARY:
            frame = Frame.decode(message.data)
            if frame.method == DATA:
                self._acks[frame.headers["message_id"]] = json.loads(frame.payload)["code"]
            elif frame.headers["type"] == "ping":
                self.pings += 1
                pong = Frame(CONTROL, {"type": "pong"}, json.dumps(self._config()).encode())
                await socket.send_bytes(pong.encode())

"""A Feishu on loopback, for the real lark-oapi to talk to.

async with Feishu() as feishu:
    ...  # start the sensor with feishu.env
    await feishu.connected()
    assert await feishu.say("hello") == 200
    [reply] = await feishu.wait_for(1)
"""

import asyncio
import base64
import contextlib
import json
import random
import time
import uuid
from dataclasses import dataclass

from aiohttp import WSMsgType, web

from tests.fakes.feishu.frames import CONTROL, DATA, Frame
from tests.fakes.feishu.rest import APP_ID, APP_SECRET, BOT, GROUP_SCOPE, Resource, Rest, chat_id_of

TICKET = "ticket-5f1c9d27b3e84a60"
ANSWER_SECONDS = 3
REPEATS = 4


@dataclass
class Pressed:
    """What the person who pressed sees: Feishu's error code, or 200 and perhaps a toast."""

    code: int
    toast: str = ""


def new_id(prefix="om"):
    return f"{prefix}_{uuid.uuid4().hex}"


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
        self.callbacks = {"card.action.trigger"}
        self.events = {"im.message.recalled_v1", "im.message.updated_v1"}  # Beside messages.
        self.repeated = 0
        self.pushes_talk = True  # Some apps that a QR code made get only mentions, with any scope.
        self.is_other_brand = False  # The app is Lark's, and this is Feishu's server.
        self._silent = []
        self._acks = {}
        self._said = {}  # Each message's event.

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
        age=0,
        **fields,
    ):
        """A person writes; returns the acknowledgement's code, or None if the app's scopes
        keep the message from it. `fields` go into the message. With an `age` in seconds it is
        one that was not acknowledged, and comes again as it does after 15 s, 5 min, 1 h and 6 h."""
        message = {
            "message_id": message_id or new_id(),
            "create_time": str(int((self.clock() - age) * 1000)),
            "chat_id": chat,
            "chat_type": "group" if group else "p2p",
            "message_type": "text",
            "content": json.dumps({"text": f"@_user_1 {text}" if mention else text}),
            **({"mentions": [mention_of(1, BOT, "PurrCat")]} if mention else {}),
            **({"thread_id": thread} if thread else {}),
            **fields,
        }
        self.places[message["message_id"]] = (chat, thread)
        self._items.setdefault(message["message_id"], [_item(message, sender)])
        if group:
            self.groups.add(chat)
        author = {"sender_id": {"open_id": sender}, "sender_type": sender_type}
        author["tenant_key"] = tenant_of(sender)
        event = self._said[message["message_id"]] = {"sender": author, "message": message}
        if not self._may_hear(message):
            return None
        return await self.emit("im.message.receive_v1", event, parts)

    async def edit(self, message_id, text):
        """Its sender changes a text. The event is in no SDK: its shape is from others' reports."""
        event, content = self._said[message_id], json.dumps({"text": text})
        event["message"] |= {"content": content, "update_time": str(int(self.clock() * 1000))}
        self._items[message_id][0] |= {"updated": True, "body": {"content": content}}
        return await self._tell_of(message_id, "im.message.updated_v1", event)

    async def recall(self, message_id):
        """The history keeps its place, without its words."""
        gone = {"deleted": True, "body": {"content": "This message was recalled"}}
        self._items[message_id][0] |= gone
        event = {"message_id": message_id, "chat_id": self.places[message_id][0]}
        event |= {"recall_time": str(int(self.clock() * 1000)), "recall_type": "message_owner"}
        return await self._tell_of(message_id, "im.message.recalled_v1", event)

    async def _tell_of(self, message_id, event_type, event):
        if event_type in self.events and self._may_hear(self._said[message_id]["message"]):
            return await self.emit(event_type, event)
        return None

    def clock(self):
        """Unix seconds, as Feishu has them."""
        return time.time() + self._skipped

    def attach(self, message_id, data, kind="file", mime="application/octet-stream"):
        """Give a message something to download, and return its key."""
        key = new_id("img_v3" if kind == "image" else "file_v3")
        self._resources[message_id, key] = Resource(data, kind, mime)
        return key

    async def send(self, kind, content, **where):
        """A person sends a message of any kind; the rest is as for `say`, here and below."""
        return await self.say("", message_type=kind, content=json.dumps(content), **where)

    async def speak(self, sound, message_id=None, **where):
        message_id = message_id or new_id()
        key = self.attach(message_id, sound, mime="audio/octet-stream")
        content = {"file_key": key, "duration": 2000}
        return await self.send("audio", content, message_id=message_id, **where)

    async def send_picture(self, data, message_id=None, **where):
        message_id = message_id or new_id()
        content = {"image_key": self.attach(message_id, data, "image", "image/png")}
        return await self.send("image", content, message_id=message_id, **where)

    async def send_file(self, name, data, message_id=None, mime="text/plain", **where):
        message_id = message_id or new_id()
        content = {"file_key": self.attach(message_id, data, mime=mime), "file_name": name}
        return await self.send("file", content, message_id=message_id, **where)

    async def send_files(self, text, files, message_id=None, language=None, **where):
        """Words with files, or several files, by name. One without bytes is a folder."""
        message_id = message_id or new_id()
        post = {"title": "", "content": [[{"tag": "text", "text": text}]] if text else []}
        zone = [
            {"file_key": self.attach(message_id, data), "file_name": name, "is_folder": not data}
            for name, data in files.items()
        ]
        content = {"files": zone, **({language: post} if language else post)}
        return await self.send("post", content, message_id=message_id, **where)

    async def forward(self, messages, message_id=None, **where):
        """Each message is (sender, kind, content); a `merge_forward` holds a list of more."""
        message_id = message_id or new_id()
        outer = {"message_id": message_id, "message_type": "merge_forward"}
        outer["content"] = "Merged and Forwarded Message"
        items, levels = [_item(outer, where.get("sender", "ou_owner"))], [(message_id, messages)]
        for upper, level in levels:
            for sender, kind, content in level:
                inner = {**outer, "message_id": new_id(), "message_type": kind}
                if kind == "merge_forward":
                    levels.append((inner["message_id"], content))
                else:
                    inner["content"] = json.dumps(content)
                items.append({**_item(inner, sender), "upper_message_id": upper})
        self._items[message_id] = items
        return await self.say("", **outer, **where)

    async def press(self, message, label, sender="ou_owner"):
        """A person presses a button. `message` may be a copy, from before it lost its buttons."""
        return await self._act(message, sender, message.face.buttons[label], {})

    async def fill(self, message, text, sender="ou_owner"):
        """A person fills in a card's text field, and submits it."""
        form = {"form_value": {message.face.field["name"]: text}}
        return await self._act(message, sender, message.face.submit, form)

    async def submit(self, message, values, label=None, sender="ou_owner"):
        """A person fills in a form by its labels. One that lacks a required value is not sent."""
        face, filled = message.face, {}
        for name, control in face.form.items():
            if name in values:
                options = {o["text"]["content"]: o["value"] for o in control.get("options", ())}
                filled[control["name"]] = options[values[name]] if options else values[name]
            elif control.get("required"):
                return None
        button = face.submits[label] if label else face.submit
        form = {"form_value": filled, "name": button["name"]}
        return await self._act(message, sender, button, form)

    async def emit(self, event_type, event, parts=1):
        """Send an event, again whenever it is not acknowledged in time; the first code to come.

        Feishu waits longer before it repeats: 15 seconds, and in the end hours.
        """
        attempts = []
        for repeat in range(REPEATS + 1):
            self.repeated += bool(repeat)
            attempts.append(await self._push(event_type, event, parts))
            with contextlib.suppress(TimeoutError):
                patience = ANSWER_SECONDS * 2**repeat
                return (await self._answer(attempts, patience)).get("code")
        raise TimeoutError("Feishu has given this event up")

    def _may_hear(self, message):
        if message["chat_type"] == "p2p":
            return "im:message.p2p_msg:readonly" in self.scopes
        to_bot = any(each["id"]["open_id"] == BOT for each in message.get("mentions", ()))
        mentions_heard = "im:message.group_at_msg:readonly" in self.scopes
        return (GROUP_SCOPE in self.scopes and self.pushes_talk) or (to_bot and mentions_heard)

    async def _act(self, pressed, sender, button, form):
        if "card.action.trigger" not in self.callbacks or not self.published:
            return Pressed(200340)
        message = next(each for each in self.sent if each.id == pressed.id)
        [behaviour] = button["behaviors"]
        event = {
            "operator": {"open_id": sender, "tenant_key": tenant_of(sender)},
            "action": {"tag": "button", "value": behaviour["value"], **form},
            "context": {"open_message_id": message.id, "open_chat_id": chat_id_of(message.chat)},
        }
        message.presses += 1
        try:
            attempt = await self._push("card.action.trigger", event, 1)
            answer = await self._answer([attempt], ANSWER_SECONDS)
        except TimeoutError:
            return Pressed(200341)
        finally:
            message.presses -= 1
        if answer.get("code") != 200:
            return Pressed(200671)
        data = json.loads(base64.b64decode(answer["data"])) if answer.get("data") else {}
        if data.get("card", {}).get("type") == "raw":
            message.show(self._face_of(data["card"]["data"]))
        return Pressed(200, data.get("toast", {}).get("content", ""))

    async def _push(self, event_type, event, parts):
        """To one of the connections, at random as Feishu does."""
        event_id = uuid.uuid4().hex
        header = {"event_id": event_id, "event_type": event_type, "app_id": APP_ID}
        header["tenant_key"] = tenant_of(BOT)
        digits = 1e6 if event_type == "card.action.trigger" else 1e3
        header["create_time"] = str(int(self.clock() * digits))
        payload = json.dumps({"schema": "2.0", "header": header, "event": event}).encode()
        socket = random.choice(self.sockets)
        size = -(-len(payload) // parts)
        for part in range(parts):
            headers = {"type": "event", "message_id": event_id, "trace_id": event_id}
            headers |= {"sum": str(parts), "seq": str(part)}
            frame = Frame(DATA, headers, payload[part * size : (part + 1) * size])
            await socket.send_bytes(frame.encode())
        return event_id, socket

    async def _answer(self, attempts, seconds):
        """Empty if the connection ends first."""

        def answers():
            return [self._acks[event_id] for event_id, _ in attempts if event_id in self._acks]

        await self.until(lambda: answers() or attempts[-1][1] not in self.sockets, seconds)
        return next(iter(answers()), {})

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
        if self.is_other_brand:
            return web.json_response({"code": 1000040351, "msg": "Incorrect domain name"})
        if await request.json() != {"AppID": APP_ID, "AppSecret": self.secret}:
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
                self._acks[frame.headers["message_id"]] = json.loads(frame.payload)
            elif frame.headers["type"] == "ping":
                self.pings += 1
                pong = Frame(CONTROL, {"type": "pong"}, json.dumps(self._config()).encode())
                await socket.send_bytes(pong.encode())


def _item(message, sender):
    """A message as it is read back, which differs from its event."""
    mentions = [{**each, "id": each["id"]["open_id"]} for each in message.get("mentions", ())]
    return {
        "message_id": message["message_id"],
        "msg_type": message["message_type"],
        **{
            key: message[key] for key in ("create_time", "thread_id", "parent_id") if key in message
        },
        "sender": {"id": sender, "id_type": "open_id", "sender_type": "user"},
        "body": {"content": message["content"]},
        "mentions": mentions,
    }


def tenant_of(open_id):
    """People whose id begins with `ou_guest` are of another organisation than the app."""
    return "2e8a51c40b7f9d36" if open_id.startswith("ou_guest") else "17c4f09ab3d2e865"

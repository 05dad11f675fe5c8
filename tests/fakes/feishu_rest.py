"""Feishu's REST side: tokens, messages and files, with the real service's limits and errors."""

import asyncio
import json
import re
import time
import uuid
from dataclasses import dataclass

from aiohttp import web
from markdown_it import MarkdownIt

APP_ID = "cli_a1b2c3d4e5f60718"
APP_SECRET = "k7Qw2ZrT9xLm4VbN8cYd3HsJ6fGp1AeU"
BOT = "ou_bot"

BODY_BYTES = {"text": 150 * 1024, "interactive": 30 * 1024, "post": 30 * 1024}
IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8", b"GIF8", b"RIFF", b"BM")


@dataclass
class Sent:
    """A message that people can see. For an upload, `text` is its name and `data` its bytes."""

    id: str
    chat: str
    kind: str
    text: str
    uuid: str | None
    thread: str | None = None
    reply_to: str | None = None
    data: bytes = b""
    duration: int = 0

    @property
    def pings(self):
        return re.findall(r"<at\s[^>]*>", self.text)


@dataclass
class Upload:
    name: str
    data: bytes
    file_type: str | None
    duration: int


class Refusal(Exception):
    def __init__(self, code, msg="refused", status=400, headers=None):
        self.response = web.json_response(
            {"code": code, "msg": msg}, status=status, headers=headers
        )


class Rest:
    def __init__(self):
        self.sent = []
        self.metered = 0
        self.rate_limited = 0
        self.tokens = set()
        self.left_chats = set()
        self.places = {}  # message id -> (chat, thread), for messages that can be replied to
        self.lose_answers = 0
        self.downloads = []  # The message id of each download that has begun.
        self.stalled = set()  # Downloads for these message ids wait.
        self._resources = {}
        self._refusals = []
        self._uploads = {}
        self._times = []

    def refuse(self, code, msg="refused", *, on="messages", status=400, headers=None, times=1):
        """Fail the next calls whose path contains `on`."""
        self._refusals += [(on, code, msg, status, headers)] * times

    async def until(self, condition, timeout=60):
        async with asyncio.timeout(timeout):
            while not (result := condition()):
                await asyncio.sleep(0.01)
        return result

    async def wait_for(self, count, timeout=60):
        """All that has been sent, once that is at least `count` messages."""
        await self.until(lambda: len(self.sent) >= count, timeout)
        return self.sent

    def _rest_routes(self):
        return [
            web.post("/open-apis/auth/v3/tenant_access_token/internal", self._token),
            web.get("/open-apis/bot/v3/info", self._guarded(self._bot)),
            web.post("/open-apis/im/v1/messages", self._guarded(self._message)),
            web.post("/open-apis/im/v1/messages/{id}/reply", self._guarded(self._message)),
            web.post("/open-apis/im/v1/{kind:image|file}s", self._guarded(self._upload)),
            web.get("/open-apis/im/v1/messages/{id}/resources/{key}", self._guarded(self._fetch)),
        ]

    async def _token(self, request):
        if await request.json() != {"app_id": APP_ID, "app_secret": APP_SECRET}:
            return web.json_response({"code": 10014, "msg": "app secret invalid"})
        token = f"t-{uuid.uuid4().hex}"
        self.tokens.add(token)
        return web.json_response({"code": 0, "tenant_access_token": token, "expire": 7200})

    def _guarded(self, handler):
        async def guarded(request):
            self.metered += 1
            try:
                if request.headers["Authorization"].removeprefix("Bearer ") not in self.tokens:
                    raise Refusal(99991663, "Invalid access token for authorization")
                for planned in self._refusals:
                    if planned[0] in request.path:
                        self._refusals.remove(planned)
                        raise Refusal(*planned[1:])
                answer = await handler(request)
                if isinstance(answer, bytes):
                    return web.Response(body=answer, content_type="audio/octet-stream")
                return web.json_response({"code": 0, "msg": "success", **answer})
            except Refusal as refusal:
                return refusal.response

        return guarded

    async def _bot(self, request):
        return {"bot": {"open_id": BOT, "app_name": "PurrCat", "activate_status": 2}}

    async def _fetch(self, request):
        message_id, key = request.match_info["id"], request.match_info["key"]
        if request.query.get("type") != "file":  # Only pictures have a type of their own.
            raise Refusal(234001, "Invalid request param")
        self.downloads.append(message_id)
        await self.until(lambda: message_id not in self.stalled)
        if (message_id, key) not in self._resources:
            raise Refusal(234003, "File not in message")
        return self._resources[message_id, key]

    async def _upload(self, request):
        kind, form = request.match_info["kind"], await request.post()
        data = form[kind].file.read()
        form[kind].file.close()
        if not data:
            raise Refusal(234010, "File's size can't be 0")
        if len(data) > (10 if kind == "image" else 30) << 20:
            raise Refusal(234006, "The file size exceed the max value")
        if kind == "image" and not data.startswith(IMAGE_SIGNATURES):
            raise Refusal(234011, "Can't recognize the image format")
        key = f"{kind}_{uuid.uuid4().hex}"
        self._uploads[key] = Upload(
            form.get("file_name", ""), data, form.get("file_type"), int(form.get("duration", 0))
        )
        return {"data": {f"{kind}_key": key}}

    async def _message(self, request):
        body, parent = await request.json(), request.match_info.get("id")
        kind, key = body["msg_type"], body.get("uuid")
        if request.content_type != "application/json" or len(key or "") > 50:
            raise Refusal(99992402, "field validation failed")
        if parent is None:
            if request.query.get("receive_id_type") not in ("chat_id", "open_id"):
                raise Refusal(99992402, "field validation failed")
            chat, thread = body["receive_id"], None
        elif parent in self.places:
            chat, thread = self.places[parent]
            thread = (thread or f"omt_{parent}") if body.get("reply_in_thread") else None
        else:
            raise Refusal(230011, "The message was withdrawn")
        if chat in self.left_chats:
            raise Refusal(230002, "The bot can not be outside the group")
        self._count(chat)
        if len(await request.read()) > BODY_BYTES.get(kind, 1024):
            raise Refusal(230025, "The length of the message content reaches its limit")
        message = next((earlier for earlier in self.sent if key and earlier.uuid == key), None)
        if message is None:
            text, *media = self._shown(kind, json.loads(body["content"]))
            message = Sent(f"om_{uuid.uuid4().hex}", chat, kind, text, key, thread, parent, *media)
            self.places[message.id] = (chat, thread)
            self.sent.append(message)
        if self.lose_answers:
            self.lose_answers -= 1
            request.transport.abort()
        return {"data": {"message_id": message.id, "chat_id": chat}}

    def _count(self, chat):
        now = time.monotonic()
        self._times = [(at, to) for at, to in self._times if at > now - 60]
        this_second = [to for at, to in self._times if at > now - 1]
        if len(this_second) >= 50 or len(self._times) >= 1000:
            self.rate_limited += 1
            reset = {"x-ogw-ratelimit-reset": "1" if len(self._times) < 1000 else "60"}
            raise Refusal(99991400, "request trigger frequency limit", 429, reset)
        if this_second.count(chat) >= 5:
            self.rate_limited += 1
            raise Refusal(230020, "This operation triggers the frequency limit")
        self._times.append((now, chat))

    def _shown(self, kind, content):
        if kind == "text":
            return content["text"], b""
        if kind != "interactive":
            upload = self._uploads[content["image_key" if kind == "image" else "file_key"]]
            if (kind == "audio") != (upload.file_type == "opus"):
                raise Refusal(230055, "The upload's type does not match the message's")
            return upload.name, upload.data, upload.duration
        texts = [element["content"] for element in content["body"]["elements"]]
        parsed = [MarkdownIt().enable("table").parse(text) for text in texts]
        tables = [sum(token.type == "table_open" for token in tokens) for tokens in parsed]
        if sum(tables) > 5 or max(tables) > 4:
            raise Refusal(230099, "ErrCode: 11310; ErrMsg: card table number over limit")
        inline = [child for tokens in parsed for t in tokens for child in t.children or ()]
        if any(t.type == "image" and t.attrs["src"] not in self._uploads for t in inline):
            raise Refusal(230099, "ErrCode: 200570; ErrMsg: card contains invalid image keys")
        return "\n".join(texts), b""

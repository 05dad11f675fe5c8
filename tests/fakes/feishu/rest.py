"""Feishu's REST side: tokens, messages and files, with the real service's limits and errors."""

import asyncio
import json
import re
import time
import uuid
from dataclasses import dataclass, field

from aiohttp import web

from tests.fakes.feishu.audit import audit
from tests.fakes.feishu.cardkit import EDITABLE_SECONDS, CardKit
from tests.fakes.feishu.cards import Face, Refusal, face_of
from tests.fakes.feishu.documents import Documents

APP_ID = "cli_a1b2c3d4e5f60718"
APP_SECRET = "k7Qw2ZrT9xLm4VbN8cYd3HsJ6fGp1AeU"
BOT = "ou_bot"

BODY_BYTES = {"text": 150 * 1024, "interactive": 30 * 1024, "post": 30 * 1024}
IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8", b"GIF8", b"RIFF", b"BM")
GROUP_SCOPE = "im:message.group_msg"
SCOPES = {
    "im:message:readonly",
    "im:message.reactions:write_only",
    "im:message:send_as_bot",
    "im:message.p2p_msg:readonly",
    "im:message.group_at_msg:readonly",
    "im:resource",
    "cardkit:card:write",
    GROUP_SCOPE,
    "im:chat:read",
    "contact:contact.base:readonly",
    "contact:user.base:readonly",
}
# What the broad `im:message` opens too.
WITHIN_MESSAGE = {
    "im:message:readonly",
    "im:message.reactions:write_only",
    "im:message:send_as_bot",
}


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
    at: float = 0
    face: Face = field(default_factory=Face)
    versions: list = field(default_factory=list)  # Each text that the card has had.
    entity: object = None
    notified: list = field(default_factory=list)  # Its `pings` when sent. An edit notifies nobody.
    presses: int = 0  # Those that await their answer.

    def show(self, face):
        self.face, self.text = face, face.text
        self.versions.append(face.text)

    @property
    def buttons(self):
        return list(self.face.buttons)

    @property
    def streaming(self):
        return bool(self.entity and self.entity.streaming)

    @property
    def pings(self):
        return re.findall(r"<at\s[^>]*>", self.text)


@dataclass
class Upload:
    name: str
    data: bytes
    file_type: str | None
    duration: int


@dataclass
class Resource:
    data: bytes
    type: str = "file"
    mime: str = "application/octet-stream"


class Rest(CardKit, Documents):
    def __init__(self):
        Documents.__init__(self)
        self.sent = []
        self.calls = []  # "METHOD path" of each metered call.
        self.quota = None  # The calls that are left this month, if they are counted.
        self.scopes = set(SCOPES)
        self.published = True
        self.secret = APP_SECRET
        self.audits = False  # Whether the organisation checks messages for addresses and numbers.
        self.allows_address = True  # Whether the app's IP allowlist lets the caller in.
        self.external_chats = set()  # With outsiders, for whom the app is not shared.
        self.refuses = lambda call, body: None  # Gives a `Refusal` for each call that is to fail.
        self.names = {}  # The address book, by open_id.
        self.reactions = {}  # reaction id -> (message id, emoji)
        self.entities = {}
        self.rate_limited = 0
        self.tokens = set()
        self.left_chats = set()
        self.out_of_audience = set()
        self.groups = set()
        self.places = {}  # message id -> (chat, thread), for messages that can be replied to
        self.lose_answers = 0
        self.downloads = []  # The message id of each download that has begun.
        self.opens_forwards = False  # True plays the reports that a forward's own id does work.
        self.stalled = set()  # Downloads for these message ids wait.
        self._items = {}  # message id -> what reading it gives: itself, then what it forwards
        self._resources = {}
        self._refusals = []
        self._uploads = {}
        self._times = []
        self._skipped = 0

    @property
    def metered(self):
        return len(self.calls)

    @property
    def reacted(self):
        """The messages that have a reaction of the bot's now."""
        return [message_id for message_id, _ in self.reactions.values()]

    def now(self):
        return time.monotonic() + self._skipped

    def skip(self, seconds):
        """Put Feishu's clock forward."""
        self._skipped += seconds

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
        guarded, send, read = self._guarded, "im:message:send_as_bot", "im:message:readonly"
        react = "im:message.reactions:write_only"
        message = "/open-apis/im/v1/messages/{id}"
        user = guarded(self._user, "contact:contact.base:readonly")
        return [
            web.post("/open-apis/auth/v3/tenant_access_token/internal", self._token),
            web.get("/open-apis/bot/v3/info", guarded(self._bot)),
            web.get("/open-apis/application/v6/scopes", guarded(self._granted)),
            web.get("/open-apis/contact/v3/users/{id}", user),
            web.get("/open-apis/im/v1/chats/{id}", guarded(self._chat, "im:chat:read")),
            web.post("/open-apis/im/v1/messages", guarded(self._message, send)),
            web.get("/open-apis/im/v1/messages", guarded(self._history, read)),
            web.post(message + "/reply", guarded(self._message, send)),
            web.patch(message, guarded(self._edit, send)),
            web.get(message, guarded(self._read, read)),
            web.get(message + "/resources/{key}", guarded(self._fetch, read)),
            web.post(message + "/reactions", guarded(self._react, react)),
            web.delete(message + "/reactions/{reaction}", guarded(self._unreact, react)),
            web.post("/open-apis/im/v1/{kind:image|file}s", guarded(self._upload, "im:resource")),
            *self._cardkit_routes(),
            *self._document_routes(),
        ]

    async def _token(self, request):
        if refusal := self.refuses("POST auth/v3/tenant_access_token/internal", ""):
            return refusal.response
        if await request.json() != {"app_id": APP_ID, "app_secret": self.secret}:
            return web.json_response({"code": 10014, "msg": "app secret invalid"})
        token = f"t-{uuid.uuid4().hex}"
        self.tokens.add(token)
        return web.json_response({"code": 0, "tenant_access_token": token, "expire": 7200})

    def _guarded(self, handler, scope=None):
        async def guarded(request):
            self.calls.append(f"{request.method} {request.path.removeprefix('/open-apis/')}")
            try:
                self._admit(request, scope)
                call, is_json = self.calls[-1], request.content_type == "application/json"
                if refusal := self.refuses(call, await request.text() if is_json else ""):
                    raise refusal
                answer = await handler(request)
            except Refusal as refusal:
                return refusal.response
            answer = Resource(answer) if isinstance(answer, bytes) else answer
            if isinstance(answer, Resource):
                headers = {"Content-Type": answer.mime, "Content-Disposition": "attachment"}
                return web.Response(body=answer.data, headers=headers)
            return web.json_response({"code": 0, "msg": "success", **answer})

        return guarded

    def _admit(self, request, scope):
        if request.headers["Authorization"].removeprefix("Bearer ") not in self.tokens:
            raise Refusal(99991663, "Invalid access token for authorization")
        if not self.allows_address:  # The token is given all the same.
            raise Refusal(99991401, "ip 203.0.113.9 is denied by app setting")
        for planned in self._refusals:
            if planned[0] in request.path:
                self._refusals.remove(planned)
                raise Refusal(*planned[1:])
        if self.quota is not None:
            if self.quota <= 0:
                raise Refusal(99991403, "This month's API call quota has been exceeded", 429)
            self.quota -= 1
        enough = ["im:message", scope] if scope in WITHIN_MESSAGE else [scope]
        if scope and self.scopes.isdisjoint(enough):
            needed = f"One of the following scopes is required: [{', '.join(enough)}]"
            raise Refusal(99991672, f"Access denied. {needed}")
        if scope and not self.published:
            raise Refusal(230006, "Bot ability is not activated")

    async def _bot(self, request):
        return {"bot": {"open_id": BOT, "app_name": "PurrCat", "activate_status": 2}}

    async def _granted(self, request):
        granted = [
            {"scope_name": s, "grant_status": 1, "scope_type": "tenant"} for s in self.scopes
        ]
        return {"data": {"scopes": granted}}

    async def _chat(self, request):
        if request.match_info["id"] not in self.groups:
            return {"data": {"chat_mode": "p2p"}}
        return {"data": {"name": "Team", "chat_mode": "group", "chat_type": "private"}}

    async def _user(self, request):
        person = request.match_info["id"]
        if person not in self.names:
            raise Refusal(41050, "no user authority error")
        name = {"name": self.names[person]} if "contact:user.base:readonly" in self.scopes else {}
        if "contact:user.department:readonly" in self.scopes:
            name["department_ids"] = self.departments.get(person, [])
        return {"data": {"user": {"open_id": person, **name}}}

    async def _read(self, request):
        message_id = request.match_info["id"]
        if message_id not in self.places:
            raise Refusal(230110, "Action unavailable as the message has been deleted")
        self._admit_reader(self.places[message_id][0])
        if message_id in self._items:
            return {"data": {"items": self._items[message_id]}}
        text = next(each.text for each in self.sent if each.id == message_id)
        card = {"schema": "2.0", "body": {"elements": [{"tag": "markdown", "content": text}]}}
        if request.query.get("card_msg_content_type") != "user_card_content":
            card = {"elements": [[{"tag": "text", "text": "Upgrade your client to see this"}]]}
        item = {"message_id": message_id, "msg_type": "interactive"}
        item |= {"sender": {"id": APP_ID, "id_type": "app_id", "sender_type": "app"}}
        return {"data": {"items": [{**item, "body": {"content": json.dumps(card)}}]}}

    async def _history(self, request):
        """Of people's messages. A chat's holds only the first message of each topic."""
        query, size = request.query, int(request.query.get("page_size", 20))
        if query.get("container_id_type") not in ("chat", "thread") or not 0 < size <= 50:
            raise Refusal(230001, "Your request contains an invalid request parameter")
        by_topic, found, begun = query["container_id_type"] == "thread", [], set()
        for message_id, (chat, thread) in self.places.items():
            if (
                message_id in self._items
                and (thread if by_topic else chat) == query["container_id"]
            ):
                self._admit_reader(chat)
                if by_topic or not thread or thread not in begun:
                    found.append(self._items[message_id][0])
                begun.add(thread)
        newest_first = query.get("sort_type") == "ByCreateTimeDesc"
        found, token = found[::-1] if newest_first else found, query.get("page_token")
        rest = found[[f"{each['message_id']}+/=" for each in found].index(token) if token else 0 :]
        items = rest[:size]
        if query.get("with_sender_name") == "true":
            items = [each | {"sender": self._with_name(each["sender"])} for each in items]
        more = {"page_token": f"{rest[size]['message_id']}+/="} if rest[size:] else {}
        return {"data": {"items": items, "has_more": bool(more), **more}}

    def _with_name(self, sender):
        name = self.names.get(sender["id"])
        return sender | {"sender_name": name} if name else sender

    def _admit_reader(self, chat):
        if chat in self.groups and GROUP_SCOPE not in self.scopes:
            raise Refusal(230027, f"Lack of necessary permissions, ext=need scope: {GROUP_SCOPE}")

    async def _fetch(self, request):
        message_id, key = request.match_info["id"], request.match_info["key"]
        self.downloads.append(message_id)
        await self.until(lambda: message_id not in self.stalled)
        kinds = {item["msg_type"] for item in self._items.get(message_id, ())}
        if "merge_forward" in kinds and not self.opens_forwards:
            raise Refusal(234043, "Unsupported message type")
        if (resource := self._resources.get((message_id, key))) is None:
            raise Refusal(234003, "File not in message")
        if request.query.get("type") != resource.type:  # Only pictures have a type of their own.
            raise Refusal(234001, "Invalid request param")
        return resource

    async def _react(self, request):
        if request.match_info["id"] not in self.places:
            raise Refusal(231003, "The message is not found")
        emoji = (await request.json())["reaction_type"]["emoji_type"]
        if emoji not in ("Typing", "OnIt", "OK", "THUMBSUP", "DONE"):
            raise Refusal(231001, "reaction type is invalid")
        reaction = uuid.uuid4().hex
        self.reactions[reaction] = (request.match_info["id"], emoji)
        return {"data": {"reaction_id": reaction}}

    async def _unreact(self, request):
        if self.reactions.pop(request.match_info["reaction"], None) is None:
            raise Refusal(231011, "The request has an invalid reaction_id")
        return {}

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
        if chat in self.out_of_audience:
            raise Refusal(230013, "Bot has NO availability to this user")
        if chat in self.external_chats:
            raise Refusal(230027, "Lack of necessary permissions.")
        self._count(chat)
        if len(await request.read()) > BODY_BYTES.get(kind, 1024):
            raise Refusal(230025, "The length of the message content reaches its limit")
        recent = (earlier for earlier in self.sent if self.now() - earlier.at < 3600)
        message = next((earlier for earlier in recent if key and earlier.uuid == key), None)
        if message is None:
            message = Sent(f"om_{uuid.uuid4().hex}", chat, kind, "", key, thread, parent)
            message.at = self.now()
            self._fill(message, json.loads(body["content"]))
            message.notified = message.pings
            self.places[message.id] = (chat, thread)
            self.sent.append(message)
        if self.lose_answers:
            self.lose_answers -= 1
            request.transport.abort()
        return {"data": {"message_id": message.id, "chat_id": chat_id_of(chat)}}

    async def _edit(self, request):
        message = next((each for each in self.sent if each.id == request.match_info["id"]), None)
        if message is None or message.id not in self.places:
            raise Refusal(230011, "The message was withdrawn")
        if message.kind != "interactive" or message.entity:
            raise Refusal(230001, "This message is NOT a card of that kind")
        if self.now() - message.at > EDITABLE_SECONDS:
            raise Refusal(230031, "Message has expired when updating message")
        self._count(message.id)
        if len(await request.read()) > BODY_BYTES["interactive"]:
            raise Refusal(230025, "The length of the message content reaches its limit")
        face = self._face_of(json.loads((await request.json())["content"]))
        if not message.presses:  # The answer to a press puts back the card that was pressed.
            message.show(face)
        return {}

    def _count(self, chat):
        now = self.now()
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

    def _face_of(self, card):
        face = face_of(card, self._uploads)
        self._audit(face.text, face.notes, face.summary, *face.buttons)
        return face

    def _audit(self, *texts):
        if self.audits:
            audit(*texts)

    def _fill(self, message, content):
        if message.kind == "text":
            self._audit(content["text"])
            message.text = content["text"]
        elif message.kind != "interactive":
            upload = self._uploads[content["image_key" if message.kind == "image" else "file_key"]]
            if (message.kind == "audio") != (upload.file_type == "opus"):
                raise Refusal(230055, "The upload's type does not match the message's")
            message.text, message.data, message.duration = upload.name, upload.data, upload.duration
        elif content.get("type") == "card":
            entity = self.entities.get(content["data"]["card_id"])
            if entity is None or entity.message:
                raise Refusal(230099, "ErrCode: 200780; ErrMsg: card binding biz count over limit")
            entity.message, message.entity = message, entity
            message.show(self._face_of(entity.card))
        else:
            message.show(self._face_of(content))


def chat_id_of(receiver):
    """A message to a person lands in their direct chat."""
    return f"oc_with_{receiver}" if receiver.startswith("ou_") else receiver

"""Telegram's Bot API on loopback, with its limits and errors.

async with Telegram() as telegram:
    ...  # start the sensor with telegram.env
    await telegram.confirmed(telegram.say("hello"))
    [reply] = await telegram.until(lambda: telegram.shown(ANN["id"]))

A positive chat id is a person's direct chat, and a negative one a group.
"""

import asyncio
import itertools
import json
import math
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field

from aiohttp import web

from tests.fakes.telegram import rules
from tests.fakes.telegram.rules import Refusal, bad, flood, units

TOKEN = "7000000001:AAFk3mZq8Lw2Xv9Rt5Yb1Nc6Hd4Js0Pe-_u"
BOT = {"id": 7000000001, "is_bot": True, "first_name": "PurrCat", "username": "purr_cat_bot"}
GROUP = -1001000000001
ENTITY = re.compile(r"(?<!\S)(?:(/\w+(?:@\w+)?)|@\w+)", re.ASCII)
WEBHOOK = "can't use getUpdates method while webhook is active; use deleteWebhook to delete it"
RIVAL = "terminated by other getUpdates request; make sure that only one bot instance is running"


def person(number, name="Ann"):
    return {"id": number, "is_bot": False, "first_name": name}


ANN = person(1001)


def chat_of(number):
    if number > 0:
        return {"id": number, "type": "private", "first_name": "Ann"}
    return {"id": number, "type": "supergroup" if number < -(10**12) else "group", "title": "Team"}


@dataclass
class Sent:
    """A message of the bot's, as the chat sees it now."""

    chat: int
    id: int
    thread: int | None
    reply_to: int | None
    kind: str = "text"
    text: str = ""
    entities: list = field(default_factory=list)
    markup: dict | None = None
    name: str = ""
    content: bytes = b""
    earlier: list = field(default_factory=list)  # Its texts before each edit.
    rang: bool = True
    notified: list = field(default_factory=list)  # Whom it pinged when sent. An edit pings nobody.
    date: int = field(default_factory=lambda: int(time.time()))

    @property
    def buttons(self):
        rows = self.markup["inline_keyboard"] if self.markup else []
        return {button["text"]: button["callback_data"] for row in rows for button in row}

    def as_json(self):
        message = {"message_id": self.id, "from": BOT, "chat": chat_of(self.chat)}
        message["date"] = self.date
        more = {"text": self.text, "entities": self.entities, "reply_markup": self.markup}
        more |= {"message_thread_id": self.thread, "is_topic_message": bool(self.thread)}
        return message | {key: value for key, value in more.items() if value}


class Telegram:
    def __init__(self):
        self.updates = []  # Those not confirmed yet.
        self.next_update = 500_000
        self.sent, self.deleted = [], []
        self.calls = []  # (method, parameters, the answer's body)
        self.reactions = {}
        self.commands = []
        self.toasts = {}
        self.blocked = set()
        self.not_started = set()  # People who have never pressed Start.
        self.migrated = {}
        self.deleted_topics = set()
        self.refuses = lambda method, params: None  # May return a `Refusal`, or a web page.
        self.webhook = False
        self.privacy_mode = False
        self.administers = set()  # The groups of which the bot is an admin.
        self._allowed = None  # The kinds of update that the last poll to name any asked for.
        self.files = {}
        self.slow_files = {}  # A download waits for its file's event.
        self._faults = []
        self._numbers = defaultdict(lambda: itertools.count(1))
        self._times = defaultdict(list)
        self._live_drafts = {}  # By chat, when it goes off the screen.
        self._poll = None
        self._last_poll = None, -math.inf  # Its offset, and when it began.

    async def __aenter__(self):
        app = web.Application(client_max_size=60 << 20)
        app.router.add_route("*", "/bot{token}/{method}", self._serve)
        app.router.add_get("/file/bot{token}/files/{id}", self._download)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {"TELEGRAM_BOT_TOKEN": TOKEN, "TELEGRAM_API_BASE": self.url}
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def push(self, **update):
        if self._allowed and not update.keys() & self._allowed:
            return
        self.updates.append({"update_id": self.next_update, **update})
        self.next_update += 1

    def message(self, text="", sender=ANN, chat=None, thread=None, **more):
        """A person's message that is not sent. With an attachment, the text is its caption."""
        chat = chat or sender["id"]
        number = next(self._numbers[chat])
        message = {"message_id": number, "from": sender, "chat": chat_of(chat)}
        message["date"] = int(time.time())
        if thread:
            # Every message in a topic is marked as a reply to the topic's opening.
            opening = {**message, "message_id": thread, "from": BOT}
            opening["forum_topic_created"] = {"name": "Topic", "icon_color": 7322096}
            message |= {"message_thread_id": thread, "is_topic_message": True}
            message["reply_to_message"] = opening
        entities = [
            {
                "type": "bot_command" if found[1] else "mention",
                "offset": units(text[: found.start()]),
                "length": len(found[0]),
            }
            for found in ENTITY.finditer(text)
        ]
        attached = more.keys() & {"photo", "document", "voice", "audio", "video"}
        names = ("caption", "caption_entities") if attached else ("text", "entities")
        return message | {k: v for k, v in zip(names, (text, entities), strict=True) if v} | more

    def say(self, *args, **kwargs):
        message = self.message(*args, **kwargs)
        blocked = time.monotonic() < self._live_drafts.get(message["chat"]["id"], 0)
        assert not blocked, "under a live draft, the Android app has no Send button"
        if self._may_hear(message):
            self.push(message=message)
        return message

    def edit(self, message, text):
        self.push(edited_message=message | {"text": text, "edit_date": int(time.time())})

    def _may_hear(self, message):
        """In privacy mode a mere member gets only the commands and replies that are for it."""
        chat, text = message["chat"]["id"], message.get("text", "")
        if chat > 0 or chat in self.administers or not self.privacy_mode:
            return True
        is_reply = message.get("reply_to_message", {}).get("from") == BOT
        return is_reply or bool(re.match(rf"/\w+@{BOT['username']}", text))

    def file(self, content, **more):
        """The description of a file that a person has uploaded."""
        name = f"file{len(self.files)}"
        self.files[name] = content
        return {"file_id": name, "file_unique_id": name, "file_size": len(content), **more}

    def press(self, sent, label, sender=ANN):
        query = {"id": f"q{next(self._numbers['query'])}", "from": sender, "chat_instance": "1"}
        query |= {"message": sent.as_json(), "data": sent.buttons[label]}
        self.push(callback_query=query)
        return query

    def fail(self, method, error, chat=None, after=0):
        """Refuse one call of a method, when `after` more of them have been let through."""
        self._faults.append([method, chat, after, error])

    def shown(self, chat):
        return [sent for sent in self.sent if sent.chat == chat]

    def asked(self, method, chat=None):
        return [p for m, p, _ in self.calls if m == method and chat in (None, p.get("chat_id"))]

    async def until(self, condition):
        async with asyncio.timeout(120):
            while not (result := condition()):
                await asyncio.sleep(0.01)
        return result

    def holds(self, event):
        return any(event in update.values() for update in self.updates)

    async def confirmed(self, event):
        await self.until(lambda: not self.holds(event))

    async def _serve(self, request):
        method = request.match_info["method"]
        if request.content_type == "application/json":
            params = await request.json()
        else:
            form = {**request.query, **await request.post()}
            params = {key: _from_form(value) for key, value in form.items()}
        assert "parse_mode" not in params, "only explicit entities are modelled"
        try:
            if isinstance(verdict := self.refuses(method, params), web.Response):
                return verdict
            if verdict:
                raise verdict
            body = {"ok": True, "result": await self._call(request, method, params)}
        except Refusal as refusal:
            body = refusal.body
        self.calls.append((method, params, body))
        return web.json_response(body, status=body.get("error_code", 200))

    async def _call(self, request, method, params):
        if request.match_info["token"] != TOKEN:
            raise Refusal(401, "Unauthorized")
        handler = getattr(self, f"_on_{method}", None)
        if handler is None:
            raise Refusal(404, "Not Found")
        if "chat_id" in params:
            self._check_chat(params)
        for fault in self._faults:
            if fault[0] == method and fault[1] in (None, params.get("chat_id")):
                fault[2] -= 1
                if fault[2] == -1:
                    raise fault[3]
        result = handler(params)
        return await result if asyncio.iscoroutine(result) else result

    def _check_chat(self, params):
        chat = params["chat_id"] = int(params["chat_id"])
        if chat in self.blocked:
            raise Refusal(403, "Forbidden: bot was blocked by the user")
        if chat in self.not_started:
            raise Refusal(403, "Forbidden: bot can't initiate conversation with a user")
        if new := self.migrated.get(chat):
            raise bad("group chat was upgraded to a supergroup chat", migrate_to_chat_id=new)
        if params.get("message_thread_id") in self.deleted_topics:
            raise bad("message thread not found")

    def _count(self, chat):
        """One a second to a chat, over three seconds: Telegram lets a short burst through."""
        now = time.monotonic()
        limits = [(chat, 3, 3), ("all", 30, 1), *([(chat, 20, 60)] if chat < 0 else [])]
        for key, calls, seconds in limits:
            times = self._times[key]
            if len(times) >= calls and (left := times[-calls] + seconds - now) > 0:
                raise flood(math.ceil(left))
        self._times[chat].append(now)
        self._times["all"].append(now)

    def _on_getMe(self, _):
        return BOT | {"can_join_groups": True, "can_read_all_group_messages": not self.privacy_mode}

    def _on_getChatMember(self, params):
        is_admin = params["user_id"] == BOT["id"] and params["chat_id"] in self.administers
        return {"status": "administrator" if is_admin else "member", "user": BOT}

    async def _on_getUpdates(self, params):
        if self.webhook:
            raise Refusal(409, f"Conflict: {WEBHOOK}")
        mine = self._poll = object()
        self._allowed = set(params.get("allowed_updates", self._allowed or ()))
        offset, now = params.get("offset", 0), time.monotonic()
        limit, timeout = min(params.get("limit", 100), 100), params.get("timeout", 0)
        # The server throttles a client that repeats its offset.
        since = now - self._last_poll[1] if offset == self._last_poll[0] else math.inf
        limit, timeout = 1 if since < 0.5 else limit, max(timeout, 3) if since < 3 else timeout
        self._last_poll = offset, now
        self.updates = [u for u in self.updates if u["update_id"] >= offset]
        while not self.updates and time.monotonic() < now + timeout:
            await asyncio.sleep(0.01)
            if self._poll is not mine:
                raise Refusal(409, f"Conflict: {RIVAL}")
        return self.updates[:limit]

    def _on_getFile(self, params):
        name = params["file_id"]
        if name not in self.files:
            raise bad("invalid file_id")
        if len(self.files[name]) > 20 << 20:
            raise bad("file is too big")
        return {"file_id": name, "file_unique_id": name, "file_path": f"files/{name}"}

    async def _download(self, request):
        name = request.match_info["id"]
        if request.match_info["token"] != TOKEN or name not in self.files:
            raise web.HTTPNotFound
        if name in self.slow_files:
            await self.slow_files[name].wait()
        return web.Response(body=self.files[name])

    def _add(self, params, **content):
        chat = params["chat_id"]
        if markup := params.get("reply_markup"):
            rules.check_keyboard(markup)
        self._count(chat)
        self._live_drafts.pop(chat, None)
        content["rang"] = not params.get("disable_notification")
        reply_to = params.get("reply_parameters", {}).get("message_id")
        number, thread = next(self._numbers[chat]), params.get("message_thread_id")
        self.sent.append(Sent(chat, number, thread, reply_to, markup=markup, **content))
        return self.sent[-1].as_json()

    def _on_sendMessage(self, params):
        text, entities = params.get("text", ""), params.get("entities", [])
        rules.check_text(text, entities)
        notified = rules.pinged(text, entities)
        return self._add(params, text=text, entities=entities, notified=notified)

    def _upload(self, kind, params):
        name, content = params[kind]
        rules.check_upload(kind, content)
        if "caption" in params:
            rules.check_text(str(params["caption"]), params.get("caption_entities", []), 1024)
        return self._add(params, kind=kind, name=name, content=content)

    def _on_sendPhoto(self, params):
        return self._upload("photo", params)

    def _on_sendVoice(self, params):
        return self._upload("voice", params)

    def _on_sendDocument(self, params):
        return self._upload("document", params)

    def _on_sendMessageDraft(self, params):
        self._live_drafts[params["chat_id"]] = time.monotonic() + 30
        return True

    def _find(self, params, verb):
        for sent in self.shown(params["chat_id"]):
            if sent.id == params["message_id"]:
                return sent
        raise bad(f"message to {verb} not found")

    def _on_editMessageText(self, params):
        sent = self._find(params, "edit")
        new = params["text"], params.get("entities", []), params.get("reply_markup")
        rules.check_text(*new[:2])
        if new[2]:
            rules.check_keyboard(new[2])
        if new == (sent.text, sent.entities, sent.markup):
            raise bad("message is not modified: specified new message content is the same")
        self._count(sent.chat)
        sent.earlier.append(sent.text)
        sent.text, sent.entities, sent.markup = new
        return sent.as_json()

    def _on_editMessageReplyMarkup(self, params):
        sent = self._find(params, "edit")
        return self._on_editMessageText({**params, "text": sent.text, "entities": sent.entities})

    def _on_deleteMessage(self, params):
        self.deleted.append(self._find(params, "delete"))
        self.sent.remove(self.deleted[-1])
        return True

    def _on_setMessageReaction(self, params):
        emoji = [reaction["emoji"] for reaction in params.get("reaction", [])]
        if set(emoji) - set("👍👀🤔"):
            raise bad("REACTION_INVALID")
        self.reactions[params["chat_id"], params["message_id"]] = emoji
        return True

    def _on_sendChatAction(self, _):
        return True

    def _on_answerCallbackQuery(self, params):
        if params["callback_query_id"] in self.toasts:
            raise bad("query is too old and response timeout expired or query ID is invalid")
        if len(params.get("text", "")) > 200:
            raise bad("MESSAGE_TOO_LONG")
        self.toasts[params["callback_query_id"]] = params.get("text", "")
        return True

    def _on_setMyCommands(self, params):
        rules.check_commands(params["commands"])
        self.commands = params["commands"]
        return True


def _from_form(value):
    if isinstance(value, web.FileField):
        return value.filename, value.file.read()
    try:
        return json.loads(value)
    except ValueError:
        return value

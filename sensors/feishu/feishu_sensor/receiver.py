"""Turns Feishu's events into messages and presses, and downloads their files."""

import asyncio
import json
import logging
import mimetypes
from dataclasses import dataclass, replace
from functools import partial

from feishu_sensor.api import Api
from feishu_sensor.buttons import Buttons
from feishu_sensor.chats import Chats
from feishu_sensor.client import IN_A_FORWARD, TOO_LARGE
from feishu_sensor.connection import Connection
from feishu_sensor.health import AppHealth
from feishu_sensor.people import People, is_colleague
from feishu_sensor.talk import FeishuTalk
from feishu_sensor.text import PASSED_ON, Content, Reading, mentioned, seconds_of
from sensorkit import File, Json, Origin, Person, Unread
from sensorkit.messenger import Attachment, Inbox, Incoming, Receiver, Refused, optional
from sensorkit.tasks import spawn

SUFFIXES = {"audio": ".ogg", "media": ".mp4"}

log = logging.getLogger(__name__)


@dataclass
class FeishuReceiver(Receiver):
    connection: Connection
    api: Api
    health: AppHealth
    chats: Chats
    people: People
    talk: FeishuTalk
    buttons: Buttons
    timezone: str
    _has_checked_scopes = False

    async def receive(self, inbox: Inbox) -> None:
        await self.connection.hold(partial(self._route, inbox))

    async def download(self, attachment: Attachment, most: int) -> File | Unread:
        name, kind = attachment.name, attachment.kind
        try:
            content, mime = await self.api.download(attachment, most)
        except Refused as refusal:
            if refusal.code not in (IN_A_FORWARD, TOO_LARGE):
                raise
            return Unread(name, "too_large" if refusal.code == TOO_LARGE else "forwarded")
        if kind != "file" and "." not in name:
            name += SUFFIXES.get(kind) or mimetypes.guess_extension(mime) or ""
        return File(name, "audio/ogg" if kind == "audio" else mime, content)

    async def name_of(self, origin: Origin, *, known: bool) -> str:
        # Once a start, since a scope for hearing that is missing gives no error, only silence.
        if known and not self._has_checked_scopes:
            self._has_checked_scopes = True
            await asyncio.wait([spawn(self._check_scopes())], timeout=1)
        for_talk = origin.chat_type == "group" and not origin.mentioned
        if not for_talk:
            self.people.note_asker(origin)
        return await self.people.name_of(origin.sender_id, for_talk=for_talk)

    async def group_name(self, origin: Origin) -> str:
        return await self.people.group_name(origin.chat_id)

    async def _check_scopes(self) -> None:
        with optional("list the app's scopes"):
            if granted := await self.api.scopes():
                await self.health.compare_scopes(granted)

    async def _route(self, inbox: Inbox, payload: bytes) -> Json | None:
        try:
            envelope = json.loads(payload)
            header, event = envelope.get("header") or {}, envelope.get("event")
        except (ValueError, AttributeError) as error:
            log.warning("Ignored an event that cannot be read: %r", error)
            return None
        match header.get("event_type"):
            case "im.message.receive_v1":
                await self._hear(inbox, header, event)
            case "im.message.updated_v1":
                await self._hear(inbox, header, event, is_edit=True)
            case "im.message.recalled_v1" if event and event.keys() >= {"chat_id", "message_id"}:
                await inbox.recall(event["chat_id"], event["message_id"])
            case "card.action.trigger":
                return await self.buttons.hear(inbox, header, event)
        return None

    async def _hear(
        self, inbox: Inbox, header: Json, event: Json, *, is_edit: bool = False
    ) -> None:
        """Pass a message on. If that takes over 3 s Feishu sends it again, which is dropped."""
        try:
            message, sender = event["message"], event["sender"]
            # Answering another bot could start a loop.
            if sender["sender_type"] != "user" or message["message_type"] == "system":
                return
            origin = Origin(
                message_id=message["message_id"],
                chat_id=message["chat_id"],
                sender_id=sender["sender_id"]["open_id"],
                chat_type="direct" if message["chat_type"] == "p2p" else "group",
                thread_id=message.get("thread_id") or None,
                sent_at=seconds_of(message.get("create_time")),
                colleague=is_colleague(header, sender),
            )
            names = {open_id: name for _, open_id, name in mentioned(message.get("mentions"))}
        except (LookupError, TypeError) as error:
            log.warning("Ignored a message that cannot be read: %r", error)
            return
        self.health.arrived("message")
        own_id = await self.people.own_id(ask=bool(names))
        kind, body = message["message_type"], message.get("content", "")
        name = names.get(origin.sender_id) or self.people.remembered(origin.sender_id)
        origin = replace(origin, mentioned=own_id in names, sender_name=name)
        mentions, words = message.get("mentions"), self.health.words
        reading = partial(Reading, origin.message_id, mentions, own_id, words, self.timezone)
        parent = message.get("parent_id") or None
        heard = _for_the_bot(reading(), origin, kind, body, parent)
        if is_edit or not (is_addressed := inbox.is_addressed(heard)):
            heard, is_addressed = reading().as_talk(origin, kind, body, parent), False
        self.chats.note(origin, is_addressed=is_addressed)
        for person, name in names.items():
            (self.people.learn if is_addressed else self.people.overhear)(person, name)
        # A mention of everyone may come to an app that hears nothing else.
        if origin.chat_type == "group" and not (is_edit or origin.mentioned or "@_all" in body):
            self.talk.note_pushed(origin.chat_id)
        others = [Person(*each) for each in names.items() if each[0] != own_id]
        heard = replace(heard, mentions=others)
        await (inbox.correct(heard) if is_edit else inbox.hear(heard))


def _for_the_bot(
    reading: Reading, origin: Origin, kind: str, body: str, parent: str | None
) -> Incoming:
    """Read a message, with references to all that it quotes or passes on."""
    # All of a topic's messages reply to its first.
    content, references = Content(), [parent] if parent and not origin.thread_id else []
    if kind in PASSED_ON:
        references.append(origin.message_id)
    else:
        content = reading.content(kind, body)
    return Incoming(
        origin,
        content.text,
        content.attachments,
        reply_to=parent,
        references=references,
        thread_root=origin.thread_id and parent,
    )

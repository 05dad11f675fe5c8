"""Turns Telegram's updates into messages and presses, and downloads their files."""

import asyncio
import logging
from dataclasses import dataclass, field, replace
from functools import partial

from sensorkit import File, Json, Target, Unread
from sensorkit.catalogue import Catalogue
from sensorkit.messenger import (
    Attachment,
    Inbox,
    Incoming,
    Listening,
    Quoted,
    Receiver,
    Refused,
    aside,
)
from sensorkit.recent import Recent
from telegram_sensor import reading
from telegram_sensor.api import Api, says
from telegram_sensor.buttons import Buttons
from telegram_sensor.chats import Chats
from telegram_sensor.polling import Polling
from telegram_sensor.sender import TelegramSender

# Seconds for the rest of an album to arrive, each picture as a message of its own.
ALBUM = 1
KEPT = ("photo", "document", "video")
UNREADABLE = (ValueError, LookupError, TypeError, AttributeError)

log = logging.getLogger(__name__)


@dataclass
class TelegramReceiver(Receiver, Listening):
    polling: Polling
    api: Api
    words: Catalogue
    me: Json
    chats: Chats
    buttons: Buttons
    sender: TelegramSender
    file_bytes: int
    _albums: Recent = field(default_factory=partial(Recent, "albums", capacity=100))

    async def receive(self, inbox: Inbox) -> None:
        await self.polling.poll(partial(self._route, inbox), partial(self._is_wanted, inbox))

    async def download(self, attachment: Attachment, most: int) -> File | Unread:
        try:
            found = await self.api.call("getFile", file_id=attachment.key)
        except Refused as refusal:
            if not says(refusal, "too big"):
                raise
            return Unread(attachment.name, "too_large")
        content = await self.api.download(found.get("file_path", ""), most)
        return File(attachment.name, attachment.mime, content)

    async def obstacle(self, chat: str) -> str:
        if (await self.api.call("getMe")).get("can_read_all_group_messages"):
            return ""
        where = self.chats.address(Target(chat))
        member = await self.api.call("getChatMember", chat_id=where, user_id=self.me["id"])
        return "" if member["status"] == "administrator" else self.words("privacy_mode")

    def _is_wanted(self, inbox: Inbox, update: Json) -> bool:
        """Say whether an update is more than the talk of a group that is not listened to."""
        if "callback_query" in update:
            return True
        try:
            if not (heard := self._read(update.get("message") or update["edited_message"])):
                return False
        except UNREADABLE:
            return False
        is_addressed = "message" in update and inbox.is_addressed(heard)
        return is_addressed or inbox.listens(heard.origin.chat_id)

    async def _route(self, inbox: Inbox, update: Json) -> None:
        try:
            if "message" in update:
                await self._hear(inbox, update["message"])
            elif (edited := update.get("edited_message")) and (heard := self._read(edited)):
                await inbox.correct(heard)
            elif query := update.get("callback_query"):
                await self._press(inbox, query)
        except UNREADABLE:
            log.exception("Ignored update %s, which cannot be read", update["update_id"])

    async def _hear(self, inbox: Inbox, message: Json) -> None:
        chat = message["chat"]["id"]
        if message.keys() & {"migrate_to_chat_id", "migrate_from_chat_id"}:
            old, new = (message.get(f"migrate_{way}_chat_id", chat) for way in ("from", "to"))
            self.chats.moved(old, new)
        elif heard := self._read(message):
            origin = heard.origin
            is_caption = heard.text and not heard.is_command and "media_group_id" in message
            if is_caption and (origin.mentioned or origin.chat_type == "direct"):
                # It comes with the first picture, but would start the turn without the rest.
                await inbox.hear(replace(heard, text=""))
                await asyncio.sleep(ALBUM)
                origin = replace(origin, message_id=f"{origin.message_id}+caption")
                heard = Incoming(origin, heard.text)
            await inbox.hear(heard)

    def _read(self, message: Json) -> Incoming | None:
        """Read a person's message. None for any other, and for a command to another bot."""
        # Answering another bot, or a channel's post in its discussion group, could start a loop.
        by_bot = "sender_chat" not in message and message["from"]["is_bot"]
        if by_bot or message.get("is_automatic_forward"):
            return None
        is_forward = "forward_origin" in message
        said = ("", False) if is_forward else reading.addressed(message, self.me)
        if said is None or not self._content(message):
            return None
        (text, named), parent = said, reading.replied_to(message)
        album = message.get("media_group_id", "")
        mentioned = named or self._is_mine(parent) or bool(self._albums.get(album))
        if album and mentioned:
            self._albums.put(album, "addressed")
        origin = self.chats.origin(message, message["message_id"], *reading.speaker(message))
        files = reading.attachments_of(message, self.file_bytes)
        quotes = [] if text.startswith("/") else self._quoted(message)
        reply_to = None
        # Only their own words may fill in a field, and no description.
        if parent and (text or not self._is_mine(parent)):
            reply_to = self.chats.message_name(message["chat"]["id"], parent["message_id"])
        if is_forward:
            quotes.append(Quoted(reading.author(message), self._content(message)))
        elif not (text := text or reading.described(message, self.words)) and quotes:
            # A quote alone would wait for words that are not going to follow.
            text = "" if files or quotes[0].attachments else self.words("only_mention")
        origin = replace(origin, mentioned=mentioned, sent_at=message["date"])
        keepable = [each for each in files if each.kind in KEPT]
        others = [] if is_forward else reading.mentioned(message, self.me)
        return Incoming(origin, text, files, reply_to, quotes, keepable=keepable, mentions=others)

    def _quoted(self, message: Json) -> list[Quoted]:
        if not (parent := reading.replied_to(message) or message.get("external_reply")):
            return []
        text = message.get("quote", {}).get("text") or self._content(parent)
        own = self._is_mine(parent)
        files = [] if own else reading.attachments_of(parent, self.file_bytes)
        return [Quoted(reading.author(parent), text, files, own)]

    def _content(self, message: Json) -> str:
        """Put a whole message into words. Empty for a service message, such as a joining."""
        kind = reading.attached_to(message)
        text = reading.text_of(message) or reading.described(message, self.words)
        attachment = self.words("attachment", kind=kind) if kind else ""
        return f"{attachment} {text}".strip()

    def _is_mine(self, message: Json) -> bool:
        return bool(message.get("from", {}).get("id") == self.me["id"])

    async def _press(self, inbox: Inbox, query: Json) -> None:
        def toast(text: str = "") -> None:
            answer = self.api.call("answerCallbackQuery", callback_query_id=query["id"], text=text)
            aside("end the spinner on a button", answer)

        message, choice = query.get("message"), self.buttons.choice(query.get("data", ""))
        if not (message and choice):
            toast(self.words.to(str(message["chat"]["id"]) if message else "")("expired"))
            return
        card = self.chats.message_name(message["chat"]["id"], message["message_id"])
        who = query["from"]
        origin = self.chats.origin(message, f"query{query['id']}", who["id"], reading.name_of(who))
        receipt = await inbox.press(card, choice.command, origin, once=choice.picker)
        words = self.words.to(origin.chat_id)
        toast("" if receipt else words("already_chosen"))
        if choice.picker and receipt and receipt.outcome in ("obeyed", "turn"):
            rows = message.get("reply_markup", {}).get("inline_keyboard", [])
            labels = {key.get("callback_data"): key["text"] for row in rows for key in row}
            label = labels.get(query["data"], choice.command)
            verdict = words("chosen", name=origin.sender_name, label=label)
            aside("settle a picker", self.sender.settle(Target(origin.chat_id), message, verdict))

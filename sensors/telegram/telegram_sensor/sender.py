"""Sends, edits, deletes and reacts to messages, each in the best form that Telegram takes.

Telegram's own drafts (`sendMessageDraft`) are not used: while one is live, the Android app has no
Send button, so nobody could add to the turn, answer its question or send a command.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from sensorkit import Button, Delivery, Draft, File, Json, Origin, Target, Undeliverable
from sensorkit.catalogue import Catalogue
from sensorkit.courier import Courier
from sensorkit.messenger import Outgoing, Refused, Sender, TryLater
from sensorkit.messenger.mentions import marked
from telegram_sensor.api import Api, Moved, says
from telegram_sensor.buttons import Buttons
from telegram_sensor.chats import Chats, is_group, topic
from telegram_sensor.markdown import Piece, last_piece, pieces

PHOTO_BYTES = 10 << 20
PHOTO_TYPES = {"image/png", "image/jpeg", "image/webp"}
TOOL_CHARACTERS = 200
# A preview would have Telegram fetch whatever address a model writes.
NO_PREVIEW = {"is_disabled": True}
NOT_STARTED = ("can't initiate conversation", "chat not found")
SEEN = [{"type": "emoji", "emoji": "👀"}]


@dataclass(frozen=True)
class Text:
    piece: Piece
    buttons: Sequence[Button] = ()
    # A bare one is in no topic, quotes nothing, and has its buttons' commands spelt out.
    form: Literal["formatted", "plain", "bare"] = "formatted"
    draft: Draft | None = None


@dataclass(frozen=True)
class Upload:
    file: File
    kind: Literal["voice", "photo", "document"]


Content = Text | Upload


@dataclass
class TelegramSender(Sender[Content]):
    api: Api
    words: Catalogue
    chats: Chats
    buttons: Buttons
    courier: Courier

    def render(self, delivery: Delivery) -> list[Content]:
        if not re.fullmatch(r"-?[0-9]+", delivery.target.chat_id):
            raise Undeliverable("that is not the id of a Telegram chat")
        if file := delivery.file:
            is_photo = file.mime in PHOTO_TYPES and len(file.content) <= PHOTO_BYTES
            return [Upload(file, "voice" if file.voice_ms else "photo" if is_photo else "document")]
        words = self.words.to(delivery.target.chat_id)
        hint = f"\n\n{words('field', hint=delivery.field.label)}" if delivery.field else ""
        parts = pieces(marked(delivery) + hint, delivery.mentions)
        parts = parts or ([Piece("…")] if delivery.buttons else [])
        return [Text(part, delivery.buttons if part is parts[-1] else ()) for part in parts]

    def render_draft(self, draft: Draft) -> Content:
        """Show the end of the reply so far, and under it the tool in progress."""
        shown, tool = last_piece(draft.text), draft.tool[:TOOL_CHARACTERS]
        piece = shown.followed_by(f"⚙ {tool}" if tool else "" if shown.text else "…")
        return Text(piece, draft.buttons, draft=draft)

    async def send(self, message: Outgoing[Content]) -> str:
        content, target, asked = message.content, message.target, message.target.reply_to
        if isinstance(content, Upload):
            method, params = f"send{content.kind.title()}", _file(content)
        else:
            method, params = "sendMessage", self._text(content, message.delivery)
            if content.draft and not is_group(target.chat_id):
                params["disable_notification"] = True
            elif content.draft and content.draft.answers and content.form != "bare":
                asked = asked or content.draft.answers[-1]
        quoted = self.chats.message_number(target, asked)
        if quoted and is_group(target.chat_id) and not message.number:
            params["reply_parameters"] = {"message_id": quoted, "allow_sending_without_reply": True}
        sent = await self._call(method, target, message_thread_id=topic(target), **params)
        return self.chats.message_name(self.chats.address(target), sent["message_id"])

    async def edit(self, message_id: str, message: Outgoing[Content]) -> None:
        assert isinstance(message.content, Text)
        if not (number := self.chats.message_number(message.target, message_id)):
            raise Refused(400, "it was sent by another bot, or before the group was a supergroup")
        await self._edit(message.target, number, self._text(message.content, message.delivery))

    async def delete(self, target: Target, message_id: str) -> None:
        if number := self.chats.message_number(target, message_id):
            await self._call("deleteMessage", target, message_id=number)

    async def mark(self, origin: Origin) -> str:
        """Show that a message was seen: by a reaction, or as typing where reactions are off."""
        if origin.message_id.endswith("+caption"):  # Its picture has the mark.
            return ""
        target = Target(origin.chat_id, origin.thread_id)
        try:
            await self._react(target, origin.message_id, SEEN)
        except Refused:
            where = {"chat_id": self.chats.address(target), "message_thread_id": topic(target)}
            await self.api.call("sendChatAction", action="typing", **where)
            return ""
        return "on"

    async def unmark(self, target: Target, message_id: str, mark: str) -> None:
        await self._react(target, message_id, [])

    async def settle(self, target: Target, message: Json, verdict: str) -> None:
        """Take a picker's buttons off, and add who chose what."""
        piece = Piece(message.get("text", ""), message.get("entities", ())).followed_by(verdict)
        params = self._text(Text(piece), Delivery("", target))
        edit = partial(self._edit, target, message["message_id"], params)
        await self.courier.persist(target.chat_id, edit)

    def plainer(self, message: Outgoing[Content], refusal: Refused) -> list[Outgoing[Content]]:
        content, target = message.content, message.target
        outside = replace(message, target=Target(target.chat_id))
        if target.thread_id and says(refusal, "thread not found", "topic_"):
            return [outside]
        if isinstance(content, Upload):
            if content.kind != "document":
                return [replace(message, content=Upload(content.file, "document"))]
            is_placed = target.thread_id or (target.reply_to and is_group(target.chat_id))
            return [outside] if is_placed else []
        if content.form == "bare":
            return []
        if content.form == "formatted":
            text = replace(content, form="plain")
        else:
            spelt = (f"{each.label}: {each.command}" for each in content.buttons)
            piece = Piece("\n".join([content.piece.text, *spelt]))
            message, text = outside, Text(piece, (), "bare", content.draft)
        parts = text.piece.plain()  # With its links spelt out, it may no longer fit one message.
        forms = []
        for number, part in enumerate(parts):
            form = replace(text, piece=part, buttons=text.buttons if part is parts[-1] else ())
            key = f"{message.key}-plain-{number}"
            forms.append(replace(message, content=form, key=key, number=message.number + number))
        return forms

    def _text(self, text: Text, delivery: Delivery) -> Json:
        markup = self.buttons.keyboard(text.buttons, picker=not delivery.key)
        return vars(text.piece) | {"reply_markup": markup, "link_preview_options": NO_PREVIEW}

    async def _edit(self, target: Target, number: int, params: Json) -> None:
        try:
            await self._call("editMessageText", target, message_id=number, **params)
        except Refused as refusal:
            if not says(refusal, "not modified"):
                raise

    async def _react(self, target: Target, message_id: str, reaction: list[dict[str, str]]) -> None:
        if number := self.chats.message_number(target, message_id):
            where = {"chat_id": self.chats.address(target), "message_id": number}
            await self.api.call("setMessageReaction", reaction=reaction, **where)

    async def _call(self, method: str, target: Target, **params: Any) -> Any:
        chat = self.chats.address(target)
        try:
            return await self.api.call(method, chat_id=chat, **params)
        except Moved as moved:
            self.chats.moved(chat, moved.to)
            raise TryLater("the group has become a supergroup") from None
        except Refused as refusal:
            if is_group(target.chat_id) or not says(refusal, *NOT_STARTED):
                raise
            raise Refused(refusal.code, self.words("not_started"), final=True) from None


def _file(upload: Upload) -> Json:
    duration = {"duration": -(-upload.file.voice_ms // 1000)} if upload.kind == "voice" else {}
    return {upload.kind: upload.file, **duration}

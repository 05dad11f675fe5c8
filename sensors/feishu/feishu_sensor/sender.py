"""Sends and edits cards, plain text as the last resort, pictures, voice notes and files."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from feishu_sensor import cards
from feishu_sensor.api import Api, Message
from feishu_sensor.audit import REFUSED, Audit, withheld
from feishu_sensor.buttons import Buttons
from feishu_sensor.chats import Chats
from feishu_sensor.health import AppHealth
from feishu_sensor.pictures import Edit, Pictures
from feishu_sensor.streams import Streams
from sensorkit import Button, Delivery, Json, Target, Withheld
from sensorkit.messenger import STALLED, Outgoing, Refused, Sender, TryLater
from sensorkit.messenger.mentions import marked, unmarked

IMAGE_BYTES = 10 << 20
IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp"}
CARD = "interactive"


@dataclass
class Piece:
    """What one message holds. A file's `body` is empty until it is uploaded."""

    kind: str
    body: Json
    audit: Audit
    markdown: str = ""
    buttons: Sequence[Button] = ()  # With the field, as plain text would spell them out.


@dataclass
class FeishuSender(Sender[Piece]):
    api: Api
    health: AppHealth
    chats: Chats
    buttons: Buttons
    streams: Streams
    pictures: Pictures = field(default_factory=Pictures)

    def render(self, delivery: Delivery) -> list[Piece]:
        audit, entry = Audit.of(delivery), delivery.field
        if file := delivery.file:
            is_picture = file.mime in IMAGE_TYPES and len(file.content) <= IMAGE_BYTES
            kind = "audio" if file.voice_ms else "image" if is_picture else "file"
            return [Piece(kind, {}, audit)]
        submit = self.health.words.to(delivery.target.chat_id)("send")
        below = cards.controls(delivery.buttons, entry, delivery.target.thread_id, submit)
        if entry and delivery.form:
            submits = delivery.buttons or [Button(submit, entry.command)]
            below = cards.form(delivery.form, submits, delivery.target.thread_id)
        # Feishu tells only the person who pressed of error 200340, so a card must explain it.
        if below and (hint := self.health.doubt("press", "buttons_hint")):
            below.append(cards.note(hint))
        *first, last = cards.pieces(marked(delivery), below) or ["…"]
        card = partial(cards.card, mentions=delivery.mentions)
        typed = [Button(entry.label, f"{entry.command} …")] if entry else []
        return [
            *(Piece(CARD, card(each), audit, each) for each in first),
            Piece(CARD, card(last, below), audit, last, [*delivery.buttons, *typed]),
        ]

    @contextlib.asynccontextmanager
    async def delivering(
        self, delivery: Delivery, contents: Sequence[Piece]
    ) -> AsyncIterator[None]:
        if not delivery.file:
            self.pictures.forget(delivery.target.chat_id)
        yield
        if hidden := contents[0].audit.hidden:
            raise Withheld(withheld(sorted(hidden), self.health.words))

    async def send(self, message: Outgoing[Piece]) -> str:
        piece, target = message.content, message.target
        if (file := message.delivery.file) and not piece.body:
            piece.body = await self.api.upload(piece.kind, file)
            if await self.pictures.place(target.chat_id, file.name, piece.body.get("image_key")):
                return ""
        sent = Message(piece.kind, piece.body, message.key, piece.audit)
        message_id = await self.chats.send(target, sent)
        if piece.kind == CARD:
            if piece.buttons and not message.delivery.key:
                self.buttons.note_picker(
                    message_id, unmarked(piece.markdown, message.delivery.mentions)
                )
            await self._expect(message, partial(self.api.edit, message_id, audit=piece.audit))
        return message_id

    async def edit(self, message_id: str, message: Outgoing[Piece]) -> None:
        piece, target, key = message.content, message.target, message.delivery.key or ""
        if piece.kind != CARD:
            raise Refused(400, "only a card can take the place of a card")
        if await self.streams.answer(target, key, message_id, piece.body, piece.audit):
            edit: Edit = partial(self.streams.revise, target, key, audit=piece.audit)
        else:
            await self.buttons.until_editable(message_id)
            await (edit := partial(self.api.edit, message_id, audit=piece.audit))(piece.body)
        await self._expect(message, edit)

    def plainer(self, message: Outgoing[Piece], refusal: Refused) -> list[Outgoing[Piece]]:
        piece = message.content
        # What has stalled may have arrived all the same, and then its key drops the plainer form.
        key = message.key if refusal.code == STALLED else f"{message.key}-plain"
        if piece.kind in ("audio", "image"):
            return [replace(message, content=Piece("file", {}, piece.audit), key=key)]
        if piece.kind != CARD or refusal.code == REFUSED:  # To an audit, plain text says the same.
            return []
        plain = cards.plain(piece.markdown, piece.buttons, message.delivery.mentions)
        return [replace(message, content=Piece("text", plain, piece.audit), key=key)]

    def chat_of(self, chat_id: str) -> str:
        return self.chats.chat_of(chat_id)

    async def probe(self, target: Target) -> bool:
        """Make a cheap call, since the long connection outlives an outage of the API."""
        try:
            with contextlib.suppress(Refused):
                await self.api.history(target.chat_id, None, "", 1)
        except TryLater:
            return False
        return True

    async def _expect(self, message: Outgoing[Piece], edit: Edit) -> None:
        if not message.content.buttons:  # A card with buttons will change, and lose its pictures.
            chat, mentions = message.target.chat_id, message.delivery.mentions
            await self.pictures.expect(chat, message.content.markdown, mentions, edit)

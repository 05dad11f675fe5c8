"""Deliveries out: cards, plain text as the last resort, pictures, voice notes and files."""

import asyncio
import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import feishu_cards
from feishu_chats import UNREACHABLE
from feishu_client import Refused
from feishu_parts import Parts
from feishu_pictures import Edit, Pictures
from feishu_presses import Presses
from feishu_streams import Streams, slot_of
from sensorkit import Button, Delivery, File, Json, Target, TurnEnd, Undeliverable
from sensorkit.courier import Courier
from sensorkit.recent import Recent

IMAGE_BYTES = 10 << 20
FILE_BYTES = 30 << 20
IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Piece:
    """One card of a delivery. The last has the buttons: as elements, and for plain text."""

    number: int
    markdown: str
    below: Sequence[Json] = ()
    buttons: Sequence[Button] = ()


class Sender:
    def __init__(self, parts: Parts, presses: Presses, streams: Streams) -> None:
        self._parts = parts
        self._presses = presses
        self._streams = streams
        self._courier = Courier(parts.pacer)
        self._pictures = Pictures()
        self._keyed = Recent("keyed")  # A key's place and a piece's number -> message id

    async def deliver(self, delivery: Delivery) -> None:
        if not delivery.target.chat_id:
            raise Undeliverable(
                "no chat to write to: nobody has spoken, and FEISHU_CHAT_ID is empty"
            )
        if delivery.file:
            await self._deliver_file(delivery, delivery.file)
        else:
            await self._deliver_text(delivery)
        if delivery.stop:  # A restart may lose the turn's end, but not this.
            self._parts.seen.take_off(delivery.answers)

    async def end(self, turn: TurnEnd) -> None:
        self._parts.seen.take_off(turn.answers)
        if turn.key:
            await self._streams.close(turn.target, turn.key, answered=turn.moved)

    async def _deliver_text(self, delivery: Delivery) -> None:
        target, field = delivery.target, delivery.field
        self._pictures.forget(target.chat_id)
        below = feishu_cards.controls(
            delivery.buttons, field, target.thread_id, self._parts.words("send")
        )
        if below and (hint := self._parts.health.doubt_about_buttons):
            below.append(feishu_cards.note(hint))
        *first, last = await asyncio.to_thread(feishu_cards.pieces, delivery.text, below) or ["…"]
        typed = [Button(field.label, f"{field.command} …")] if field else []
        pieces = list(itertools.starmap(Piece, enumerate(first)))
        pieces.append(Piece(len(first), last, below, [*delivery.buttons, *typed]))
        if delivery.key:  # Cards of a longer version before it must not stay as they were.
            while self._keyed.get(_place(delivery, len(pieces))):
                pieces.append(Piece(len(pieces), ""))
        await self._courier.deliver(delivery, pieces, partial(self._say, delivery))
        if delivery.key:
            await self._streams.close(target, delivery.key, answered=True)

    async def _say(self, delivery: Delivery, piece: Piece, uuid: str) -> None:
        card = await asyncio.to_thread(feishu_cards.card, piece.markdown or "…", piece.below)
        edit = await self._replace(delivery, piece, card)
        if not edit and piece.markdown:
            edit = await self._send_card(delivery, piece, card, uuid)
        if edit and not piece.below:  # A card with buttons will change, and lose its pictures.
            await self._pictures.expect(delivery.target.chat_id, piece.markdown, edit)

    async def _send_card(
        self, delivery: Delivery, piece: Piece, card: Json, uuid: str
    ) -> Edit | None:
        send = partial(self._parts.chats.send, delivery.target)
        try:
            message_id = await send("interactive", card, uuid)
        except Refused as refusal:
            if refusal.code in UNREACHABLE:
                raise
            log.warning("Sending plain text, as the card was refused: %s", refusal)
            plain = feishu_cards.plain(piece.markdown, piece.buttons)
            self._parts.fields.note(await send("text", plain, f"{uuid}-plain"), delivery.field)
            return None
        self._parts.fields.note(message_id, delivery.field)
        if delivery.key:
            self._keyed.put(_place(delivery, piece.number), message_id)
        elif piece.buttons:
            self._presses.note_picker(message_id, piece.markdown)
        return partial(self._parts.api.edit, message_id)

    async def _replace(self, delivery: Delivery, piece: Piece, card: Json) -> Edit | None:
        """How to edit the card again, if it has taken the place of an earlier one with its key."""
        target, key = delivery.target, delivery.key
        if not key:
            return None
        if not (message_id := self._keyed.get(_place(delivery, piece.number))):
            if piece.number == 0 and await self._streams.answer(target, key, card):
                return partial(self._streams.revise, target, key)
            return None
        self._parts.fields.note(message_id, delivery.field)
        await self._presses.until_editable(message_id)
        try:
            await self._parts.api.edit(message_id, card)
        except Refused as refusal:
            log.warning("Sending anew, as %s cannot be edited: %s", message_id, refusal)
            return None
        return partial(self._parts.api.edit, message_id)

    async def _deliver_file(self, delivery: Delivery, file: File) -> None:
        if not file.content:
            excuse = self._parts.words("file_empty", name=file.name)
        elif len(file.content) > FILE_BYTES:
            excuse = self._parts.words("file_too_big", name=file.name)
        else:
            try:
                chat = delivery.target.chat_id
                kind, key = await self._courier.persist(chat, partial(self._upload, file))
                if await self._pictures.place(chat, file.name, key.get("image_key")):
                    return None
                send = partial(self._send, delivery.target, kind)
                return await self._courier.deliver(delivery, [key], send)
            except Refused as refusal:
                if refusal.code in UNREACHABLE:
                    raise
                if file.voice_ms:
                    log.warning("Sending a file, as the voice note was refused: %s", refusal)
                    plain = replace(file, voice_ms=0)
                    return await self.deliver(replace(delivery, id=f"{delivery.id}-f", file=plain))
                excuse = self._parts.words("file_refused", name=file.name, reason=refusal)
        await self.deliver(replace(delivery, id=f"{delivery.id}-x", file=None, text=excuse))
        raise Undeliverable(excuse)

    async def _upload(self, file: File) -> tuple[str, Json]:
        if file.voice_ms:
            return "audio", await self._parts.api.upload_voice(file)
        if file.mime in IMAGE_TYPES and len(file.content) <= IMAGE_BYTES:
            try:
                return "image", await self._parts.api.upload_image(file)
            except Refused as refusal:
                log.warning("Sending a file, as the picture was refused: %s", refusal)
        return "file", await self._parts.api.upload_file(file)

    async def _send(self, target: Target, kind: str, content: Json, uuid: str) -> None:
        await self._parts.chats.send(target, kind, content, uuid)


def _place(delivery: Delivery, number: int) -> str:
    return f"{slot_of(delivery.target, delivery.key or '')} {number}"

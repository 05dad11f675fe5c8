"""Deliveries out: formatted text, plain text as the last resort, pictures, voice and files."""

import asyncio
import logging
import re
from dataclasses import dataclass, field, replace
from functools import partial

from sensorkit import Delivery, File, Json, Target, Undeliverable
from sensorkit.catalogue import Catalogue
from sensorkit.courier import Courier
from sensorkit.recent import Recent
from telegram_api import Refused
from telegram_buttons import Buttons
from telegram_chats import Chats
from telegram_markdown import Piece, pieces
from telegram_post import Pace, Post

PHOTO_BYTES = 10 << 20
FILE_BYTES = 50 << 20
PHOTO_TYPES = {"image/png", "image/jpeg", "image/webp"}

log = logging.getLogger(__name__)


@dataclass
class _Letter:
    """A text delivery on its way, and the messages that it has become so far."""

    delivery: Delivery
    markup: Json | None
    numbers: list[int] = field(default_factory=list)


class Sender:
    def __init__(
        self, post: Post, pace: Pace, words: Catalogue, chats: Chats, buttons: Buttons
    ) -> None:
        self._post = post
        self._courier = Courier(pace)
        self._words = words
        self._chats = chats
        self._buttons = buttons
        # Telegram cannot drop a repeat, so each piece is noted as soon as it is sent.
        self._sent = Recent("sent")

    async def deliver(self, delivery: Delivery) -> None:
        if not re.fullmatch(r"-?[0-9]+", delivery.target.chat_id):
            raise Undeliverable("no Telegram chat to write to: nobody has spoken")
        if delivery.file:
            await self._deliver_file(delivery, delivery.file)
        else:
            await self._deliver_text(delivery)

    async def settle(self, target: Target, message: Json, verdict: str) -> None:
        """Take a picker's buttons off, and add who chose what."""
        piece = Piece(message.get("text", ""), message.get("entities", ())).followed_by(verdict)
        edit = partial(self._post.edit, target, message["message_id"], piece, None)
        await self._courier.persist(target.chat_id, edit)

    async def _delete(self, target: Target, number: int) -> None:
        call = partial(self._post.call, "deleteMessage", target, message_id=number)
        try:
            await self._courier.persist(target.chat_id, call)
        except Refused as refusal:
            log.warning("Left message %s as it is: %s", number, refusal)

    async def _deliver_text(self, delivery: Delivery) -> None:
        text, target = delivery.text, delivery.target
        if delivery.field:
            text += "\n\n" + self._words("field", hint=delivery.field.label)
        letter = _Letter(
            delivery, self._buttons.keyboard(delivery.buttons, picker=not delivery.key)
        )
        parts = await asyncio.to_thread(pieces, text)
        if letter.markup and not parts:
            parts = [Piece("…")]
        await self._write(letter, parts, delivery.id, closing=True)
        for number in self._chats.shown(target, delivery.key)[len(letter.numbers) :]:
            await self._delete(target, number)
        self._chats.show(target, delivery.key, letter.numbers)

    async def _write(
        self, letter: _Letter, parts: list[Piece], name: str, *, closing: bool, plain: bool = False
    ) -> None:
        """`closing` says that these parts end the letter, so that the last gets the buttons."""

        async def send(piece: Piece, key: str) -> None:
            before, last = len(letter.numbers), closing and piece is parts[-1]
            if sent := self._sent.get(key):
                letter.numbers += map(int, sent.split())
                return
            try:
                await self._place(letter, piece, last)
            except Refused as refusal:
                if plain or refusal.unreachable:
                    raise
                log.warning("Sending plain text, as the formatting was refused: %s", refusal)
                await self._write(letter, piece.plain(), f"{key}-plain", closing=last, plain=True)
            self._sent.put(key, " ".join(map(str, letter.numbers[before:])))

        await self._courier.deliver(replace(letter.delivery, id=name), parts, send)

    async def _place(self, letter: _Letter, piece: Piece, last: bool) -> None:
        delivery, done = letter.delivery, len(letter.numbers)
        target = replace(delivery.target, reply_to=None) if done else delivery.target
        over, *rest = self._chats.shown(target, delivery.key)[done:] or [0]
        number = await self._post.put(target, piece, letter.markup if last else None, over)
        letter.numbers.append(number)
        self._chats.show(target, delivery.key, [*letter.numbers, *rest])
        name = self._chats.message_name(self._chats.address(target), number)
        self._buttons.fields.note(name, delivery.field)

    async def _deliver_file(self, delivery: Delivery, file: File) -> None:
        name = f"`{file.name.replace('`', '')}`"
        if not file.content:
            excuse = self._words("file_empty", name=name)
        elif len(file.content) > FILE_BYTES:
            excuse = self._words("file_too_big", name=name)
        else:
            try:
                return await self._courier.deliver(
                    delivery, [file], partial(self._upload, delivery)
                )
            except Refused as refusal:
                if refusal.unreachable:
                    raise
                excuse = self._words("file_refused", name=name, reason=refusal)
        await self._deliver_text(Delivery(f"{delivery.id}-excuse", delivery.target, excuse))
        raise Undeliverable(excuse)

    async def _upload(self, delivery: Delivery, file: File, key: str) -> None:
        if self._sent.get(key):
            return
        send = partial(self._post.send, target=delivery.target)
        number = 0
        try:
            if file.voice_ms:
                number = await send("sendVoice", voice=file, duration=-(-file.voice_ms // 1000))
            elif file.mime in PHOTO_TYPES and len(file.content) <= PHOTO_BYTES:
                number = await send("sendPhoto", photo=file)
        except Refused as refusal:
            if refusal.unreachable:
                raise
            log.warning("Sending a file, as the picture or voice note was refused: %s", refusal)
        self._sent.put(key, str(number or await send("sendDocument", document=file)))

"""Sends deliveries: texts, pictures, voice and files, each in the best form that Telegram takes."""

import asyncio
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import partial

from sensorkit import Delivery, File, Json, Target, Undeliverable, UnfitFile
from sensorkit.catalogue import Catalogue
from sensorkit.courier import Courier
from sensorkit.recent import Recent
from telegram_sensor.api import Refused
from telegram_sensor.buttons import Buttons
from telegram_sensor.chats import Chats
from telegram_sensor.markdown import Piece, pieces
from telegram_sensor.post import Pace, Post, is_group

PHOTO_BYTES = 10 << 20
FILE_BYTES = 50 << 20
PHOTO_TYPES = {"image/png", "image/jpeg", "image/webp"}

log = logging.getLogger(__name__)


class _Form(IntEnum):
    FORMATTED = 0
    PLAIN = 1
    BARE = 2  # In no topic, quoting nothing, and with its buttons' commands spelt out.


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

    async def remove(self, target: Target, key: str | None, keep: Sequence[int] = ()) -> None:
        """Delete the messages that are shown under a key, other than those to `keep`."""
        for number in self._chats.shown(target, key):
            if number not in keep:
                call = partial(self._post.call, "deleteMessage", target, message_id=number)
                try:
                    await self._courier.persist(target.chat_id, call)
                except Refused as refusal:
                    log.warning("Left message %s as it is: %s", number, refusal)
        self._chats.show(target, key, list(keep))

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
        try:
            await self._write(letter, parts, delivery.id, _Form.FORMATTED, closing=True)
        finally:  # After a refusal too, or a draft or an approval would keep its live buttons.
            await self.remove(target, delivery.key, keep=letter.numbers)

    async def _write(
        self, letter: _Letter, parts: list[Piece], name: str, form: _Form, *, closing: bool
    ) -> None:
        """Send the parts, each in a plainer form if this one is refused. `closing` says that they
        end the letter, so that the last gets the buttons."""

        async def send(piece: Piece, key: str) -> None:
            before, last = len(letter.numbers), closing and piece is parts[-1]
            if sent := self._sent.get(key):
                letter.numbers += map(int, sent.split())
                return
            try:
                await self._place(letter, piece, form, last)
            except Refused as refusal:
                if form is _Form.BARE or refusal.unreachable:
                    raise
                log.warning("Trying a plainer form, as the message was refused: %s", refusal)
                plainer = _Form(form + 1)
                if plainer is _Form.BARE and last:
                    spelt = (f"{each.label}: {each.command}" for each in letter.delivery.buttons)
                    piece = Piece("\n".join([piece.text, *spelt]))
                await self._write(letter, piece.plain(), f"{key}-plain", plainer, closing=last)
            self._sent.put(key, " ".join(map(str, letter.numbers[before:])))

        arrived = letter.delivery.arrived if form is _Form.FORMATTED else 0
        await self._courier.deliver(replace(letter.delivery, id=name, arrived=arrived), parts, send)

    async def _place(self, letter: _Letter, piece: Piece, form: _Form, last: bool) -> None:
        delivery, done = letter.delivery, len(letter.numbers)
        target = replace(delivery.target, reply_to=None) if done else delivery.target
        markup = letter.markup if last else None
        if form is _Form.BARE:
            target, markup = Target(target.chat_id), None
        old = [n for n in self._chats.shown(target, delivery.key) if n not in letter.numbers]
        # Once a piece has gone to the end of the chat, no later one may take a place above it.
        over = old[0] if old and old[0] > max(letter.numbers, default=0) else 0
        try:
            number = await self._post.put(target, piece, markup, over)
        except Refused as refusal:
            if not over or refusal.unreachable:
                raise
            log.warning("Sending anew, as the edit was refused: %s", refusal)
            number = await self._post.put(target, piece, markup, 0)
        letter.numbers.append(number)
        self._chats.show(target, delivery.key, list(dict.fromkeys([*letter.numbers, *old])))
        name = self._chats.message_name(self._chats.address(target), number)
        self._buttons.fields.note(name, delivery.field)

    async def _deliver_file(self, delivery: Delivery, file: File) -> None:
        if not 0 < len(file.content) <= FILE_BYTES:
            raise UnfitFile(self._words("file_too_big" if file.content else "file_empty"))
        await self._courier.deliver(delivery, [file], partial(self._upload, delivery))

    async def _upload(self, delivery: Delivery, file: File, key: str) -> None:
        if self._sent.get(key):
            return
        target, document = delivery.target, {"document": file}
        forms: list[tuple[str, Target, Json]] = [("sendDocument", target, document)]
        if file.voice_ms:
            voice = {"voice": file, "duration": -(-file.voice_ms // 1000)}
            forms.insert(0, ("sendVoice", target, voice))
        elif file.mime in PHOTO_TYPES and len(file.content) <= PHOTO_BYTES:
            forms.insert(0, ("sendPhoto", target, {"photo": file}))
        if target.thread_id or (target.reply_to and is_group(target.chat_id)):
            forms.append(("sendDocument", Target(target.chat_id), document))
        while forms:
            method, place, params = forms.pop(0)
            try:
                self._sent.put(key, str(await self._post.send(method, place, **params)))
                return
            except Refused as refusal:
                if not forms or refusal.unreachable:
                    raise
                log.warning("Trying a plainer form, as the file was refused: %s", refusal)

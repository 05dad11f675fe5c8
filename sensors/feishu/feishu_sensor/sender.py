"""Deliveries out: cards, plain text as the last resort, pictures, voice notes and files."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from feishu_sensor import audit as feishu_audit
from feishu_sensor import cards as feishu_cards
from feishu_sensor.audit import Audit
from feishu_sensor.chats import UNREACHABLE
from feishu_sensor.client import STALLED, Refused
from feishu_sensor.parts import Parts
from feishu_sensor.pictures import Edit, Pictures
from feishu_sensor.presses import Presses
from feishu_sensor.streams import Streams, slot_of
from sensorkit import (
    Button,
    Delivery,
    File,
    Json,
    Target,
    TurnEnd,
    Undeliverable,
    UnfitFile,
    Withheld,
)
from sensorkit.courier import Courier, TryLater
from sensorkit.fallbacks import form
from sensorkit.recent import Recent
from sensorkit.stalls import Stalls, Unexplained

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
        self._stalls = Stalls(partial(Refused, STALLED))
        self._pictures = Pictures()
        self._keyed = Recent("keyed")  # A key's place and a piece's number -> message id

    async def deliver(self, delivery: Delivery) -> None:
        if not delivery.target.chat_id:
            raise Undeliverable(
                "no chat to write to: nobody has spoken, and FEISHU_CHAT_ID is empty"
            )
        audit = Audit.of(delivery)
        if delivery.file:
            await self._deliver_file(delivery, delivery.file)
        else:
            await self._deliver_text(delivery, audit)
        if delivery.stop:  # A restart may lose the turn's end, but not this.
            self._parts.seen.take_off(delivery.answers)
        if audit.hidden:
            raise Withheld(feishu_audit.withheld(sorted(audit.hidden), self._parts.words))

    async def end(self, turn: TurnEnd) -> None:
        self._parts.seen.take_off(turn.answers)
        if turn.key:
            await self._streams.close(turn.target, turn.key, answered=turn.moved)

    async def _deliver_text(self, delivery: Delivery, audit: Audit) -> None:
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
        await self._courier.deliver(delivery, pieces, partial(self._say, delivery, audit))
        if delivery.key:
            await self._streams.close(target, delivery.key, answered=True)

    async def _say(self, delivery: Delivery, audit: Audit, piece: Piece, uuid: str) -> None:
        card = await asyncio.to_thread(feishu_cards.card, piece.markdown or "…", piece.below)
        edit = await self._replace(delivery, audit, piece, card)
        if not edit and piece.markdown:
            edit = await self._send_card(delivery, audit, piece, card, uuid)
        if edit and not piece.below:  # A card with buttons will change, and lose its pictures.
            await self._pictures.expect(delivery.target.chat_id, piece.markdown, edit)

    async def _send_card(
        self, delivery: Delivery, audit: Audit, piece: Piece, card: Json, uuid: str
    ) -> Edit | None:
        target = delivery.target
        try:
            message_id = await self._send(target, "interactive", card, uuid, audit)
        except Refused as refusal:
            if refusal.code in {*UNREACHABLE, feishu_audit.REFUSED}:  # Plain text says the same.
                raise
            log.warning("Sending plain text, as the card was refused: %s", refusal)
            plain = feishu_cards.plain(piece.markdown, piece.buttons)
            # A card that stalled may have arrived all the same, and then its uuid drops the text.
            uuid = uuid if refusal.code == STALLED else f"{uuid}-plain"
            message_id = await self._send(target, "text", plain, uuid, audit)
            self._parts.fields.note(message_id, delivery.field)
            return None
        self._parts.fields.note(message_id, delivery.field)
        if delivery.key:
            self._keyed.put(_place(delivery, piece.number), message_id)
        elif piece.buttons:
            self._presses.note_picker(message_id, piece.markdown)
        return partial(self._parts.api.edit, message_id, audit=audit)

    async def _replace(
        self, delivery: Delivery, audit: Audit, piece: Piece, card: Json
    ) -> Edit | None:
        """How to edit the card again, if it has taken the place of an earlier one with its key."""
        target, key = delivery.target, delivery.key
        if not key:
            return None
        if not (message_id := self._keyed.get(_place(delivery, piece.number))):
            if piece.number == 0 and await self._streams.answer(target, key, card, audit):
                return partial(self._streams.revise, target, key, audit=audit)
            return None
        self._parts.fields.note(message_id, delivery.field)
        await self._presses.until_editable(message_id)
        try:
            async with self._watched(target, f"edit {message_id}"):
                await self._parts.api.edit(message_id, card, audit)
        except Refused as refusal:
            log.warning("Sending anew, as %s cannot be edited: %s", message_id, refusal)
            return None
        return partial(self._parts.api.edit, message_id, audit=audit)

    async def _deliver_file(self, delivery: Delivery, file: File) -> None:
        if not 0 < len(file.content) <= FILE_BYTES:
            raise UnfitFile(self._parts.words("file_too_big" if file.content else "file_empty"))
        is_picture = file.mime in IMAGE_TYPES and len(file.content) <= IMAGE_BYTES
        if file.voice_ms or is_picture:
            try:
                return await self._send_file(delivery, file, "audio" if file.voice_ms else "image")
            except Refused as refusal:
                if refusal.code in UNREACHABLE:
                    raise
                log.warning("Sending it as a file, as it was refused: %s", refusal)
                if refusal.code != STALLED:
                    delivery = replace(delivery, id=f"{delivery.id}-f")
        return await self._send_file(delivery, file, "file")

    async def _send_file(self, delivery: Delivery, file: File, kind: str) -> None:
        target, api = delivery.target, self._parts.api
        uploads = {"audio": api.upload_voice, "image": api.upload_image, "file": api.upload_file}

        async def upload() -> Json:
            async with self._watched(target, f"upload {delivery.id} {kind}"):
                return await uploads[kind](file)

        key = await self._courier.persist(target.chat_id, upload)
        with self._courier.one_message(target.chat_id):
            is_placed = await self._pictures.place(target.chat_id, file.name, key.get("image_key"))
        if not is_placed:
            await self._courier.deliver(delivery, [key], partial(self._send, target, kind))

    async def _send(
        self, target: Target, kind: str, content: Json, uuid: str, audit: Audit | None = None
    ) -> str:
        async with self._watched(target, f"send {uuid} {kind}"):
            return await self._parts.chats.send(target, kind, content, uuid, audit)

    @contextlib.asynccontextmanager
    async def _watched(self, target: Target, call: str) -> AsyncIterator[None]:
        """Take a call as refused once it keeps failing while Feishu's messages are in order."""
        try:
            async with form(call):
                with self._stalls.watch(target.chat_id, call):
                    yield
        except Unexplained:
            # The long connection outlives an outage of the API, so only a call can tell.
            with contextlib.suppress(TryLater):
                with contextlib.suppress(Refused):
                    await self._parts.api.latest(target.chat_id, None, 1)
                self._stalls.answered()
            raise


def _place(delivery: Delivery, number: int) -> str:
    return f"{slot_of(delivery.target, delivery.key or '')} {number}"

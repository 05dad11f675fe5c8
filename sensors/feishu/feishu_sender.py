"""Deliveries out: cards, plain text as the last resort, pictures, voice notes and files."""

import asyncio
import json
import logging
from dataclasses import replace
from functools import partial

import feishu_cards
from feishu_api import Api, Json, Refused
from sensorkit import Delivery, File, Target, Undeliverable
from sensorkit.catalogue import Catalogue
from sensorkit.courier import Courier
from sensorkit.pacing import Pacer, Rate
from sensorkit.recent import Recent

IMAGE_BYTES = 10 << 20
FILE_BYTES = 30 << 20
IMAGE_TYPES = {"image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp"}
# The bot is not in the group, or the person is outside the app's audience.
UNREACHABLE = {230002, 230013}
BAD_CONTENT = {230025, 230055, 230099}

log = logging.getLogger(__name__)


class Sender:
    def __init__(self, api: Api, words: Catalogue, sent: Recent, topics: Recent) -> None:
        self._api = api
        self._words = words
        self._sent = sent
        self._topics = topics
        self._courier = Courier(Pacer([Rate(5, 1)], overall=[Rate(50, 1), Rate(1000, 60)]))

    async def deliver(self, delivery: Delivery) -> None:
        if not delivery.target.chat_id:
            raise Undeliverable(
                "no chat to write to: nobody has spoken, and FEISHU_CHAT_ID is empty"
            )
        if delivery.file:
            await self._deliver_file(delivery, delivery.file)
        else:
            pieces = await asyncio.to_thread(feishu_cards.pieces, delivery.text)
            await self._courier.deliver(delivery, pieces, partial(self._say, delivery.target))

    async def _say(self, target: Target, markdown: str, uuid: str) -> None:
        card = await asyncio.to_thread(feishu_cards.card, markdown)
        try:
            await self._send(target, "interactive", card, uuid)
        except Refused as refusal:
            if refusal.code in UNREACHABLE:
                raise
            log.warning("Sending plain text, as the card was refused: %s", refusal)
            await self._send(target, "text", feishu_cards.plain(markdown), f"{uuid}-plain")

    async def _deliver_file(self, delivery: Delivery, file: File) -> None:
        if not file.content:
            excuse = self._words("file_empty", name=file.name)
        elif len(file.content) > FILE_BYTES:
            excuse = self._words("file_too_big", name=file.name)
        else:
            try:
                upload = partial(self._upload, file)
                kind, key = await self._courier.persist(delivery.target.chat_id, upload)
                send = partial(self._send, delivery.target, kind)
                return await self._courier.deliver(delivery, [key], send)
            except Refused as refusal:
                if refusal.code in UNREACHABLE:
                    raise
                if file.voice_ms:
                    log.warning("Sending a file, as the voice note was refused: %s", refusal)
                    plain = replace(file, voice_ms=0)
                    return await self.deliver(replace(delivery, id=f"{delivery.id}-f", file=plain))
                excuse = self._words("file_refused", name=file.name, reason=refusal)
        await self.deliver(replace(delivery, id=f"{delivery.id}-x", file=None, text=excuse))
        raise Undeliverable(excuse)

    async def _upload(self, file: File) -> tuple[str, Json]:
        if file.voice_ms:
            return "audio", await self._api.upload_voice(file)
        if file.mime in IMAGE_TYPES and len(file.content) <= IMAGE_BYTES:
            try:
                return "image", await self._api.upload_image(file)
            except Refused as refusal:
                log.warning("Sending a file, as the picture was refused: %s", refusal)
        return "file", await self._api.upload_file(file)

    async def _send(self, target: Target, kind: str, content: Json, uuid: str) -> None:
        message = {
            "msg_type": kind,
            "content": json.dumps(content, ensure_ascii=False),
            "uuid": uuid,
        }
        self._sent.put(await self._place(target, message), target.chat_id)

    async def _place(self, target: Target, message: Json) -> str:
        # The only way into a topic is to reply to one of its messages.
        anchors = (target.reply_to, target.thread_id and self._topics.get(target.thread_id))
        for anchor in dict.fromkeys(filter(None, anchors)):
            try:
                return await self._api.reply(anchor, message, in_topic=bool(target.thread_id))
            except Refused as refusal:
                if refusal.code in UNREACHABLE | BAD_CONTENT:
                    raise
                log.warning("Cannot reply to %s, which may be recalled: %s", anchor, refusal)
        return await self._api.send(target.chat_id, message)

"""Streams a turn into a card of CardKit's, which a draft opens and the answer closes."""

import asyncio
import hashlib
import json
import time
from dataclasses import asdict, dataclass
from functools import partial
from typing import Literal

from feishu_sensor import cards
from feishu_sensor.api import Api, Message
from feishu_sensor.audit import Audit
from feishu_sensor.buttons import Buttons
from feishu_sensor.chats import Chats
from feishu_sensor.client import encoded
from sensorkit import Draft, Json, Target
from sensorkit.catalogue import Catalogue
from sensorkit.messenger import STALLED, Pacer, Refused, TryLater, optional, with_retries
from sensorkit.recent import Recent

State = Literal["open", "given up", "answered", "closed"]

STREAM_SECONDS = 600
SCOPE = "cardkit:card:write"
CARDS = "cardkit/v1/cards"


@dataclass
class Stream:
    """Stored, so that a card is still closed after a restart."""

    slot: str  # Its chat, topic and key.
    card_id: str
    opened: float
    message_id: str = ""  # Empty until it is known to have been sent.
    state: State = "open"
    sequence: int = 0  # The last that was used. A refused call may use one up.


class Streams:
    def __init__(
        self, api: Api, chats: Chats, buttons: Buttons, pacer: Pacer, words: Catalogue
    ) -> None:
        self._api = api
        self._chats = chats
        self._buttons = buttons
        self._pacer = pacer
        self._words = words
        self._streams = Recent("streams", 1000)
        self._texts: dict[str, str] = {}  # What each open card says, for a turn that is stopped.

    async def show(self, draft: Draft) -> str:
        slot, text = _slot(draft.target, draft.key), await asyncio.to_thread(_tail, draft.text)
        stream = self._load(slot)
        if stream and stream.state != "open":
            return ""
        content = await asyncio.to_thread(cards.progress, text, draft.tool)
        try:
            if stream and stream.message_id:
                await self._stream(stream, content)
            else:
                stream = stream or await self._create(slot, draft, content)
                await self._send(stream, draft.target)
        except Refused:
            if stream:
                self._save(stream, "given up")
            raise
        self._texts[slot] = text
        return stream.message_id

    async def answer(
        self, target: Target, key: str, message: str, card: Json, audit: Audit
    ) -> bool:
        """Make the turn's card the answer, or raise `Refused`. False if `message` is not it."""
        stream = self._load(slot := _slot(target, key))
        if not stream or stream.message_id != message:
            return False
        # So late, an edit would go unnoticed far up the chat.
        is_old = stream.state == "open" and time.time() - stream.opened > STREAM_SECONDS
        if is_old or stream.state in ("given up", "closed"):
            raise Refused(STALLED, "the streaming card is over")
        try:
            await with_retries(partial(self._finish, stream, card, audit))
        except (Refused, TryLater) as error:
            self._save(stream, "given up")
            raise Refused(STALLED, f"the streaming card cannot be changed: {error}") from None
        self._save(stream, "answered")
        self._texts.pop(slot, None)
        return True

    async def revise(self, target: Target, key: str, card: Json, audit: Audit) -> None:
        """Change a card that has become the answer."""
        stream = self._load(_slot(target, key))
        assert stream
        await self._replace(stream, card, audit)

    async def close(self, target: Target, key: str, *, answered: bool) -> None:
        stream = self._load(slot := _slot(target, key))
        text = self._texts.pop(slot, "")
        if not stream or stream.state in ("answered", "closed"):
            return
        last_words = self._words.to(target.chat_id)("answer_below" if answered else "ended")
        faces = [cards.card(text, [cards.note(last_words)])] if text and not answered else []
        for card in [*faces, cards.card(last_words)]:
            await self._pacer.wait(slot)
            with optional("close a streaming card"):
                await with_retries(partial(self._finish, stream, card))
                break
        self._save(stream, "closed")

    async def _create(self, slot: str, draft: Draft, content: str) -> Stream:
        stop = cards.controls(draft.buttons, None, draft.target.thread_id, "")
        card = cards.streaming_card(content, stop)
        made = await self._api.write("POST", CARDS, card, lambda it, _: _packed(it), scope=SCOPE)
        self._save(stream := Stream(slot, made["card_id"], time.time()), "open")
        return stream

    async def _send(self, stream: Stream, target: Target) -> None:
        await self._pacer.wait(target.chat_id)
        content = {"type": "card", "data": {"card_id": stream.card_id}}
        uuid = hashlib.sha256(stream.card_id.encode()).hexdigest()[:32]
        stream.message_id = await self._chats.send(target, Message("interactive", content, uuid))
        self._save(stream, "open")

    async def _finish(self, stream: Stream, card: Json, audit: Audit | None = None) -> None:
        await self._buttons.until_editable(stream.message_id)
        settings = encoded({"config": {"streaming_mode": False}})
        body = self._numbered(stream, {"settings": settings})
        await self._api.call("PATCH", f"{CARDS}/{stream.card_id}/settings", body, SCOPE)
        await self._replace(stream, card, audit)

    async def _stream(self, stream: Stream, text: str) -> None:
        await self._pacer.wait(stream.slot)
        path = f"{CARDS}/{stream.card_id}/elements/{cards.STREAMED}/content"
        await self._api.write(
            "PUT", path, {"content": text}, lambda it, _: self._numbered(stream, it), scope=SCOPE
        )

    async def _replace(self, stream: Stream, card: Json, audit: Audit | None) -> None:
        def body(card: Json, _: int) -> Json:
            return self._numbered(stream, {"card": _packed(card)})

        await self._api.write("PUT", f"{CARDS}/{stream.card_id}", card, body, audit, SCOPE)

    def _numbered(self, stream: Stream, body: Json) -> Json:
        """Add a sequence number. It follows the clock, so that it rises even after a crash."""
        stream.sequence = max(stream.sequence + 1, int((time.time() - stream.opened) * 1000))
        self._save(stream, stream.state)
        return body | {"sequence": stream.sequence}

    def _load(self, slot: str) -> Stream | None:
        stored = self._streams.get(slot)
        return Stream(**json.loads(stored) | {"slot": slot}) if stored else None

    def _save(self, stream: Stream, state: State) -> None:
        stream.state = state
        self._streams.put(stream.slot, json.dumps(asdict(stream)))


def _packed(card: Json) -> Json:
    return {"type": "card_json", "data": encoded(card)}


def _slot(target: Target, key: str) -> str:
    return f"{target.chat_id} {target.thread_id or ''} {key}"


def _tail(markdown: str) -> str:
    """Return the part that is being written, of a reply that has outgrown one card."""
    *earlier, last = cards.pieces(markdown, [cards.note(" " * 1500)]) or [""]
    return f"…\n\n{last}" if earlier else last

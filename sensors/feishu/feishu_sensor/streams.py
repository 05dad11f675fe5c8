"""A turn's streaming card, through CardKit: opened by a draft, and closed by the answer."""

import asyncio
import hashlib
import json
import logging
import time
from dataclasses import asdict, dataclass
from functools import partial
from typing import Literal

from feishu_sensor import cards as feishu_cards
from feishu_sensor.audit import Audit
from feishu_sensor.client import Refused, briefly
from feishu_sensor.parts import Parts
from feishu_sensor.presses import Presses
from sensorkit import Draft, Json, Target
from sensorkit.courier import TryLater
from sensorkit.fallbacks import one_message
from sensorkit.recent import Recent

STREAM_SECONDS = 600

log = logging.getLogger(__name__)


@dataclass
class Stream:
    """Stored, so that a card is still closed after a restart."""

    card_id: str
    opened: float
    message_id: str = ""  # Empty until it is known to have been sent.
    state: Literal["open", "given up", "answered", "closed"] = "open"
    sequence: int = 0  # The last that was used, once the card is at rest.


class Streams:
    def __init__(self, parts: Parts, presses: Presses) -> None:
        self._parts = parts
        self._presses = presses
        self._streams = Recent("streams", 1000)
        self._texts: dict[str, str] = {}  # What each open card says, for a turn that is stopped.
        self._sequences: dict[str, int] = {}

    async def show(self, draft: Draft) -> None:
        """Raises `Refused` when this turn can be shown no further."""
        slot, text = slot_of(draft.target, draft.key), await asyncio.to_thread(_tail, draft.text)
        stream = self._load(slot)
        if stream and stream.state != "open":
            return
        content = await asyncio.to_thread(feishu_cards.progress, text, draft.tool)
        try:
            with one_message(partial(self._parts.pacer.wait, slot)):
                if stream and stream.message_id:
                    await self._parts.pacer.wait(slot)
                    sequence = partial(self._next, stream)
                    await self._parts.api.stream_text(
                        stream.card_id, feishu_cards.STREAMED, content, sequence
                    )
                else:
                    stream = stream or await self._create(slot, draft, content)
                    await self._send(slot, stream, draft.target)
            self._texts[slot] = text
        except TryLater as error:
            log.info("Left out a draft: %s", error)
        except Refused:
            if stream:
                self._save(slot, stream, "given up")
            raise

    async def answer(self, target: Target, key: str, card: Json, audit: Audit) -> bool:
        """Make the turn's card the answer. False if there is none that can be: send it anew."""
        stream = self._load(slot := slot_of(target, key))
        if not stream or not stream.message_id or stream.state in ("given up", "closed"):
            return False
        # So late, an edit would go unnoticed far up the chat.
        if stream.state == "open" and time.time() - stream.opened > STREAM_SECONDS:
            return False
        try:
            await briefly(partial(self._finish, stream, card, audit))
        except (Refused, TryLater) as error:
            log.warning("Sending the answer anew, as its card cannot be changed: %s", error)
            self._save(slot, stream, "given up")
            return False
        self._rest(slot, stream, "answered")
        self._texts.pop(slot, None)
        return True

    async def revise(self, target: Target, key: str, card: Json, audit: Audit) -> None:
        """Change a card that has become the answer."""
        stream = self._load(slot := slot_of(target, key))
        assert stream
        await self._parts.api.replace_card(stream.card_id, card, partial(self._next, stream), audit)
        self._rest(slot, stream, "answered")

    async def close(self, target: Target, key: str, *, answered: bool) -> None:
        """Leave no card that still seems at work, or still has its Stop button."""
        stream = self._load(slot := slot_of(target, key))
        text = self._texts.pop(slot, "")
        if not stream or stream.state in ("answered", "closed"):
            return
        last_words = self._parts.words("answer_below" if answered else "ended")
        cards = [feishu_cards.card(last_words)]
        if text and not answered:
            cards.insert(0, feishu_cards.card(text, [feishu_cards.note(last_words)]))
        for card in cards:
            try:
                with one_message(partial(self._parts.pacer.wait, slot)):
                    await briefly(partial(self._finish, stream, card))
                break
            except (Refused, TryLater) as error:
                log.warning("Cannot close a streaming card: %s", error)
        self._rest(slot, stream, "closed")

    async def _create(self, slot: str, draft: Draft, content: str) -> Stream:
        stop = feishu_cards.controls(draft.buttons, None, draft.target.thread_id, "")
        card_id = await self._parts.api.create_card(feishu_cards.streaming_card(content, stop))
        self._save(slot, stream := Stream(card_id, time.time()), "open")
        return stream

    async def _send(self, slot: str, stream: Stream, target: Target) -> None:
        await self._parts.pacer.wait(target.chat_id)
        content = {"type": "card", "data": {"card_id": stream.card_id}}
        uuid = hashlib.sha256(stream.card_id.encode()).hexdigest()[:32]
        stream.message_id = await self._parts.chats.send(target, "interactive", content, uuid)
        self._save(slot, stream, "open")

    async def _finish(self, stream: Stream, card: Json, audit: Audit | None = None) -> None:
        await self._presses.until_editable(stream.message_id)
        await self._parts.api.end_stream(stream.card_id, partial(self._next, stream))
        await self._parts.api.replace_card(stream.card_id, card, partial(self._next, stream), audit)

    def _rest(self, slot: str, stream: Stream, state: str) -> None:
        stream.sequence = self._sequences.pop(stream.card_id, stream.sequence)
        self._save(slot, stream, state)

    def _next(self, stream: Stream) -> int:
        """Taken from the clock, so that it goes on rising after a restart."""
        by_clock = int((time.time() - stream.opened) * 1000)
        number = max(self._sequences.get(stream.card_id, stream.sequence) + 1, by_clock)
        self._sequences[stream.card_id] = number
        return number

    def _load(self, slot: str) -> Stream | None:
        stored = self._streams.get(slot)
        return Stream(**json.loads(stored)) if stored else None

    def _save(self, slot: str, stream: Stream, state: str) -> None:
        self._streams.put(slot, json.dumps(asdict(stream) | {"state": state}))


def slot_of(target: Target, key: str) -> str:
    return f"{target.chat_id} {target.thread_id or ''} {key}"


def _tail(markdown: str) -> str:
    """Of a reply that has outgrown one card, the part that is being written."""
    *earlier, last = feishu_cards.pieces(markdown, [feishu_cards.note(" " * 1500)]) or [""]
    return f"…\n\n{last}" if earlier else last

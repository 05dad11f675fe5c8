"""Hands each delivery to the sensor once, in its chat's order, and acknowledges it."""

import asyncio
import base64
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import replace

from sensorkit.drafts import Drafts
from sensorkit.messages import MOVED, Delivery, File, TurnEnd, read_delivery, read_turn_end
from sensorkit.recent import Latest
from sensorkit.tasks import spawn
from sensorkit.wire import Json, Wire

Deliver = Callable[[Delivery], Awaitable[None]]
End = Callable[[TurnEnd], Awaitable[None]]

# The gateway repeats only a chat's latest delivery, so this is in effect a number of chats.
REMEMBERED = 10_000

log = logging.getLogger(__name__)


class Undeliverable(Exception):
    """The platform refuses this. The gateway is told why, keeps it for `/resend`, and moves on."""

    arrived = 0  # How many of its first pieces are in the chat.


class UnfitFile(Undeliverable):
    """The platform takes no such file, so sending it again is no use. The chat is shown the reason,
    which must be a sentence in the bot's language."""


class Withheld(Exception):
    """It has arrived, but with something hidden. The gateway is told what, and keeps it whole."""


class Deliveries:
    def __init__(self, wire: Wire) -> None:
        self.languages: Latest[str, str] = Latest(REMEMBERED)  # By chat id.
        self.drafts = Drafts(wire, self._note_language)
        self.end: End | None = None
        self._wire = wire
        self._deliver: Deliver | None = None
        self._ready = asyncio.Event()
        self._queues: dict[str, deque[Delivery | TurnEnd]] = {}
        self._acks: Latest[str, Json] = Latest(REMEMBERED)
        wire.on("session/update", self._on_update)
        wire.on("_purrcat/file", self._on_file)
        wire.on("_purrcat/turn_end", lambda params: self._queue(read_turn_end(params)))

    def start(self, deliver: Deliver) -> None:
        self._deliver = deliver
        self._ready.set()

    def _note_language(self, params: Json) -> None:
        meta = params.get("_meta") or {}
        if language := meta.get("purrcat.language"):
            self.languages.put(meta["purrcat.target"]["chat_id"], language)

    def _on_update(self, params: Json) -> None:
        self._note_language(params)
        update = params.get("update") or {}
        if update.get("sessionUpdate") == "agent_message_chunk":
            self._take(read_delivery(params, text=update["content"].get("text", "")))

    def _on_file(self, params: Json) -> None:
        self._note_language(params)
        content = base64.b64decode(params["content_b64"])
        file = File(params["name"], params.get("mime") or "", content, params.get("voice_ms") or 0)
        self._take(read_delivery(params, file=file))

    def _take(self, delivery: Delivery) -> None:
        queue = self._queues.get(delivery.target.chat_id, ())
        under_way = (other.id for other in queue if isinstance(other, Delivery))
        if ack := self._acks.get(delivery.id):
            self._wire.notify("_purrcat/ack", ack)
        elif not delivery.id or delivery.id not in under_way:
            self._queue(delivery)

    def _queue(self, item: Delivery | TurnEnd) -> None:
        chat = item.target.chat_id
        self.drafts.finish(chat, item.key)
        if chat not in self._queues:
            spawn(self._work(chat))
        self._queues.setdefault(chat, deque()).append(item)

    async def _work(self, chat: str) -> None:
        await self._ready.wait()
        queue = self._queues[chat]
        while queue:
            async with self.drafts.sending(chat):
                item = queue[0]
                buried = self.drafts.release(item.target, item.key)
                if isinstance(item, TurnEnd):
                    await self._close(item)
                else:
                    await self._attempt(await self._moved(item) if buried else item)
            queue.popleft()
        del self._queues[chat]

    async def _moved(self, delivery: Delivery) -> Delivery:
        """Close its draft and give it a new key, as an edit far up the chat notifies nobody."""
        await self._close(TurnEnd(delivery.target, delivery.key, (), MOVED))
        return replace(delivery, key=f"{delivery.key} {MOVED}")

    async def _close(self, end: TurnEnd) -> None:
        try:
            if self.end:
                await self.end(end)
        except Exception:
            log.exception("Marking the end of a turn failed")

    async def _attempt(self, delivery: Delivery) -> None:
        assert self._deliver is not None
        ack: Json = {"deliveryId": delivery.id}
        self.drafts.mark_buried(delivery.target.chat_id, delivery.target.thread_id)
        try:
            await self._deliver(delivery)
        except Undeliverable as error:
            log.warning("Gave up delivery %s: %s", delivery.id, error)
            ack["error"] = str(error) or "undeliverable"
            if isinstance(error, UnfitFile):
                ack["unfit"] = True
            if error.arrived:
                ack["arrived"] = error.arrived
        except Withheld as what:
            ack["withheld"] = str(what)
        except Exception:
            log.exception("Delivery %s failed, and is left for the gateway to repeat", delivery.id)
            return
        if delivery.id:
            self._acks.put(delivery.id, ack)
            self._wire.notify("_purrcat/ack", ack)

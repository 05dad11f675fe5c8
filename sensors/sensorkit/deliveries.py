"""Hands each delivery to the sensor once, in its chat's order, and acknowledges it."""

import asyncio
import base64
import logging
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable

from sensorkit.messages import Button, Delivery, File, Target
from sensorkit.wire import Json, Wire

Deliver = Callable[[Delivery], Awaitable[None]]

# The gateway repeats only a chat's latest delivery, so this is in effect a number of chats.
REMEMBERED = 10_000

log = logging.getLogger(__name__)


class Undeliverable(Exception):
    """This can never be delivered; the gateway is told why, and moves on."""


class Deliveries:
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._deliver: Deliver | None = None
        self._ready = asyncio.Event()
        self._queues: dict[str, deque[Delivery]] = {}
        self._workers: dict[str, asyncio.Task[None]] = {}
        self._acks: OrderedDict[str, Json] = OrderedDict()
        wire.on("session/update", self._on_update)
        wire.on("_purrcat/file", self._on_file)

    def start(self, deliver: Deliver) -> None:
        self._deliver = deliver
        self._ready.set()

    def _on_update(self, params: Json) -> None:
        update = params.get("update") or {}
        if update.get("sessionUpdate") == "agent_message_chunk":
            self._take(_delivery(params, text=update["content"].get("text", "")))

    def _on_file(self, params: Json) -> None:
        content = base64.b64decode(params["content_b64"])
        file = File(params["name"], params.get("mime") or "", content, params.get("voice_ms") or 0)
        self._take(_delivery(params, file=file))

    def _take(self, delivery: Delivery) -> None:
        chat = delivery.target.chat_id
        if ack := self._acks.get(delivery.id):
            self._wire.notify("_purrcat/ack", ack)
        elif chat not in self._queues:
            self._queues[chat] = deque([delivery])
            self._workers[chat] = asyncio.create_task(self._work(chat))
        elif not delivery.id or all(other.id != delivery.id for other in self._queues[chat]):
            self._queues[chat].append(delivery)

    async def _work(self, chat: str) -> None:
        await self._ready.wait()
        queue = self._queues[chat]
        while queue:
            await self._attempt(queue[0])
            queue.popleft()
        del self._queues[chat], self._workers[chat]

    async def _attempt(self, delivery: Delivery) -> None:
        assert self._deliver is not None
        ack = {"deliveryId": delivery.id}
        try:
            await self._deliver(delivery)
        except Undeliverable as error:
            log.warning("Gave up delivery %s: %s", delivery.id, error)
            ack["error"] = str(error) or "undeliverable"
        except Exception:
            log.exception("Delivery %s failed, and is left for the gateway to repeat", delivery.id)
            return
        if delivery.id:
            self._acks[delivery.id] = ack
            if len(self._acks) > REMEMBERED:
                self._acks.popitem(last=False)
            self._wire.notify("_purrcat/ack", ack)


def _delivery(params: Json, text: str = "", file: File | None = None) -> Delivery:
    meta = params.get("_meta") or {}
    target = meta.get("purrcat.target") or {}
    return Delivery(
        id=meta.get("purrcat.delivery_id") or "",
        target=Target(target.get("chat_id") or "", target.get("thread_id"), target.get("reply_to")),
        text=text.encode(errors="replace").decode(),  # Half an emoji would fail every send.
        file=file,
        key=meta.get("purrcat.key"),
        buttons=tuple(Button(b["label"], b["command"]) for b in meta.get("purrcat.buttons") or ()),
    )

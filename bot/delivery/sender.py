"""Sends the outbox: each chat in order and on its own, again and again until it is acknowledged."""

import asyncio
import base64
import contextlib
import dataclasses
import functools
import itertools
import logging
import mimetypes
from collections import deque

from bot.delivery.refusals import Refusals
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.messages import Ack
from core.base.backoff import Backoff
from core.base.chat import Target
from core.base.disk import Spool
from core.base.messages import Json
from core.base.rights import Role
from core.base.shares import SERVICE, Claimant, current_claimant
from core.base.tasks import Workers
from core.store import undelivered
from core.store.database import Change, Database
from core.store.outbox import Delivery, Outbox

log = logging.getLogger(__name__)

_BACKLOG = 2  # With more of the members' deliveries waiting in a group, an owner's passes them.
_REPEATS = Backoff(40, 600)
ChatKey = tuple[str, str]  # sensor, chat id


class Sender:
    def __init__(
        self, db: Database, outbox: Outbox, links: dict[str, Link], refusals: Refusals
    ) -> None:
        self.links = links  # The connected sensors, by name. Kept up to date here.
        self._db, self._outbox, self._refusals = db, outbox, refusals
        self._queues: dict[ChatKey, deque[Delivery]] = {}
        self._workers = Workers(self._send_next)
        self._acks: dict[tuple[str, str], asyncio.Future[Ack]] = {}
        self._unaddressed: dict[str, Delivery] = {}
        self._for_members: set[str] = set()  # The ids of waiting deliveries that may be passed.

    async def start(self) -> None:
        """Queue what the last run left unsent."""
        for delivery in await self._outbox.waiting():
            self._enqueue(delivery)

    async def close(self) -> None:
        """Stop sending. What has not been acknowledged stays in the outbox."""
        await self._workers.close()

    def post(self, change: Change, delivery: Delivery, file: bytes | Spool | None = None) -> None:
        """Add a delivery to the outbox, to be sent once `change` is committed."""
        self._outbox.add(change, delivery, file)
        change.then(functools.partial(self._enqueue, delivery, current_claimant()))

    def send_unstored(self, target: Target, text: str) -> bool:
        """Send a text once, without the outbox. Return whether its sensor is connected."""
        if link := self.links.get(target.sensor):
            meta = _meta(Delivery(target, text))
            link.offer("session/update", {"update": _text_update(text), "_meta": meta})
        return link is not None

    def release(self, change: Change, target: Target) -> None:
        """Address to this chat of an owner whatever was waiting for one."""

        def move(delivery: Delivery) -> None:
            if self._unaddressed.pop(delivery.id, None):
                self._enqueue(delivery)

        for waiting in self._unaddressed.values():
            delivery = dataclasses.replace(waiting, target=target)
            self._outbox.readdress(change, delivery.id, delivery)
            change.then(functools.partial(move, delivery))

    def abandon(self, change: Change, delivery_ids: set[str]) -> None:
        """Give up these deliveries, unless their sensor is connected."""
        given_up = [each for each in delivery_ids if self._unaddressed.pop(each, None)]
        for chat in [chat for chat in self._queues if chat[0] not in self.links]:
            queue = self._queues.pop(chat)
            given_up += (each.id for each in queue if each.id in delivery_ids)
            if rest := deque(each for each in queue if each.id not in delivery_ids):
                self._queues[chat] = rest
        for delivery_id in given_up:
            self._for_members.discard(delivery_id)
            self._outbox.remove(change, delivery_id)

    def attach(self, link: Link) -> None:
        """Begin to send through a link, starting with whatever is not yet acknowledged."""
        name = link.sensor.name
        if name in self.links:
            self.detach(self.links[name])
        self.links[name] = link
        for chat in self._queues:
            if chat[0] == name:
                self._workers.wake(chat)

    def detach(self, link: Link) -> None:
        name = link.sensor.name
        if self.links.get(name) is link:
            del self.links[name]
            for chat in self._workers:
                if chat[0] == name:
                    self._workers.cancel(chat)

    def acknowledge(self, link: Link, ack: Ack) -> None:
        awaited = self._acks.get((link.sensor.name, ack.delivery_id))
        if awaited and not awaited.done():
            awaited.set_result(ack)

    def holds(self, target: Target, key: str) -> bool:
        """Say whether a message with this key has yet to reach the chat."""
        queue = self._queues.get((target.sensor, target.chat_id), ())
        return any(delivery.key == key for delivery in queue)

    def is_resending(self, kept_id: str) -> bool:
        return any(each.kept_id == kept_id for queue in self._queues.values() for each in queue)

    def waiting(self) -> int:
        return len(self._unaddressed) + sum(map(len, self._queues.values()))

    def _enqueue(self, delivery: Delivery, claimant: Claimant = SERVICE) -> None:
        if delivery.target is None:
            self._unaddressed[delivery.id] = delivery
            return
        chat = delivery.target.sensor, delivery.target.chat_id
        queue = self._queues.setdefault(chat, deque())
        if claimant.role < Role.OWNER and queue:
            self._for_members.add(delivery.id)
        passed = self._passable(queue, delivery) if claimant.is_an_owner else 0
        queue.insert(len(queue) - passed if passed > _BACKLOG else len(queue), delivery)
        self._workers.wake(chat)

    def _passable(self, queue: deque[Delivery], delivery: Delivery) -> int:
        """Count the members' deliveries at a queue's end, back to one that this one replaces.

        The queue's first is being sent, and stays first.
        """
        count = 0
        for each in itertools.islice(reversed(queue), max(0, len(queue) - 1)):
            if each.id not in self._for_members or (each.key and each.key == delivery.key):
                break
            count += 1
        return count

    async def _send_next(self, chat: ChatKey) -> None:
        """Send a chat's oldest delivery, and store what became of it."""
        link, queue = self.links.get(chat[0]), self._queues.get(chat)
        if not (link and queue):
            return
        change, delivery = Change(), queue[0]
        self._for_members.discard(delivery.id)
        try:
            ack = await self._deliver(link, delivery)
        except ConnectionError:
            return  # The sensor's next link wakes this chat's worker.
        if ack.error and (elsewhere := self._refusals.readdressed(delivery)):
            self._outbox.readdress(change, queue.popleft().id, elsewhere)
            change.then(functools.partial(self._enqueue, elsewhere))
        elif ack.error:
            queue[0], notices = self._refusals.handle(change, delivery, ack)
            self._outbox.replace(change, delivery.id, queue[0])
            for notice in notices:
                self.post(change, notice)
        else:
            if ack.withheld and not delivery.about_refusal:
                self._refusals.keep_original(change, delivery, ack)
            elif delivery.kept_id:
                undelivered.remove(change, delivery.kept_id)
            self._outbox.remove(change, queue.popleft().id)
        self._acks.pop((chat[0], delivery.id), None)
        if queue:
            self._workers.wake(chat)
        else:
            del self._queues[chat]
        await self._db.commit(change)

    async def _deliver(self, link: Link, delivery: Delivery) -> Ack:
        """Send a delivery until it is acknowledged, and return the acknowledgement."""
        meta, answer = _meta(delivery), Ack(deliveryId=delivery.id)
        if delivery.text or delivery.file_name:
            ack = self._acks.setdefault((link.sensor.name, delivery.id), asyncio.Future())
            attempts = itertools.count(1)
            # The refused message's key ends its draft, but must not replace what did arrive of it.
            keyless = {"purrcat.key": None} if delivery.about_refusal else {}
            while not ack.done():
                await self._write(link, delivery, meta | keyless)
                if "ack" not in link.sensor.can:
                    self.acknowledge(link, answer)
                if not ack.done():
                    await asyncio.wait([ack], timeout=_REPEATS.pause(next(attempts)))
                if not ack.done():
                    log.info("%s has not acknowledged %s", link.sensor.name, delivery.id)
            answer = ack.result()
        if delivery.stop and not answer.error:
            await link.notify("_purrcat/turn_end", {"stopReason": delivery.stop, "_meta": meta})
        return answer

    async def _write(self, link: Link, delivery: Delivery, meta: Json) -> None:
        """Send it once. A sensor's files go one at a time, so that only one is in memory."""
        async with link.sending_file if delivery.file_name else contextlib.nullcontext():
            method, params = await self._content(link, delivery)
            await link.notify(method, params | {"_meta": meta})

    async def _content(self, link: Link, delivery: Delivery) -> tuple[str, Json]:
        if name := delivery.file_name:
            content = await self._outbox.file(delivery.id)
            mime = (await asyncio.to_thread(mimetypes.guess_type, name))[0]
            return "_purrcat/file", {
                "name": name,
                "mime": mime or "application/octet-stream",
                "size": len(content),
                **({"voice_ms": delivery.voice_ms} if delivery.voice_ms else {}),
                "content_b64": base64.b64encode(content).decode(),
            }
        text = delivery.text
        if "buttons" not in link.sensor.can:
            spelled = [f"- {label}: `{command}`" for label, command in delivery.buttons]
            text = "\n".join([text, "", *spelled]) if spelled else text
        return "session/update", {"update": _text_update(text)}


def addressed(target: Target) -> Json:
    return {"chat_id": target.chat_id, "thread_id": target.thread_id, "reply_to": target.reply_to}


def _text_update(text: str) -> Json:
    return {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}


def _meta(delivery: Delivery) -> Json:
    assert delivery.target
    field = delivery.text_field
    return {
        "purrcat.target": addressed(delivery.target),
        "purrcat.delivery_id": delivery.id,
        "purrcat.key": delivery.key,
        "purrcat.buttons": [{"label": label, "command": cmd} for label, cmd in delivery.buttons],
        "purrcat.field": field and {"label": field[0], "command": field[1]},
        "purrcat.form": delivery.form,
        "purrcat.offers": delivery.offers,
        "purrcat.answers": delivery.answers,
        "purrcat.stop": delivery.stop,
        "purrcat.arrived": delivery.arrived,
        "purrcat.language": delivery.language or None,
        "purrcat.mentions": delivery.mentions,
    }

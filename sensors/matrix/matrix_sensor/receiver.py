"""Turns a sync's events into messages, at once or when their keys have come."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from functools import partial

from matrix_sensor.client import Client, endpoint
from matrix_sensor.keys import Keys
from matrix_sensor.media import download
from matrix_sensor.queues import Hear, Queues
from matrix_sensor.reading import Message, part, string, with_slashes
from matrix_sensor.rooms import Chat, Rooms
from matrix_sensor.sender import MatrixSender
from matrix_sensor.state import State
from matrix_sensor.syncing import Syncing
from matrix_sensor.timeline import Said, news
from sensorkit import File, Gateway, Json, Origin, Person, Target, Unread
from sensorkit.messenger import (
    Attachment,
    History,
    Inbox,
    Incoming,
    Quoted,
    Receiver,
    Refused,
    aside,
    optional,
)

KEY_SECONDS = 60.0
MOST_SEALED = 500
KEPT = ("m.image", "m.file", "m.video")


@dataclass
class MatrixReceiver(Receiver, History):
    gateway: Gateway
    syncing: Syncing
    client: Client
    state: State
    rooms: Rooms
    keys: Keys
    queues: Queues
    sender: MatrixSender

    async def receive(self, inbox: Inbox) -> None:
        await self.queues.make_room()
        await self.syncing.step(partial(self._take_sync, partial(self._hear, inbox)))

    async def download(self, attachment: Attachment, most: int) -> File | Unread | None:
        message = attachment.source
        if message is None:  # Only its place was kept, since the rest may be a secret of its room.
            _, message = await self._latest(attachment.key, attachment.message_id)
        return await download(self.client, message, most) if message.attachment else None

    async def read(self, origin: Origin, message_id: str) -> AsyncIterator[Quoted]:
        room_id = Chat.of(origin.chat_id).room_id
        with optional(f"read the quoted message {message_id}"):
            sender, message = await self._latest(room_id, message_id)
            if message.kind and (text := message.text or message.attachment):
                name, own = self.rooms.name_of(room_id, sender), sender == self.client.user_id
                yield Quoted(name, text, message.files(message_id), own)

    async def _latest(self, room_id: str, event_id: str) -> tuple[str, Message]:
        """Return a message's sender, and what it says after its edits."""
        event = await self.client.call("GET", endpoint("rooms", room_id, "event", event_id))
        edit = part(event, "unsigned", "m.relations", "m.replace")
        if "type" in edit and (new := self.keys.decrypt(room_id, edit)):
            return event["sender"], Message(part(new, "content", "m.new_content"))
        return event["sender"], Message.of(self.keys.decrypt(room_id, event) or event)

    async def _take_sync(self, hear: Hear, sync: Json, since: str) -> None:
        self.queues.resume(hear)
        await self._unseal(hear, keys_may_follow=bool(sync.get("to_device", {}).get("events")))
        joined = sync.get("rooms", {}).get("join", {})
        reading = (self._read_room(hear, room_id, room, since) for room_id, room in joined.items())
        for outcome in await asyncio.gather(*reading, return_exceptions=True):
            if outcome:
                raise outcome

    async def _read_room(self, hear: Hear, room_id: str, room: Json, since: str) -> None:
        people = self.rooms.people(room_id)
        new = await news(self.client, room_id, room.get("timeline", {}), since, people)
        if new.arrival:  # Clients send a first message with the invitation, which is not answered.
            text = "hello" if len(people) == 1 else "hello_all"
            text = "hello_guest" if room_id in self.state.guests else text
            await self.sender.try_remark(Target(room_id), text, new.arrival)
        for said in new.said:
            self.queues.add(said, hear)

    async def _hear(self, inbox: Inbox, said: Said) -> None:
        """Pass a message on, or set it aside until its key comes."""
        if Message.of(said.event).is_amendment or said.room_id not in self.rooms:
            return
        if event := self.keys.decrypt(said.room_id, said.event):
            if event["type"] in ("m.room.message", "m.sticker"):
                await self._pass_on(inbox, replace(said, event=event))
        elif len(self.state.sealed) < MOST_SEALED and await self._is_welcome(said):
            waiting = {"said": vars(said), "until": time.time() + KEY_SECONDS}
            self.state.sealed.setdefault(said.event["event_id"], waiting)

    async def _pass_on(self, inbox: Inbox, said: Said) -> None:
        message, me, room_id = Message.of(said.event), self.client.user_id, said.room_id
        if not message.is_from_a_person:
            return
        origin, kind = await self._origin(said), message.kind
        text = message.text_for(me, self.rooms.name_of(room_id, me))
        others = sorted(self.rooms.people(room_id).intersection(message.mentioned))
        incoming = Incoming(
            origin,
            with_slashes(text, {command.name for command in self.gateway.commands}),
            message.files(origin.message_id),
            message.reply_to,
            references=[message.reply_to] if message.reply_to else [],
            keepable=[Attachment(kind, kind, room_id, origin.message_id)] if kind in KEPT else [],
            mentions=[Person(each, self.rooms.name_of(room_id, each)) for each in others],
        )
        if (await inbox.hear(incoming)).outcome != "ignored":
            mark, thread = self.client.update_receipt_marker, origin.thread_id or "main"
            aside("send a read receipt", mark(room_id, origin.message_id, thread_id=thread))

    async def _origin(self, said: Said) -> Origin:
        """Make the origin: direct only if the two were alone when it was said, and still are."""
        message, person = Message.of(said.event), said.event["sender"]
        chat = Chat(said.room_id, person)
        try:
            with self.client.stalls.watch(f"state of {said.room_id}", ""):
                direct = said.alone and await self.rooms.is_private(chat)
        except Refused:
            direct = False
        return Origin(
            message_id=said.event["event_id"],
            chat_id=chat.id if direct else said.room_id,
            sender_id=person,
            chat_type="direct" if direct else "group",
            sender_name=self.rooms.name_of(said.room_id, person),
            thread_id=message.thread,
            mentioned=said.alone or message.mentions(self.client.user_id),
            chat_name=self.rooms.title(said.room_id),
            sent_at=said.event["origin_server_ts"] / 1000,
        )

    async def _is_welcome(self, said: Said) -> bool:
        standing = await self.gateway.standing(await self._origin(said))
        return standing.known or said.room_id in self.state.guests

    async def _unseal(self, hear: Hear, *, keys_may_follow: bool) -> None:
        """Look again at the messages whose keys had not come."""
        for event_id, waiting in list(self.state.sealed.items()):
            said, may_come = Said(**waiting["said"]), time.time() < waiting["until"]
            if said.room_id not in self.rooms:
                pass
            elif self.keys.decrypt(said.room_id, said.event):
                self.queues.add(said, hear)
            elif keys_may_follow or may_come or not await self._ask_to_resend(said):
                continue
            del self.state.sealed[event_id]

    async def _ask_to_resend(self, said: Said) -> bool:
        """Reply to a sealed message. In a group, one reply does for all that lack that key."""
        origin = await self._origin(said)
        session = string(part(said.event, "content"), "session_id")
        name = f"sealed {origin.message_id if said.alone else origin.sender_id + session}"
        target = Target(said.room_id, origin.thread_id, origin.message_id)
        return await self.sender.try_remark(target, "sealed", name)

"""Turns a sync's events into messages, at once or when their keys have come."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from functools import partial

from matrix_sensor.client import Client, endpoint
from matrix_sensor.keys import Keys
from matrix_sensor.media import download
from matrix_sensor.queues import Queues
from matrix_sensor.reading import Message, part, string, with_slashes
from matrix_sensor.rooms import Chat, Rooms
from matrix_sensor.sender import MatrixSender
from matrix_sensor.state import State
from matrix_sensor.syncing import Syncing
from matrix_sensor.timeline import REDACTION, Said, news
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
from sensorkit.recent import Latest

log = logging.getLogger(__name__)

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
    _sealed: dict[str, Json] = field(default_factory=dict)  # The events that `state.sealed` names.
    _edited: Latest[str, str] = field(default_factory=partial(Latest, 5000))  # By each edit's id.

    async def receive(self, inbox: Inbox) -> None:
        await self.queues.make_room()
        await self.syncing.step(partial(self._take_sync, inbox))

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
            return event["sender"], Message.of(new).new_version
        return event["sender"], Message.of(self.keys.decrypt(room_id, event) or event)

    async def _take_sync(self, inbox: Inbox, sync: Json, since: str) -> None:
        self.queues.resume(partial(self._hear, inbox))
        await self._unseal(inbox, keys_may_follow=bool(sync.get("to_device", {}).get("events")))
        joined = sync.get("rooms", {}).get("join", {})
        reading = (self._read_room(inbox, room_id, room, since) for room_id, room in joined.items())
        for outcome in await asyncio.gather(*reading, return_exceptions=True):
            if outcome:
                raise outcome

    async def _read_room(self, inbox: Inbox, room_id: str, room: Json, since: str) -> None:
        people = self.rooms.people(room_id)
        new = await news(self.client, room_id, room.get("timeline", {}), since, people)
        if new.arrival:  # Clients send a first message with the invitation, which is not answered.
            text = "hello" if len(people) == 1 else "hello_all"
            text = "hello_guest" if room_id in self.state.guests else text
            await self.sender.try_remark(Target(room_id), text, new.arrival)
        for said in new.said:
            self._queue(inbox, said)

    def _queue(self, inbox: Inbox, said: Said) -> None:
        is_wanted = said.alone or inbox.listens(said.room_id) or self._may_address(inbox, said)
        self.queues.add(said, partial(self._hear, inbox), is_wanted=is_wanted)

    def _may_address(self, inbox: Inbox, said: Said) -> bool:
        """Say whether a group's message is for the bot, or cannot be read yet."""
        if Message.of(said.event).is_amendment or said.room_id not in self.rooms:
            return False
        if not (event := self.keys.decrypt(said.room_id, said.event)):
            return True
        try:
            origin = self._origin_in_group(replace(said, event=event))
            return inbox.is_addressed(self._read(said.room_id, origin, Message.of(event)))
        except Exception as error:  # No message may stop the sync.
            log.warning("Cannot tell whom %s addresses: %r", said.event["event_id"], error)
            return False

    async def _hear(self, inbox: Inbox, said: Said) -> None:
        """Pass a message on, or set it aside until its key comes."""
        outer, event_id = Message.of(said.event), said.event["event_id"]
        if said.room_id not in self.rooms or part(said.event, "unsigned", "redacted_because"):
            return
        if outer.is_amendment and not (outer.replaces and inbox.listens(said.room_id)):
            return
        if said.event["type"] == REDACTION:
            await self._recall(inbox, said)
        elif event := self.keys.decrypt(said.room_id, said.event):
            if event["type"] == "m.room.message" and outer.replaces:
                self._edited.put(event_id, outer.replaces)
                await self._correct(inbox, said, outer.replaces, Message.of(event).new_version)
            elif event["type"] in ("m.room.message", "m.sticker"):
                await self._pass_on(inbox, replace(said, event=event))
        elif len(self.state.sealed) < MOST_SEALED and await self._is_welcome(said):
            note = {"room_id": said.room_id, "alone": said.alone}
            self.state.sealed.setdefault(event_id, note | {"until": time.time() + KEY_SECONDS})
            self._sealed[event_id] = said.event

    async def _pass_on(self, inbox: Inbox, said: Said) -> None:
        if not (message := Message.of(said.event)).is_from_a_person:
            return
        origin, room_id = await self._origin(said), said.room_id
        if (await inbox.hear(self._read(room_id, origin, message))).outcome != "ignored":
            mark, thread = self.client.update_receipt_marker, origin.thread_id or "main"
            aside("send a read receipt", mark(room_id, origin.message_id, thread_id=thread))

    async def _correct(self, inbox: Inbox, said: Said, event_id: str, new: Message) -> None:
        """Pass an edit on as its sender's. The gateway takes none of another person's message."""
        if new.is_from_a_person:
            origin = replace(self._origin_in_group(said), message_id=event_id)
            await inbox.correct(self._read(said.room_id, origin, new))

    async def _recall(self, inbox: Inbox, said: Said) -> None:
        # From version 11 of a room on, the content names it.
        gone = string(said.event, "redacts") or string(part(said.event, "content"), "redacts")
        if original := self._edited.get(gone):  # The version before that edit holds again.
            sender, message = await self._latest(said.room_id, original)
            as_theirs = replace(said, event=said.event | {"sender": sender})
            await self._correct(inbox, as_theirs, original, message)
        elif gone:
            await inbox.recall(said.room_id, gone)

    def _read(self, room_id: str, origin: Origin, message: Message) -> Incoming:
        me, kind = self.client.user_id, message.kind
        text = message.text_for(me, self.rooms.name_of(room_id, me))
        others = sorted(self.rooms.people(room_id).intersection(message.mentioned))
        return Incoming(
            origin,
            with_slashes(text, {command.name for command in self.gateway.commands}),
            message.files(origin.message_id),
            message.reply_to,
            references=[message.reply_to] if message.reply_to else [],
            keepable=[Attachment(kind, kind, room_id, origin.message_id)] if kind in KEPT else [],
            mentions=[Person(each, self.rooms.name_of(room_id, each)) for each in others],
        )

    async def _origin(self, said: Said) -> Origin:
        """Make the origin: direct only if the two were alone when it was said, and still are."""
        chat = Chat(said.room_id, said.event["sender"])
        try:
            with self.client.stalls.watch(f"state of {said.room_id}", ""):
                direct = said.alone and await self.rooms.is_private(chat)
        except Refused:
            direct = False
        origin = self._origin_in_group(said)
        return replace(origin, chat_id=chat.id, chat_type="direct") if direct else origin

    def _origin_in_group(self, said: Said) -> Origin:
        message, person = Message.of(said.event), said.event["sender"]
        return Origin(
            message_id=said.event["event_id"],
            chat_id=said.room_id,
            sender_id=person,
            chat_type="group",
            sender_name=self.rooms.name_of(said.room_id, person),
            thread_id=message.thread,
            mentioned=said.alone or message.mentions(self.client.user_id),
            chat_name=self.rooms.title(said.room_id),
            sent_at=said.event["origin_server_ts"] / 1000,
        )

    async def _is_welcome(self, said: Said) -> bool:
        standing = await self.gateway.standing(await self._origin(said))
        return standing.known or standing.asked or said.room_id in self.state.guests

    async def _unseal(self, inbox: Inbox, *, keys_may_follow: bool) -> None:
        """Look again at the messages whose keys had not come."""
        for event_id, note in list(self.state.sealed.items()):
            said, may_come = await self._sealed_message(event_id, note), time.time() < note["until"]
            if said is None:
                pass
            elif self.keys.decrypt(said.room_id, said.event):
                self._queue(inbox, said)
            elif keys_may_follow or may_come or not await self._ask_to_resend(said):
                continue
            del self.state.sealed[event_id]
            self._sealed.pop(event_id, None)

    async def _sealed_message(self, event_id: str, note: Json) -> Said | None:
        """Give a sealed message, from the server after a restart. None if it cannot be had."""
        if (room_id := note["room_id"]) not in self.rooms:
            return None
        if event_id not in self._sealed:
            path = endpoint("rooms", room_id, "event", event_id)
            try:
                with self.client.stalls.watch(f"sealed in {room_id}", event_id):
                    self._sealed[event_id] = await self.client.call("GET", path)
            except Refused:
                return None
        return Said(room_id, self._sealed[event_id], note["alone"])

    async def _ask_to_resend(self, said: Said) -> bool:
        """Reply to a sealed message. In a group, one reply does for all that lack that key."""
        if Message.of(said.event).is_amendment:
            return True
        origin = await self._origin(said)
        session = string(part(said.event, "content"), "session_id")
        name = f"sealed {origin.message_id if said.alone else origin.sender_id + session}"
        target = Target(said.room_id, origin.thread_id, origin.message_id)
        return await self.sender.try_remark(target, "sealed", name)

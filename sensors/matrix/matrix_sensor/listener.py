"""Messages in: what a person said becomes a prompt, at once or when its key has come."""

import logging
import time
from dataclasses import replace

from matrix_sensor.client import Client, Refused, endpoint
from matrix_sensor.keys import Keys
from matrix_sensor.media import Media
from matrix_sensor.queues import Queues
from matrix_sensor.reading import Message, part, string, with_slashes
from matrix_sensor.rooms import Chat, Rooms
from matrix_sensor.saved import Saved
from matrix_sensor.sender import Sender
from matrix_sensor.signs import Signs
from matrix_sensor.timeline import Said
from sensorkit import File, Gateway, Json, Origin, Quote, Target, Undeliverable, Unread
from sensorkit.catalogue import Catalogue
from sensorkit.courier import TryLater
from sensorkit.overheard import Overheard
from sensorkit.recent import Recent

KEY_SECONDS = 60.0
MOST_SEALED = 500
KEPT = ("m.image", "m.file", "m.video")

log = logging.getLogger(__name__)


class Listener:
    def __init__(
        self,
        gateway: Gateway,
        client: Client,
        rooms: Rooms,
        keys: Keys,
        sender: Sender,
        signs: Signs,
        saved: Saved,
        words: Catalogue,
    ) -> None:
        self._gateway = gateway
        self._client = client
        self._rooms = rooms
        self._keys = keys
        self._sender = sender
        self._signs = signs
        self._saved = saved
        self._words = words
        self._media = Media(client)
        # The gateway knows a repeat by its chat, which changes when a room gains a person.
        self._settled = Recent("settled")
        self._overheard = Overheard()
        self.queues = Queues(client, saved, self._hear)

    async def _hear(self, said: Said) -> None:
        """Pass a message on to the gateway, or set it aside until its key comes."""
        event_id, is_amendment = said.event["event_id"], Message.of(said.event).is_amendment
        if self._settled.get(event_id) or is_amendment or said.room_id not in self._rooms:
            return
        if event := self._keys.decrypt(said.room_id, said.event):
            if event["type"] in ("m.room.message", "m.sticker"):
                await self._pass_on(replace(said, event=event))
        elif len(self._saved.sealed) < MOST_SEALED and await self._is_welcome(said):
            waiting = {"said": vars(said), "until": time.time() + KEY_SECONDS}
            self._saved.sealed.setdefault(event_id, waiting)

    async def hear_sealed(self, *, keys_may_follow: bool) -> None:
        """Look again at the messages whose keys had not come."""
        for event_id, waiting in list(self._saved.sealed.items()):
            said = Said(**waiting["said"])
            if said.room_id not in self._rooms:
                pass
            elif self._keys.decrypt(said.room_id, said.event):
                self.queues.add(said)
            elif keys_may_follow or time.time() < waiting["until"] or not await self._regret(said):
                continue
            del self._saved.sealed[event_id]

    async def greet(self, room_id: str, arrival: str) -> None:
        """Clients send a first message with the invitation, and that one is not answered."""
        alone = len(self._rooms.people(room_id)) == 1
        text = "hello_guest" if room_id in self._saved.guests else "hello" if alone else "hello_all"
        await self._remark(Target(room_id), self._words(text), arrival)

    async def _pass_on(self, said: Said) -> None:
        message, me = Message.of(said.event), self._client.user_id
        if not message.is_from_a_person:
            return
        origin = await self._origin(said)
        text = message.text_for(me, self._rooms.name_of(said.room_id, me))
        text = with_slashes(text, {command.name for command in self._gateway.commands})
        reply_to, at = message.reply_to, said.sent_at
        if not message.attachment and (answer := self._sender.fields.filled(reply_to, text)):
            text, reply_to = answer, None
        quotes: list[Quote] = []
        brought: list[File | Unread] = []
        command = text.startswith("/")
        kept = [] if command else self._overheard.kept(origin, at)
        if not (origin.mentioned or command):
            self._overheard.keep(origin, at, [origin.message_id] if message.kind in KEPT else [])
        elif (message.attachment or reply_to or kept) and await self._is_known(origin):
            quotes, carriers = await self._quoted(said.room_id, reply_to)
            for event_id in dict.fromkeys(each for each in kept if each != reply_to):
                carriers += (await self._quoted(said.room_id, event_id))[1]
            brought = await self._bring([message, *carriers])
        receipt = await self._gateway.prompt(
            text,
            origin,
            files=[each for each in brought if isinstance(each, File)],
            quotes=quotes,
            unread=[each for each in brought if isinstance(each, Unread)],
        )
        if kept and origin.mentioned and receipt.outcome == "turn":
            self._overheard.forget(origin)
        if receipt.outcome != "ignored":
            self._signs.seen(origin, typing=receipt.outcome == "turn")
        self._settled.put(origin.message_id, origin.chat_id)

    async def _origin(self, said: Said) -> Origin:
        """Direct only if the two were alone when it was said, and still are."""
        message, person = Message.of(said.event), said.event["sender"]
        chat = Chat(said.room_id, person)
        try:
            with self._client.stalls.watch(f"state of {said.room_id}", ""):
                direct = said.alone and await self._rooms.is_private(chat)
        except Refused:
            direct = False
        to_us = message.mentions(self._client.user_id) or self._sender.has_sent(message.reply_to)
        return Origin(
            message_id=said.event["event_id"],
            chat_id=chat.id if direct else said.room_id,
            sender_id=person,
            chat_type="direct" if direct else "group",
            sender_name=self._rooms.name_of(said.room_id, person),
            thread_id=message.thread,
            mentioned=said.alone or to_us,
            chat_name=self._rooms.title(said.room_id),
            sent_at=said.sent_at,
        )

    async def _quoted(
        self, room_id: str, event_id: str | None
    ) -> tuple[list[Quote], list[Message]]:
        """What was replied to, as it reads now."""
        if not event_id:
            return [], []
        try:
            event = await self._client.call("GET", endpoint("rooms", room_id, "event", event_id))
        except (Refused, TryLater) as error:
            log.warning("Cannot read the quoted message %s: %s", event_id, error)
            return [], []
        message = self._latest(room_id, event)
        if not (message.kind and (text := message.text or message.attachment)):
            return [], []
        return [Quote(self._rooms.name_of(room_id, event["sender"]), text)], [message]

    def _latest(self, room_id: str, event: Json) -> Message:
        edit = part(event, "unsigned", "m.relations", "m.replace")
        if "type" in edit and (new := self._keys.decrypt(room_id, edit)):
            return Message(part(new, "content", "m.new_content"))
        return Message.of(self._keys.decrypt(room_id, event) or event)

    async def _bring(self, messages: list[Message]) -> list[File | Unread]:
        """One prompt's files share the limit, so that they fit in one line of the protocol."""
        brought: list[File | Unread] = []
        space = self._gateway.limits.file_bytes
        for message in messages:
            if name := message.attachment:
                brought.append(file := await self._media.bring(message, name, space))
                space -= len(file.content) if isinstance(file, File) else 0
        return brought

    async def _is_known(self, origin: Origin) -> bool:
        return (await self._gateway.standing(origin)).known

    async def _is_welcome(self, said: Said) -> bool:
        return await self._is_known(await self._origin(said)) or said.room_id in self._saved.guests

    async def _regret(self, said: Said) -> bool:
        """In a group it may not have been for the bot, so one reply does for all with that key."""
        origin = await self._origin(said)
        session = string(part(said.event, "content"), "session_id")
        name = f"sealed {origin.message_id if said.alone else origin.sender_id + session}"
        target = Target(said.room_id, origin.thread_id, origin.message_id)
        return await self._remark(target, self._words("sealed"), name)

    async def _remark(self, target: Target, text: str, name: str) -> bool:
        """False if it may work later. Syncs wait for this, so it does not persist."""
        try:
            await self._sender.remark(target, text, name)
        except (Undeliverable, TryLater) as error:
            log.warning("Could not write to %s: %s", target.chat_id, error)
            return isinstance(error, Undeliverable)
        return True

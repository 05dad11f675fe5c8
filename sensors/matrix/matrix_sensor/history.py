"""Reads a message back from the homeserver, as it stands after its edits."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from matrix_sensor.client import Client, endpoint
from matrix_sensor.keys import Keys
from matrix_sensor.reading import Message, part
from matrix_sensor.rooms import Chat, Rooms
from sensorkit import Origin
from sensorkit.messenger import History, Quoted, optional


@dataclass
class MatrixHistory(History):
    client: Client
    rooms: Rooms
    keys: Keys

    async def read(self, origin: Origin, message_id: str) -> AsyncIterator[Quoted]:
        room_id = Chat.of(origin.chat_id).room_id
        with optional(f"read the quoted message {message_id}"):
            sender, message = await self.latest(room_id, message_id)
            if message.kind and (text := message.text or message.attachment):
                yield Quoted(self.rooms.name_of(room_id, sender), text, message.files(message_id))

    async def latest(self, room_id: str, event_id: str) -> tuple[str, Message]:
        """Return a message's sender, and what it says now."""
        event = await self.client.call("GET", endpoint("rooms", room_id, "event", event_id))
        edit = part(event, "unsigned", "m.relations", "m.replace")
        if "type" in edit and (new := self.keys.decrypt(room_id, edit)):
            return event["sender"], Message(part(new, "content", "m.new_content"))
        return event["sender"], Message.of(self.keys.decrypt(room_id, event) or event)

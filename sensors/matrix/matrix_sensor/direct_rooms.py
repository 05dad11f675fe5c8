"""Finds the room in which to write to a person, and makes one if there is none."""

from matrix_sensor.client import Client, endpoint, expected
from matrix_sensor.rooms import MEMBER, PRESENT, Chat, Rooms
from sensorkit.catalogue import Catalogue
from sensorkit.messenger import Refused, Unexplained
from sensorkit.recent import Recent

ENCRYPTION = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
SYNC_SECONDS = 10


class DirectRooms:
    def __init__(self, client: Client, rooms: Rooms, words: Catalogue) -> None:
        self._client = client
        self._rooms = rooms
        self._words = words
        self._chosen = Recent("direct")  # By the bot's account and the person.

    def chosen(self, person: str) -> Chat | None:
        room_id = self._chosen.get(f"{self._client.user_id} {person}")
        return Chat(room_id, person) if room_id else None

    async def open(self, person: str) -> Chat:
        """Return a direct chat with them. Someone who has turned one down is not invited again."""
        earlier = self.chosen(person)
        alone, is_synced = (
            self._rooms.alone_with(person),
            earlier and earlier.room_id in self._rooms,
        )
        for room_id in sorted(alone, key=lambda each: Chat(each, person) != earlier):
            if await self._rooms.is_private(Chat(room_id, person)):
                return self._choose(room_id, person)
        membership = await self._membership(earlier) if earlier else ""
        if membership and membership not in PRESENT:
            raise Refused(403, self._words("turned_down"), final=True)
        if not (earlier and membership) or is_synced:  # Or it is new, and on its way in a sync.
            earlier = self._choose(await self._make(person), person)
        if not await self._rooms.shows(earlier, SYNC_SECONDS):
            raise Unexplained("no sync has brought the new room")
        return earlier

    def _choose(self, room_id: str, person: str) -> Chat:
        if self.chosen(person) != (chat := Chat(room_id, person)):
            self._chosen.put(f"{self._client.user_id} {person}", room_id)
        return chat

    async def _membership(self, chat: Chat) -> str:
        """Ask for the person's, as a sync may be behind. Empty if the bot has left the room."""
        joined = await self._client.call("GET", endpoint("joined_rooms"))
        if chat.room_id not in joined["joined_rooms"]:
            return ""
        path = endpoint("rooms", chat.room_id, "state", MEMBER, chat.person)
        return expected(await self._client.call("GET", path), "membership")

    async def _make(self, person: str) -> str:
        """Make a room and invite them. It is encrypted if they have a device that can read that."""
        asked = {"device_keys": {person: list[str]()}}
        keys = await self._client.call("POST", endpoint("keys", "query"), json=asked)
        state = [ENCRYPTION] if keys.get("device_keys", {}).get(person) else []
        room = {"preset": "private_chat", "is_direct": True, "invite": [person]}
        made = await self._client.call(
            "POST", endpoint("createRoom"), json=room | {"initial_state": state}
        )
        return expected(made, "room_id")

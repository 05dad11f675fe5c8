"""Knows who is in which room, and so whether a room is a direct chat."""

import asyncio
import contextlib
from dataclasses import dataclass

import nio  # type: ignore[import-untyped]

from matrix_sensor.client import Client, endpoint
from sensorkit import Json

MEMBER = "m.room.member"
STATE = (MEMBER, "m.room.encryption", "m.room.name")
PRESENT = ("join", "invite")


@dataclass(frozen=True)
class Chat:
    """A room is one chat as a group and another as a person's direct chat. So a delivery itself
    says for whose eyes it is, however the room has changed since it was written."""

    room_id: str
    person: str = ""

    @classmethod
    def of(cls, chat_id: str) -> "Chat":
        room_id, _, person = chat_id.partition("|@")
        return cls(room_id, person and f"@{person}")

    @property
    def id(self) -> str:
        return f"{self.room_id}|{self.person}" if self.person else self.room_id


class Rooms:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.known = asyncio.Event()  # Nothing is sent until a sync has brought the whole state.
        self._synced = asyncio.Condition()

    def __contains__(self, room_id: str) -> bool:
        return room_id in self._client.rooms

    async def take(self, sync: Json) -> None:
        """Show nio only a sync's state, so that no message, however odd, can make it fail."""
        rooms = sync.get("rooms", {})
        for room_id in rooms.get("leave", ()):
            self._client.rooms.pop(room_id, None)
        joined = {
            room_id: {"state": {"events": _state(room, "state") + _state(room, "timeline")}}
            for room_id, room in rooms.get("join", {}).items()
        }
        news = {"rooms": {"join": joined}, "device_lists": sync.get("device_lists", {})}
        self._client.next_batch = ""  # Or nio skips a sync that brings the whole state again.
        response = nio.SyncResponse.from_dict(news | {"next_batch": sync["next_batch"]})
        await self._client.receive_response(response)
        async with self._synced:
            self._synced.notify_all()

    async def shows(self, chat: Chat, seconds: float) -> bool:
        """Wait until a sync has brought a new direct chat, and say whether one did in time."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._synced:
                return await self._synced.wait_for(
                    lambda: chat.room_id in self.alone_with(chat.person)
                )
        return False

    def alone_with(self, person: str) -> list[str]:
        """List the rooms that only this person is in or invited to, beside the bot."""
        rooms = self._client.rooms.items()
        return [each for each, room in rooms if person in room.users and len(room.users) == 2]

    def people(self, room_id: str) -> set[str]:
        """List who is joined or invited, without the bot, as of the last sync."""
        return set(self._client.rooms[room_id].users) - {self._client.user_id}

    def name_of(self, room_id: str, user_id: str) -> str:
        """Return their display name, with their id if someone else there goes by the same."""
        name: str | None = self._client.rooms[room_id].user_name(user_id)
        return name or user_id

    def title(self, room_id: str) -> str:
        return self._client.rooms[room_id].named_room_name() or ""  # Its name, or its alias.

    def is_encrypted(self, room_id: str) -> bool:
        return bool(self._client.rooms[room_id].encrypted)

    async def is_private(self, chat: Chat) -> bool:
        """Ask whether only the chat's person can read the room. The last sync may be behind."""
        if self.people(chat.room_id) != {chat.person}:
            return False
        events = await self._client.call("GET", endpoint("rooms", chat.room_id, "state"))
        present = {
            event["state_key"]
            for event in events
            if event["type"] == MEMBER and event["content"].get("membership") in PRESENT
        }
        rules = {event["type"]: event["content"] for event in events if not event["state_key"]}
        return (
            present == {chat.person, self._client.user_id}
            and rules.get("m.room.join_rules", {}).get("join_rule") != "public"
            and rules.get("m.room.history_visibility", {}).get("history_visibility")
            != "world_readable"
        )


def _state(room: Json, section: str) -> list[Json]:
    """Cut each event of state down to what matters, as nio drops one that has any field wrong."""
    events = room.get(section, {}).get("events", ())
    return [_essence(event) for event in events if event["type"] in STATE and "state_key" in event]


def _essence(event: Json) -> Json:
    kept = ("membership", "displayname", "algorithm", "name")
    content = {k: v for k, v in event["content"].items() if k in kept and isinstance(v, str)}
    return event | {"content": content, "unsigned": {}}

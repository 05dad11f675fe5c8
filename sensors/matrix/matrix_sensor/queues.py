"""Hands on each room's messages in order, so that a slow one holds up no other room."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from matrix_sensor.client import Client, endpoint
from matrix_sensor.state import State
from matrix_sensor.timeline import Said
from sensorkit import GatewayError, Json
from sensorkit.courier import keep_trying
from sensorkit.messenger import Refused, TryLater
from sensorkit.tasks import ChatOrder, spawn

Hear = Callable[[Said], Awaitable[None]]

MOST_QUEUED = 5000

log = logging.getLogger(__name__)


class Queues:
    """Holds a queue for each room. The queued ids are saved with the sync token, so that may move
    on at once. No text is written to the disk: after a restart, the server is asked for it. Of talk
    that is not listened to, not even the id is."""

    def __init__(self, client: Client, state: State) -> None:
        self._client = client
        self._state = state
        self._order = ChatOrder()
        self._queued: set[str] = set()

    def resume(self, hear: Hear) -> None:
        """Queue what the last process left unheard."""
        for event_id in [each for each in self._state.unheard if each not in self._queued]:
            self._queue(event_id, self._state.unheard[event_id], None, hear)

    def add(self, said: Said, hear: Hear, *, is_wanted: bool) -> None:
        """Queue a message. Only one that `is_wanted` outlives the process."""
        event_id, sender = said.event["event_id"], said.event.get("sender", "")
        if event_id not in self._queued:
            note = {"room_id": said.room_id, "alone": said.alone, "sender": sender}
            if is_wanted:
                self._state.unheard[event_id] = note
            self._queue(event_id, note, said.event, hear)

    async def make_room(self) -> None:
        """Wait while too many messages are queued. Newer ones stay on the server meanwhile."""
        while len(self._queued) > MOST_QUEUED:  # noqa: ASYNC110
            await asyncio.sleep(1)

    def _queue(self, event_id: str, note: Json, event: Json | None, hear: Hear) -> None:
        room_id = note["room_id"]

        async def attempt() -> None:
            path = endpoint("rooms", room_id, "event", event_id)
            with self._client.stalls.watch(f"from {room_id}", event_id):
                whole = event or await self._client.call("GET", path)
            await hear(Said(room_id, whole, note["alone"]))

        async def in_turn() -> None:
            try:
                async with self._order(room_id, note.get("sender", "")):
                    await keep_trying(f"the message {event_id}", attempt, TryLater, GatewayError)
            except Refused as refusal:
                log.warning("Cannot read the message %s any more: %s", event_id, refusal)
            except Exception:
                log.exception("Skipped the message %s, which cannot be read", event_id)
            self._state.unheard.pop(event_id, None)
            self._queued.discard(event_id)

        self._queued.add(event_id)
        spawn(in_turn())

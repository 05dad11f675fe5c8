"""Hands on each room's messages in order, so that a slow one holds up no other room."""

import asyncio
import itertools
import logging
from collections import deque
from collections.abc import Awaitable, Callable

from matrix_sensor.client import Client, Refused, endpoint
from matrix_sensor.saved import Saved
from matrix_sensor.timeline import Said
from sensorkit import GatewayError, Json
from sensorkit.courier import BRIEFLY, TryLater

MOST_QUEUED = 5000

log = logging.getLogger(__name__)


class Queues:
    """Holds a queue for each room. The queued ids are saved with the sync token, so that may move
    on at once. No text is written to the disk: after a restart, the server is asked for it."""

    def __init__(
        self, client: Client, saved: Saved, hear: Callable[[Said], Awaitable[None]]
    ) -> None:
        self._client = client
        self._saved = saved
        self._hear = hear
        self._queues: dict[str, deque[tuple[str, Json | None]]] = {}
        self._workers: dict[str, asyncio.Task[None]] = {}

    def resume(self) -> None:
        """Queue what the last process left unheard. Call this once, before `add`."""
        for event_id, note in self._saved.unheard.items():
            self._enqueue(note["room_id"], event_id, None)

    def add(self, said: Said) -> None:
        event_id = said.event["event_id"]
        if event_id not in self._saved.unheard:
            self._saved.unheard[event_id] = {"room_id": said.room_id, "alone": said.alone}
            self._enqueue(said.room_id, event_id, said.event)

    async def make_room(self) -> None:
        """Wait while too many messages are queued. Newer ones stay on the server meanwhile."""
        while len(self._saved.unheard) > MOST_QUEUED and self._workers:
            await asyncio.wait(self._workers.values(), timeout=1)

    def _enqueue(self, room_id: str, event_id: str, event: Json | None) -> None:
        if room_id not in self._queues:
            self._workers[room_id] = asyncio.create_task(self._work(room_id))
        self._queues.setdefault(room_id, deque()).append((event_id, event))

    async def _work(self, room_id: str) -> None:
        queue = self._queues[room_id]
        while queue:
            event_id, event = queue.popleft()
            try:
                await self._persist(room_id, event_id, event)
            except Refused as refusal:
                log.warning("Cannot read the message %s any more: %s", event_id, refusal)
            except Exception:
                log.exception("Skipped the message %s, which cannot be read", event_id)
            self._saved.unheard.pop(event_id, None)
        del self._queues[room_id], self._workers[room_id]

    async def _persist(self, room_id: str, event_id: str, event: Json | None) -> None:
        path = endpoint("rooms", room_id, "event", event_id)
        alone = self._saved.unheard[event_id]["alone"]
        for failures in itertools.count(1):
            try:
                with self._client.stalls.watch(f"from {room_id}", event_id):
                    event = event or await self._client.call("GET", path)
                await self._hear(Said(room_id, event, alone))
                return
            except (TryLater, GatewayError) as error:
                log.warning("The message %s is kept for another try: %s", event_id, error)
                await asyncio.sleep(max(getattr(error, "after", 0), BRIEFLY.pause(failures)))

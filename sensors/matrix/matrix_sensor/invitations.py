"""Decides which invitations are taken, and when a stranger's room is left again."""

import logging
import time
from collections.abc import Awaitable, Callable

from matrix_sensor.client import Client
from matrix_sensor.rooms import MEMBER, Chat, Rooms
from matrix_sensor.state import State
from sensorkit import Gateway, Json, Origin, Standing
from sensorkit.courier import RARELY
from sensorkit.messenger import Refused, TryLater
from sensorkit.tasks import spawn

MOST_WAITING = 200
MOST_GUESTS = 20

Move = Callable[[str], Awaitable[object]]

log = logging.getLogger(__name__)


class Invitations:
    def __init__(self, gateway: Gateway, client: Client, rooms: Rooms, state: State) -> None:
        self._gateway = gateway
        self._client = client
        self._rooms = rooms
        self._state = state
        self._failures: dict[str, tuple[int, float]] = {}  # By room: how many, and the next try.
        self._moving: set[str] = set()  # The rooms that are being joined or left.

    async def attend(self, sync: Json) -> None:
        """Note the sync's invitations, and look again at all that wait."""
        rooms, state = sync.get("rooms", {}), self._state
        for room_id in rooms.get("leave", ()):
            state.invitations.pop(room_id, None)
            state.guests.pop(room_id, None)
        for room_id, room in rooms.get("invite", {}).items():
            for event in room["invite_state"]["events"]:
                if (event.get("type"), event.get("state_key")) == (MEMBER, self._client.user_id):
                    direct = event["content"].get("is_direct") is True
                    state.invitations[room_id] = {"from": event["sender"], "direct": direct}
        for room_id, invitation in list(state.invitations.items()):
            await self._consider(room_id, invitation["from"], invitation["direct"])
        state.invitations = dict(list(state.invitations.items())[-MOST_WAITING:])
        for room_id, person in list(state.guests.items()):
            await self._review(room_id, person)

    async def _consider(self, room_id: str, person: str, direct: bool) -> None:
        state, standing = self._state, await self._standing(room_id, person)
        if not standing.known:
            if not (direct and standing.pairing and len(state.guests) < MOST_GUESTS):
                return
            state.guests[room_id] = person
            await state.save()
        self._begin(self._client.join, room_id, lambda: state.invitations.pop(room_id, None))

    async def _review(self, room_id: str, person: str) -> None:
        state, standing = self._state, await self._standing(room_id, person)
        crowded = room_id in self._rooms and self._rooms.people(room_id) != {person}
        if standing.known:
            state.guests.pop(room_id, None)
        elif crowded or not standing.pairing:
            self._begin(self._client.room_leave, room_id, lambda: state.guests.pop(room_id, None))

    async def _standing(self, room_id: str, person: str) -> Standing:
        return await self._gateway.standing(Origin("", Chat(room_id, person).id, person))

    def _begin(self, move: Move, room_id: str, settled: Callable[[], object]) -> None:
        """Join or leave in the background, as that can wait long for another server. `settled`
        is called unless it must be tried again."""
        failures, next_try = self._failures.get(room_id, (0, 0))

        async def attempt() -> None:
            try:
                await move(room_id)
            except Refused as refusal:
                log.warning("Gave up joining or leaving %s: %s", room_id, refusal)
            except TryLater as error:
                log.warning("Could not join or leave %s yet: %s", room_id, error)
                pause = max(error.after, RARELY.pause(failures + 1))
                self._failures[room_id] = failures + 1, time.monotonic() + pause
                return
            finally:
                self._moving.remove(room_id)
            self._failures.pop(room_id, None)
            settled()

        if room_id not in self._moving and time.monotonic() >= next_try:
            self._moving.add(room_id)
            spawn(attempt())

"""Logs in, and takes one sync after another."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from matrix_sensor import client as matrix_client
from matrix_sensor.account import Account
from matrix_sensor.client import Client, LoggedOut, endpoint
from matrix_sensor.identity import Identity
from matrix_sensor.invitations import Invitations
from matrix_sensor.keys import Keys
from matrix_sensor.login import log_in
from matrix_sensor.rooms import Rooms
from matrix_sensor.state import State
from matrix_sensor.timeline import sync_filter
from sensorkit import Json
from sensorkit.messenger import Health, Refused

POLL_SECONDS = 30.0
WATCHFUL_POLL_SECONDS = 3.0  # While an invitation, a guest or a message waits.
WHOLE_STATE_SECONDS = 300


@dataclass
class Syncing:
    client: Client
    account: Account
    address: str
    health: Health
    state: State
    rooms: Rooms
    keys: Keys
    identity: Identity
    invitations: Invitations
    _logged_in = False

    async def step(self, read: Callable[[Json, str], Awaitable[None]]) -> None:
        """Take one sync, and call `read` with it and the token that it began at."""
        try:
            if not self._logged_in:
                await log_in(self.client, self.account, self.address, self.state)
                self._logged_in = True
            sync = await self._fetch()
            self.client.stalls.answered()
            await self.rooms.take(sync)
            await self.keys.take(sync)
            await self.identity.attend(sync)
            if self.state.since:  # What was said before the first start is history.
                self._serve()
                await read(sync, self.state.since)
            await self.invitations.attend(sync)
        except LoggedOut:
            self._logged_in = False
            raise
        self.state.since = sync["next_batch"]
        await self.state.save()
        self._serve()

    async def _fetch(self) -> Json:
        state, whole = self.state, not self.rooms.known.is_set()
        watchful = state.invitations or state.guests or state.sealed or state.unheard
        at_once = whole or not self.health.is_connected
        wait = 0 if at_once else WATCHFUL_POLL_SECONDS if watchful else POLL_SECONDS
        path = endpoint(
            "sync",
            since=state.since,
            filter=sync_filter(),
            timeout=int(wait * 1000),
            full_state="true" if whole else None,
        )
        seconds = WHOLE_STATE_SECONDS if whole else wait + matrix_client.DEADLINE
        try:
            sync: Json = await self.client.call("GET", path, seconds=seconds)
        except Refused as refusal:
            if refusal.code == 400:  # The server no longer knows the token, and never will.
                state.since = None
            raise
        return sync

    def _serve(self) -> None:
        self.rooms.known.set()
        self.health.connection("connected")

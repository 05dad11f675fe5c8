"""Keeps the bot logged in and syncing, for ever."""

import asyncio
import logging
from pathlib import Path

from matrix_sensor import client as matrix_client
from matrix_sensor.account import Account
from matrix_sensor.client import RARELY, Barred, Client, LoggedOut, Refused, endpoint
from matrix_sensor.door import Door
from matrix_sensor.health import Health
from matrix_sensor.identity import Identity
from matrix_sensor.keys import Keys
from matrix_sensor.listener import Listener
from matrix_sensor.login import Unusable, log_in
from matrix_sensor.rooms import Rooms
from matrix_sensor.saved import Saved
from matrix_sensor.sender import Sender
from matrix_sensor.signs import Signs
from matrix_sensor.timeline import news, sync_filter
from sensorkit import Gateway, GatewayError, Json, TurnEnd
from sensorkit.catalogue import Catalogue
from sensorkit.courier import BRIEFLY, TryLater

POLL_SECONDS = 30.0
WATCHFUL_POLL_SECONDS = 3.0  # While an invitation, a guest or a message waits.
WHOLE_STATE_SECONDS = 300
DRAFT_SECONDS = 2.0  # Synapse allows ten events at once, and then one in five seconds.

log = logging.getLogger(__name__)


class Link:
    def __init__(
        self,
        gateway: Gateway,
        words: Catalogue,
        health: Health,
        account: Account,
        address: str,
        folder: Path,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._gateway = gateway
        self._health = health
        self._account = account
        self._address = address
        self._client = client = Client(address, folder)
        self._saved = saved = Saved.load(folder / "state.json")
        self._rooms = rooms = Rooms(client)
        self._keys = keys = Keys(client)
        self._identity = Identity(client, account, health, folder)
        self._signs = signs = Signs(client)
        commands = {command.name for command in gateway.commands}
        self._sender = sender = Sender(client, rooms, keys, words, health, commands)
        self._door = Door(gateway, client, rooms, saved)
        self._listener = Listener(gateway, client, rooms, keys, sender, signs, saved, words)
        self._logged_in = self._knows_rooms = False

    async def hold(self) -> None:
        failures = 0
        while True:
            try:
                await self._step(at_once=failures > 0)
                failures = 0
            except Exception as error:
                failures += 1
                await asyncio.sleep(await self._report(error, failures))

    async def _report(self, error: Exception, failures: int) -> float:
        """Returns how long to pause."""
        if isinstance(error, Unusable):
            await self._health.fail(error.problem, reason=error)
            return RARELY.pause(failures)
        if isinstance(error, Barred):
            await self._health.fail("barred", reason=error)
        elif isinstance(error, TryLater | Refused | GatewayError):
            self._health.retrying(error)
        else:
            log.error("A sync failed", exc_info=error)
            self._health.retrying(type(error).__name__)
        self._logged_in &= not isinstance(error, LoggedOut)
        if isinstance(error, TryLater):
            return max(error.after, error.backoff.pause(failures))
        return BRIEFLY.pause(failures)

    async def _step(self, *, at_once: bool) -> None:
        saved = self._saved
        if not self._logged_in:
            await log_in(self._client, self._account, self._address, saved)
            self._logged_in = True
        await self._listener.queues.make_room()
        sync = await self._sync(at_once)
        self._client.stalls.answered()
        await self._rooms.take(sync)
        await self._keys.take(sync)
        await self._identity.attend(sync)
        if saved.since:  # What was said before the first start is history.
            self._serve()
            await self._read(sync, saved.since)
        await self._door.attend(sync)
        saved.since = sync["next_batch"]
        await saved.save()
        self._serve()

    async def _sync(self, at_once: bool) -> Json:
        saved, whole = self._saved, not self._knows_rooms
        watchful = saved.invitations or saved.guests or saved.sealed or saved.unheard
        wait = 0 if whole or at_once else WATCHFUL_POLL_SECONDS if watchful else POLL_SECONDS
        path = endpoint(
            "sync",
            since=saved.since,
            filter=sync_filter(),
            timeout=int(wait * 1000),
            full_state="true" if whole else None,
        )
        seconds = WHOLE_STATE_SECONDS if whole else wait + matrix_client.DEADLINE
        try:
            sync: Json = await self._client.call("GET", path, seconds=seconds)
        except Refused as refusal:
            if refusal.status == 400:  # The server no longer knows the token, and never will.
                saved.since = None
            raise
        return sync

    def _serve(self) -> None:
        """Deliveries wait until the bot knows which rooms it is in, and who else is."""
        self._health.synced()
        if not self._knows_rooms:
            self._knows_rooms = True
            self._listener.queues.resume()
            self._gateway.on_delivery(self._sender.deliver)
            self._gateway.on_draft(self._sender.show, every=DRAFT_SECONDS)
            self._gateway.on_turn_end(self._end_turn)

    async def _read(self, sync: Json, since: str) -> None:
        more_keys = bool(sync.get("to_device", {}).get("events"))
        await self._listener.hear_sealed(keys_may_follow=more_keys)
        joined = sync.get("rooms", {}).get("join", {})
        reading = (self._read_room(room_id, room, since) for room_id, room in joined.items())
        for outcome in await asyncio.gather(*reading, return_exceptions=True):
            if outcome:
                raise outcome

    async def _read_room(self, room_id: str, room: Json, since: str) -> None:
        people = self._rooms.people(room_id)
        new = await news(self._client, room_id, room.get("timeline", {}), since, people)
        if new.arrival:
            await self._listener.greet(room_id, new.arrival)
        for said in new.said:
            self._listener.queues.add(said)

    async def _end_turn(self, end: TurnEnd) -> None:
        self._signs.ended(end)
        await self._sender.close_draft(end)

"""Looks up the bot's own id, and names, and keeps them, as each call is metered."""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable

from feishu_sensor.api import Api
from sensorkit import Json, Origin
from sensorkit.messenger import Refused, TryLater, with_retries
from sensorkit.recent import Latest, Recent

# Seconds until a name, or the lack of one, is asked about again.
NAME_LASTS, GROUP_NAME_LASTS, NAMELESS_LASTS = 7 * 86400, 86400, 3600
LOOK_UP_SECONDS = 5

log = logging.getLogger(__name__)


def is_colleague(header: Json, person: Json) -> bool:
    """Tell whether an event's sender is of the app's own tenant, which the header names.

    An app that is shared externally also hears people of other tenants.
    """
    return bool(header.get("tenant_key")) and person.get("tenant_key") == header["tenant_key"]


class People:
    def __init__(self, api: Api, app_id: str) -> None:
        self._api = api
        self._app_id = app_id
        self._own = Recent("own")
        self._asking_own_id = asyncio.Lock()
        self._names = Recent("names")
        self._overheard: Latest[str, tuple[str, float]] = Latest(5000)  # From talk: never stored.
        self._colleagues = Recent("colleagues", 20_000)

    async def own_id(self, *, ask: bool = True) -> str:
        """Return the bot's id, or nothing if it is unknown and need not be asked for.

        So a bot at rest makes no metered call. Callers leave in the order in which they came.
        """
        async with self._asking_own_id:
            if ask and not self._own.get(self._app_id):
                self._own.put(self._app_id, await with_retries(self._api.own_id))
            return self._own.get(self._app_id) or ""

    def is_own_app(self, sender: str) -> bool:
        return sender == self._app_id

    def note_asker(self, origin: Origin) -> None:
        """Keep whether someone who speaks to the bot is of its own organisation."""
        if origin.colleague != self.is_known_colleague(origin.sender_id):
            self._colleagues.put(origin.sender_id, "yes" * origin.colleague)

    def is_known_colleague(self, person: str) -> bool:
        return bool(self._colleagues.get(person))

    def remembered(self, person: str) -> str:
        return self._entry(person)[0]

    def overhear(self, person: str, name: str) -> None:
        self._overheard.put(person, (name, time.time() + NAME_LASTS))

    def learn(self, person: str, name: str) -> None:
        """Keep the name that a mention carries, with or without the scope for names."""
        if name and name != self._stored(person)[0]:
            self._names.put(person, json.dumps([name, time.time() + NAME_LASTS]))

    async def name_of(self, person: str, *, for_talk: bool = False) -> str:
        """Look a name up. It is empty if Feishu will not say."""
        return await self._looked_up(person, self._api.name_of, NAME_LASTS, for_talk=for_talk)

    async def group_name(self, chat: str) -> str:
        return await self._looked_up(chat, self._api.group_name, GROUP_NAME_LASTS)

    async def _looked_up(
        self, key: str, ask: Callable[[str], Awaitable[str]], lasts: int, *, for_talk: bool = False
    ) -> str:
        name, until = self._entry(key)
        if time.time() < until:
            return name
        try:
            async with asyncio.timeout(LOOK_UP_SECONDS):
                name = await ask(key) or name
        except Refused as refusal:
            log.info("Feishu does not name %s: %s", key, refusal)
        except (TryLater, TimeoutError):
            return name
        until = time.time() + (lasts if name else NAMELESS_LASTS)
        if for_talk:
            self._overheard.put(key, (name, until))
        else:
            self._names.put(key, json.dumps([name, until]))
        return name

    def _entry(self, person: str) -> tuple[str, float]:
        entries = self._stored(person), self._overheard.get(person, ("", 0))
        return max(entries, key=lambda entry: (bool(entry[0]), entry[1]))

    def _stored(self, person: str) -> tuple[str, float]:
        name, until = json.loads(self._names.get(person) or '["", 0]')
        return name, until

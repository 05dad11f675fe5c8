"""The sign that a message was seen: a reaction, which stays until its turn ends."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from feishu_sensor.api import Api
from feishu_sensor.client import Refused, briefly
from sensorkit.courier import TryLater
from sensorkit.recent import Recent

EMOJI = "Typing"
OVER = ""

log = logging.getLogger(__name__)


class Seen:
    """Nothing waits for a reaction, and nothing fails with it."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._reactions = Recent("reactions")
        self._changing: dict[str, asyncio.Task[None]] = {}

    def put_on(self, message_id: str) -> None:
        self._queue(message_id, self._add)

    def take_off(self, message_ids: Iterable[str]) -> None:
        for message_id in message_ids:
            self._queue(message_id, self._remove)

    async def _add(self, message_id: str) -> None:
        if self._reactions.get(message_id) is None:  # Else it is there, or its turn is over.
            self._reactions.put(message_id, await self._api.react(message_id, EMOJI))

    async def _remove(self, message_id: str) -> None:
        if reaction := self._reactions.get(message_id):
            await briefly(partial(self._api.unreact, message_id, reaction))
        if reaction != OVER:
            self._reactions.put(message_id, OVER)

    def _queue(self, message_id: str, change: Callable[[str], Awaitable[None]]) -> None:
        """One message's changes keep their order, since a turn may end before its sign is on."""
        earlier = self._changing.get(message_id)

        async def in_turn() -> None:
            try:
                if earlier:
                    await earlier
                await change(message_id)
            except (Refused, TryLater) as error:
                log.warning("Cannot change the reaction to %s: %s", message_id, error)
            finally:
                if self._changing[message_id] is asyncio.current_task():
                    del self._changing[message_id]

        self._changing[message_id] = asyncio.create_task(in_turn())

"""Long polling. An update is confirmed only once it is handled, or safe on the disk."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any

from sensorkit import Json
from sensorkit.courier import BRIEFLY
from sensorkit.messenger import Health, Problem, Refused
from sensorkit.tasks import spawn
from telegram_sensor.api import Api, says
from telegram_sensor.backlog import Backlog

KINDS = ("message", "callback_query")
# Telegram shows this many updates, from the oldest that is not confirmed.
WINDOW = 100
# Seconds that a poll waits for news.
LONG = 25
# While an update is in hand every poll returns at once, so they are spaced by this much. Telegram
# shows only one update to a poll that repeats its offset within half a second.
GLANCE = 0.6
# Two pollers take turns at succeeding, so only this long without a conflict shows that it is over.
TRUCE = 60


async def ask(api: Api, method: str, **params: Any) -> Any:
    """Make a call of connecting, and raise a refusal as the `Problem` that it stands for."""
    try:
        return await api.call(method, **params)
    except Refused as refusal:
        conflict = "webhook" if says(refusal, "webhook") else "rival"
        if problem := {404: "wrong", 409: conflict}.get(refusal.code):
            raise Problem(problem, refusal, BRIEFLY) from None
        raise


class Polling:
    def __init__(self, api: Api, health: Health, backlog: Backlog) -> None:
        self._api = api
        self._health = health
        self._backlog = backlog
        self._in_hand: dict[int, asyncio.Task[None]] = {}
        self._resumed = list(backlog.updates.values())
        self._next: Json = {"timeout": 0}
        self._rival_seen = -math.inf

    async def poll(self, hear: Callable[[Json], Awaitable[None]]) -> None:
        """Poll once, and run `hear` for each new update, all at once, after the backlog's."""
        self._take(self._resumed, hear)
        # An offset comes from the latest answer alone, and is never stored. Ids start anew after
        # a quiet week or with another bot, and an old offset would erase new messages.
        params, self._next, self._resumed = self._next, {"timeout": 0}, []
        try:
            updates = await ask(
                self._api, "getUpdates", limit=WINDOW, allowed_updates=KINDS, **params
            )
        except Problem as problem:
            if problem.name == "rival":
                self._rival_seen = time.monotonic()
            raise
        if time.monotonic() - self._rival_seen > TRUCE:
            self._health.connection("connected")
        self._take(updates, hear)
        numbers = [update["update_id"] for update in updates]
        self._in_hand = {n: t for n, t in self._in_hand.items() if n in numbers or not t.done()}
        if numbers:
            await asyncio.wait([self._in_hand[number] for number in numbers], timeout=GLANCE)
        unfinished = [each for each in updates if not self._in_hand[each["update_id"]].done()]
        # A full window hides newer updates, so the slow ones make way.
        if unfinished and len(updates) >= WINDOW:
            unfinished = await self._backlog.keep(unfinished)
        after = numbers[-1] + 1 if numbers else None
        self._next = {
            "offset": unfinished[0]["update_id"] if unfinished else after,
            "timeout": LONG,
        }

    def _take(self, updates: list[Json], hear: Callable[[Json], Awaitable[None]]) -> None:
        async def handle(update: Json) -> None:
            await hear(update)
            await self._backlog.forget(update["update_id"])

        for update in updates:
            if update["update_id"] not in self._in_hand:
                self._in_hand[update["update_id"]] = spawn(handle(update))

"""Long polling, for ever. An update is confirmed only once it is handled, or safe on the disk."""

import asyncio
import itertools
import math
import time
from collections.abc import Awaitable, Callable

from sensorkit import Gateway, Json
from sensorkit.catalogue import Catalogue
from sensorkit.courier import BRIEFLY, TryLater
from telegram_sensor.api import Api, Refused, WrongToken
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


class Link:
    def __init__(self, gateway: Gateway, api: Api, words: Catalogue) -> None:
        self._gateway = gateway
        self._api = api
        self._words = words
        self._failures = itertools.count(1)
        self._rival_seen = -math.inf

    async def sign_in(self) -> Json:
        """The bot's own user."""
        self._gateway.status("connecting")
        while True:
            try:
                me: Json = await self._api.call("getMe")
            except (Refused, TryLater) as error:
                await self._suffer(error)
            else:
                return me

    async def poll(self, hear: Callable[[Json], Awaitable[None]], backlog: Backlog) -> None:
        """Run `hear` for each update, all at once, beginning with those of the backlog."""

        async def handle(update: Json) -> None:
            await hear(update)
            await backlog.forget(update["update_id"])

        in_hand = {n: asyncio.create_task(handle(each)) for n, each in backlog.updates.items()}
        offset, wait = None, 0
        while True:
            try:
                updates = await self._api.call(
                    "getUpdates", offset=offset, limit=WINDOW, timeout=wait, allowed_updates=KINDS
                )
            except (Refused, TryLater) as error:
                offset, wait = None, 0
                await self._suffer(error)
                continue
            self._api.stalls.answered()
            if time.monotonic() - self._rival_seen > TRUCE:
                self._failures = itertools.count(1)
                self._gateway.status("connected")
            for update in updates:
                if update["update_id"] not in in_hand:
                    in_hand[update["update_id"]] = asyncio.create_task(handle(update))
            numbers = [update["update_id"] for update in updates]
            in_hand = {n: task for n, task in in_hand.items() if n in numbers or not task.done()}
            if numbers:
                await asyncio.wait([in_hand[number] for number in numbers], timeout=GLANCE)
            unfinished = [each for each in updates if not in_hand[each["update_id"]].done()]
            # A full window hides newer updates, so the slow ones make way.
            if unfinished and len(updates) >= WINDOW:
                unfinished = await backlog.keep(unfinished)
            # An offset comes from the latest answer alone, and is never stored. Ids start anew
            # after a quiet week or with another bot, and an old offset would erase new messages.
            after = numbers[-1] + 1 if numbers else None
            offset, wait = unfinished[0]["update_id"] if unfinished else after, LONG

    async def _suffer(self, error: Refused | TryLater) -> None:
        code = error.code if isinstance(error, Refused) else 0
        if isinstance(error, WrongToken) or code == 404:
            await self._report("wrong")
        elif code == 409 and "webhook" in str(error).lower():
            await self._report("webhook")
        elif code == 409:
            self._rival_seen = time.monotonic()
            await self._report("rival")
        else:
            self._gateway.status("connecting", self._words("retrying", reason=error))
        later = error if isinstance(error, TryLater) else TryLater("", backoff=BRIEFLY)
        await asyncio.sleep(max(later.after, later.backoff.pause(next(self._failures))))

    async def _report(self, problem: str) -> None:
        self._gateway.status("failed", self._words(f"{problem}_status"))
        await self._gateway.notice(self._words(problem))

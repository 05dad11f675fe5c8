"""Long polling. An update is confirmed only once it is handled, or safe on the disk."""

import asyncio
import itertools
import json
import logging
import math
import re
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from sensorkit import Json
from sensorkit.courier import BRIEFLY
from sensorkit.durable import write_whole
from sensorkit.messenger import Health, Problem, Refused
from sensorkit.tasks import spawn
from telegram_sensor.api import Api, says
from telegram_sensor.rich import nodes

KINDS = ("message", "edited_message", "callback_query")
# Telegram shows this many updates, from the oldest that is not confirmed.
WINDOW = 100
# Seconds that a poll waits for news.
LONG = 25
# While an update is in hand every poll returns at once, so they are spaced by this much. Telegram
# shows only one update to a poll that repeats its offset within half a second.
GLANCE = 0.6
# Two pollers take turns at succeeding, so only this long without a conflict shows that it is over.
TRUCE = 60
MOST_KEPT = 1000
# A command with words after it, or the address on which the login to an MCP server ends.
SECRET = re.compile(r"^\s*[/／]\s?\S+\s+\S|/purrcat-login/")

log = logging.getLogger(__name__)


async def ask(api: Api, method: str, **params: Any) -> Any:
    """Make a call of connecting, and raise a refusal as the `Problem` that it stands for."""
    try:
        return await api.call(method, **params)
    except Refused as refusal:
        conflict = "webhook" if says(refusal, "webhook") else "rival"
        if problem := {404: "wrong", 409: conflict}.get(refusal.code):
            raise Problem(problem, refusal, BRIEFLY) from None
        raise


class Backlog:
    """Keeps on disk the updates that were confirmed to Telegram before they were handled."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._writing = asyncio.Lock()
        self.updates: dict[int, Json] = {}  # By id, oldest first.
        try:
            self.updates = {each["update_id"]: each for each in json.loads(path.read_bytes())}
        except FileNotFoundError:
            pass
        except (ValueError, TypeError, LookupError):
            log.warning("Skipped %s, which is damaged", path)

    async def keep(self, updates: list[Json]) -> list[Json]:
        """Store the updates up to the first that may hold a secret. Return those that are not
        stored, which must stay unconfirmed."""
        storable = list(itertools.takewhile(_holds_no_secret, updates))
        kept = self.updates | {each["update_id"]: each for each in storable}
        if not storable or len(kept) > MOST_KEPT:
            return updates
        self.updates = kept
        return updates[len(storable) :] if await self._save() else updates

    async def forget(self, number: int) -> None:
        """Take out an update that has been handled."""
        if self.updates.pop(number, None):
            await self._save()

    async def _save(self) -> bool:
        async with self._writing:
            try:
                text = json.dumps(list(self.updates.values()))
                await asyncio.to_thread(write_whole, self._path, text)
            except OSError as error:
                log.warning("Could not write %s: %s", self._path, error)
                return False
        return True


class Polling:
    def __init__(self, api: Api, health: Health, backlog: Path) -> None:
        self._api = api
        self._health = health
        self._backlog = Backlog(backlog)
        self._in_hand: dict[int, asyncio.Task[None]] = {}
        self._resumed = list(self._backlog.updates.values())
        self._next: Json = {"timeout": 0}
        self._rival_seen = -math.inf

    async def poll(
        self, hear: Callable[[Json], Awaitable[None]], is_wanted: Callable[[Json], bool]
    ) -> None:
        """Poll once, and run `hear` for each new update, all at once, after the backlog's. Only
        one that `is_wanted` is ever written to the disk."""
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
            unfinished = await self._backlog.keep(list(filter(is_wanted, unfinished)))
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


def _holds_no_secret(update: Json) -> bool:
    texts = (node.get(name) for node in nodes(update) for name in ("text", "caption"))
    return not any(isinstance(text, str) and SECRET.search(text) for text in texts)

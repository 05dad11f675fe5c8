"""Stores what the webhook sensor has accepted, and starts a run for each as there is room."""

import asyncio
import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import Field

from bot.automation.destinations import Destination, Destinations
from bot.automation.feeds.news import News
from bot.automation.webhooks.hooks import Hooks
from bot.automation.webhooks.payloads import fixed_inputs, inputs_of, item_of
from bot.delivery.notices import Notices
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.messages import Params
from core.base.chat import Post, inline
from core.base.messages import Json
from core.base.rights import Role, Space
from core.base.texts import Problem, Text
from core.config.secrets import Secrets
from core.config.settings import MB, Settings
from core.config.webhooks import Webhook
from core.harness.definition.library import Graphs
from core.harness.runs.operations import NoRoom, Runs
from core.harness.runs.records import UNFINISHED, Actor
from core.requests.previews import Inert
from core.store import links
from core.store.database import Change, Database, StoreError
from core.store.inbox import Inbox, message_key

MOST_WAITING, _MOST_WAITING_BYTES = 1000, 100 * MB  # For one webhook.
_ORPHAN_SECONDS = 30 * 86_400  # An entry may be missing by a slip in the file.


class _Delivery(Params):
    name: str = Field(max_length=64)
    id: str = Field("", max_length=1000)
    event: str = Field("", max_length=200)
    body: str = ""
    ping: bool = False  # The sender only tries the address.


@dataclass
class Deliveries:
    settings: Callable[[], Settings]
    secrets: Secrets
    db: Database
    inbox: Inbox
    notices: Notices
    hooks: Hooks
    destinations: Destinations
    news: News
    graphs: Graphs
    runs: Runs

    def __post_init__(self) -> None:
        self._any_wait = True
        self._told: dict[str, str] = {}  # By webhook: why it is held up, as its chat last heard.
        self._accepting = asyncio.Lock()

    async def accept(self, link: Link, params: object) -> Json:
        """`_purrcat/webhook`: store a delivery, unless its id has come before."""
        self.hooks.receivers.require(link)
        given = _Delivery.model_validate(params)
        name, limits, change = given.name, self.settings().limits, Change()
        await self.hooks.refresh()
        if (hook := self.hooks.entries.get(name)) is None:
            return {"accepted": False, "reason": "unknown"}
        if (place := self.hooks.place_of(hook)) is None:
            text = Text("webhooks.no_chat", name=name, chat=inline(hook.chat))
            self.notices.tell_daily(str(text), text)
            return {"accepted": False, "reason": "unknown"}
        if len(given.body.encode()) > limits.message_bytes:
            return {"accepted": False, "reason": "large"}
        digest = hashlib.sha256(f"{place.space.key} {given.id}".encode()).hexdigest()
        key = message_key("", name, digest, "webhook")
        body, event = self.secrets.mask(given.body), self.secrets.mask(given.event)
        async with self._accepting:
            if given.id and await self.inbox.has(key):
                return {"accepted": True}
            count, size = await self.backlog(name)
            if count >= MOST_WAITING or size >= _MOST_WAITING_BYTES:
                self.notices.tell_daily(f"webhook {name} full", Text("webhooks.full", name=name))
                return {"accepted": False, "reason": "full"}
            if given.ping:
                self.destinations.tell(change, place, Post(Text("webhooks.pinged", name=name)))
            elif hook.graph:
                statement = "INSERT INTO webhook_deliveries VALUES (NULL, ?, ?, ?, ?, ?, ?)"
                row = name, place.space.key, time.time(), event, len(body.encode()), body
                change.sql(statement, *row).then(self._mark_waiting)
            else:
                await self._report(change, name, place, event, body)
            if given.id:
                self.inbox.add_handled(change, key)
            await self.db.commit(change)
        return {"accepted": True}

    async def backlog(self, name: str) -> tuple[int, int]:
        """Count a webhook's deliveries that still wait for a run or a report, and their bytes."""
        query = "SELECT count(*), total(bytes) FROM webhook_deliveries WHERE hook = ?"
        [(count, size)] = await self.db.rows(query, name)
        return count + await self.news.deliveries_of(name), int(size)

    async def wait_elsewhere(self, name: str, space: Space) -> bool:
        """Tell whether deliveries that came for another chat wait under this name."""
        query = "SELECT 1 FROM webhook_deliveries WHERE hook = ? AND space != ? LIMIT 1"
        return bool(await self.db.rows(query, name, space.key))

    def drop(self, change: Change, name: str) -> None:
        """Forget what waits for a webhook that is removed."""
        change.sql("DELETE FROM webhook_deliveries WHERE hook = ?", name)
        self.news.drop_deliveries(change, name)

    async def start_runs(self) -> None:
        """Start what waits, oldest first. Called every second, and free while nothing waits."""
        if not self._any_wait or not self.hooks.are_known:
            return
        self._any_wait = False
        try:
            for (name,) in await self.db.rows("SELECT DISTINCT hook FROM webhook_deliveries"):
                self._mark_waiting()  # Until a round finds nothing.
                await self._work_off(name)
        except BaseException:
            self._mark_waiting()
            raise

    def _mark_waiting(self) -> None:
        self._any_wait = True

    async def _work_off(self, name: str) -> None:
        hook = self.hooks.entries.get(name)
        if hook is None or (place := self.hooks.place_of(hook)) is None:
            old = "FROM webhook_deliveries WHERE hook = ? AND at < ?"
            if await self.db.rows(f"SELECT 1 {old}", name, before := time.time() - _ORPHAN_SECONDS):
                await self.db.commit(Change().sql(f"DELETE {old}", name, before))
            return
        room = await self._room_for(name, hook, place.space)
        query = "SELECT id, event, body FROM webhook_deliveries WHERE hook = ? ORDER BY id LIMIT ?"
        for number, event, body in await self.db.rows(query, name, room):
            # If the webhook has just been removed, another's delivery may have taken the number.
            statement = "DELETE FROM webhook_deliveries WHERE id = ? AND hook = ?"
            change = Change().sql(statement, number, name)
            try:
                await self._start(change, name, hook, place, event, body)
            except StoreError:
                raise
            except NoRoom:
                return
            except Problem as problem:
                await self._tell_held(name, place, problem.text)
                return
            await self.db.commit(change)
            self._told.pop(name, None)

    async def _room_for(self, name: str, hook: Webhook, space: Space) -> int:
        """Count the runs that it may start: a person's webhooks share half of what that person
        may have in a chat, and each can have one. The rest is for their commands and alarms."""
        settings, author = self.settings(), self.hooks.author_of(hook)
        unfinished = await self.runs.listing(space, UNFINISHED, 1000)
        titles = [run.title for run in unfinished if run.by_alarm and run.author == author]
        of_webhooks = set(map(_title, self.hooks.entries))
        most = settings.limits.chat_runs
        most = settings.speakers_part(space, most) if hook.admin else most
        room = most // 2 - sum(title in of_webhooks for title in titles)
        return max(room, int(_title(name) not in titles))

    async def _start(
        self, change: Change, name: str, hook: Webhook, place: Destination, event: str, body: str
    ) -> None:
        """Stage a delivery's run. A `Problem` is one that every delivery would have."""
        if not hook.graph:  # The entry has been edited since it came.
            await self._report(change, name, place, event, body)
            return
        graph, limits = (await self.graphs.plan(hook.graph)).graph, self.settings().limits
        fixed = fixed_inputs(graph, hook.inputs)
        try:
            inputs = await asyncio.to_thread(inputs_of, graph, fixed, event, body, limits)
        except Problem as bad:
            text = Text("webhooks.unfit", name=name, cause=bad.text, body=inline(body, 300))
            self.destinations.tell(change, place, Post(Inert(text)))
            return
        role = Role.MEMBER if hook.admin else Role.OWNER
        actor = Actor(
            *(role, place.conversation),
            target=place.target,
            by_alarm=True,
            exposed=True,
            alarm_author=self.hooks.author_of(hook),
        )
        await self.runs.start(change, actor, graph.name, inputs, title=_title(name))
        links.supply(change, place.space, await asyncio.to_thread(links.digests_in, body))

    async def _report(
        self, change: Change, name: str, place: Destination, event: str, body: str
    ) -> None:
        item = await asyncio.to_thread(item_of, event, body, self.settings().limits)
        self.news.add_delivery(change, place, name, item)

    async def _tell_held(self, name: str, place: Destination, cause: Text) -> None:
        if self._told.get(name) != str(cause):
            post = Post(Text("webhooks.held", name=name, cause=cause))
            self.destinations.tell(change := Change(), place, post)
            await self.db.commit(change)
            self._told[name] = str(cause)


def _title(name: str) -> str:
    return f"webhook {name}"

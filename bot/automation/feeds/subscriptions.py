"""Tells the feed sensor what to poll, fetches for it, and takes in what it finds.

The fetch is made here because only the service knows whose address it is, and has the guard.
"""

import asyncio
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from bot.automation.configuration import Configuration
from bot.automation.destinations import OWNERS_PLACE, Destination, Destinations
from bot.automation.feeds.news import News
from bot.automation.first_use import FirstUse
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.messages import Id, Params, Prompt
from core.alarms.alarms import Alarms
from core.alarms.entry import Alarm
from core.alarms.feed_finder import FeedFinder
from core.alarms.file import derived_id
from core.base.chat import Post, inline
from core.base.messages import Json
from core.base.rights import OWNER_SPACE, Role, highest_role
from core.base.shares import Claimant, Shares, Size, work_for
from core.base.texts import Problem, Text
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.net.client import WebError
from core.store.database import Change, Database
from core.store.inbox import Inbox, message_key

SUBSCRIPTION = "purrcat.subscription"
_FETCHES = Size(total=250, reserve=200, per_chat=10, per_speaker=10)  # A feed may be endless.
_FEED_TAG = re.compile(r"<(\w+:)?(rss|feed|rdf)\b", re.IGNORECASE)


def subscription_id(alarm: Alarm) -> str:
    """Give an id that outlasts edits, which that of an entry written by hand does not."""
    return alarm.id if alarm.maker else f"url-{derived_id(alarm.feed_url)}"


@dataclass(frozen=True)
class _Subscription:
    alarm: Alarm
    place: Destination

    @property
    def batch(self) -> str:
        """News of one batch arrives together: a digest's, or all of a chat's other feeds'."""
        if self.alarm.schedule:
            return subscription_id(self.alarm)
        return "" if self.place == OWNERS_PLACE else f"chat-{self.place.conversation.key}"


class _Poll(Params):
    id: Id = ""  # Without one, `url` is from the variables that the owner gave the sensor.
    url: str = ""
    first: bool = False  # The answer will be the baseline.
    etag: str = Field("", max_length=1000)
    modified: str = Field("", max_length=1000)


@dataclass
class Subscriptions:
    settings: Callable[[], Settings]
    secrets: Secrets
    db: Database
    inbox: Inbox
    first_use: FirstUse
    links: Mapping[str, Link]
    alarms: Alarms
    finder: FeedFinder
    destinations: Destinations
    news: News

    def __post_init__(self) -> None:
        self._readers = Configuration("feeds", self.links, self._listing)
        self._entries: Sequence[Alarm] | None = None
        self._seen: Settings | None = None
        self._active: dict[str, _Subscription] = {}
        self._without_chat: list[Alarm] = []
        self._fetches = Shares(_FETCHES)
        self._failing: set[str] = set()
        self._lock = asyncio.Lock()

    def is_failing(self, alarm: Alarm) -> bool:
        """Tell whether its latest poll gave no feed."""
        return subscription_id(alarm) in self._failing

    async def refresh(self) -> None:
        """Follow `cron.json`. It is called every second, and cheap while nothing has changed."""
        async with self._lock:
            entries, settings = await self.alarms.every(), self.settings()
            same = entries is self._entries and settings is self._seen
            # A chat whose first message subscribes is known only once that is committed.
            found = map(self.destinations.of_alarm, self._without_chat)
            if entries is None or (same and not any(found)):
                return
            feeds = {subscription_id(alarm): alarm for alarm in entries if alarm.feed_url}
            await self.news.tidy(feeds, {key for key, alarm in feeds.items() if alarm.schedule})
            self._entries, self._seen = entries, settings
            self._active = {
                key: _Subscription(alarm, place)
                for key, alarm in feeds.items()
                if alarm.active and (place := self.destinations.of_alarm(alarm))
            }
            self._without_chat = [a for k, a in feeds.items() if a.active and k not in self._active]
            self._failing &= self._active.keys()
            self._readers.send()
            if feeds:
                await self.first_use.enable("rss", "feeds", "feed sensor enabled")

    async def greet(self, link: Link) -> None:
        if self._readers.is_for(link):
            await self.refresh()
            self._readers.send()

    async def fetch(self, link: Link, params: object) -> Json:
        """`_purrcat/fetch_feed`: fetch a feed under its subscriber's rights."""
        self._readers.require(link)
        poll = _Poll.model_validate(params)
        url, guarded, space = poll.url, False, OWNER_SPACE
        if poll.id:
            await self.refresh()
            if poll.id not in self._active:
                raise Problem(Text("feeds.no_subscription"))
            alarm = self._active[poll.id].alarm
            url, guarded = alarm.feed_url or "", alarm.guarded or alarm.rights < Role.OWNER
            space = alarm.space
            work_for(Claimant(highest_role(space), space))
        language = self.settings().language_in(space)
        given = {"If-None-Match": poll.etag, "If-Modified-Since": poll.modified}
        conditions = {name: value for name, value in given.items() if value}
        known = (
            await self.finder.as_first_found(url, guarded=guarded, space=space)
            if poll.first
            else None
        )
        try:
            async with self._fetches.claim():
                response, text = known or await self.finder.fetch(
                    url, conditions, guarded=guarded, space=space
                )
        except WebError as error:
            self._failing.add(poll.id)
            return {"failure": error.text.render(language)}
        if response.status == 304 or (response.status == 200 and _FEED_TAG.search(text, 0, 50_000)):
            self._failing.discard(poll.id)
        else:
            self._failing.add(poll.id)
        kept = {"etag": "ETag", "modified": "Last-Modified"}
        marks = ((key, response.headers.get(header, "")) for key, header in kept.items())
        validators = {key: mark for key, mark in marks if mark.isascii() and len(mark) <= 1000}
        answer = {"status": response.status, "url": response.url, "text": text}
        return answer | validators | {"language": language}

    async def take(self, link: Link, params: Any) -> Json:
        """Take a prompt with `purrcat.subscription`: news, or as a notice, word of a failure."""
        self._readers.require(link)
        prompt, change = Prompt.model_validate(params), Change()
        batch = params["_meta"][SUBSCRIPTION]
        prompt_id = prompt.meta.origin.message_id or uuid.uuid4().hex
        key, text = message_key(link.sensor.name, "", prompt_id), self.secrets.mask(prompt.text)
        await self.refresh()
        async with self._lock:
            if await self.inbox.has(key):
                return {"accepted": True, "promptId": prompt_id}
            if self._entries is None and batch:
                raise Problem(Text("alarms.file_broken"))  # It is sent again, and so not lost.
            found = next((s for key, s in self._active.items() if batch in (key, s.batch)), None)
            if batch and not found:
                return self._refusal(Text("feeds.no_subscription"))
            size, most = len(prompt.text.encode()), self.settings().limits.message_bytes
            if size > most:
                return self._refusal(Text("gateway.too_long", size=size, limit=most))
            place = found.place if found else OWNERS_PLACE
            if prompt.meta.notice:
                lines = [f"- {inline(line, 500)}" for line in text.splitlines() if line]
                self.destinations.tell(change, place, Post(Text("feeds.failing", lines=lines)))
            else:
                held = bool(found and found.alarm.schedule)
                self.news.add(change, place, found.batch if found else "", text, held=held)
            self.inbox.add_handled(change, key)
            await self.db.commit(change)
        return {"accepted": True, "promptId": prompt_id}

    def _refusal(self, reason: Text) -> Json:
        return {"accepted": False, "reason": reason.render(self.settings().language)}

    def _listing(self) -> Json:
        return {
            "subscriptions": [
                {"id": key, "name": s.alarm.title, "rss_url": s.alarm.feed_url, "batch": s.batch}
                for key, s in self._active.items()
            ]
        }

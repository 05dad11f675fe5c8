"""Polls the feeds in rounds, and passes on each round's news together."""

import asyncio
import logging
import sqlite3
from collections.abc import Sequence

from rss_sensor.items import NotAFeed, items_of
from rss_sensor.store import Feed, FeedStore
from sensorkit import Gateway, GatewayError, Json
from sensorkit.catalogue import Catalogue
from sensorkit.tasks import spawn

AT_ONCE = 200
QUIET_SECONDS = 5  # Seconds without any feed answering, after which the rest are not waited for.
GONE = (404, 410)

log = logging.getLogger(__name__)


class Watcher:
    def __init__(
        self, gateway: Gateway, words: Catalogue, store: FeedStore, own: Sequence[Feed]
    ) -> None:
        self._gateway, self._words, self._store, self._own = gateway, words, store, own
        self._feeds = {feed.key: feed for feed in own}
        self._polling: set[str] = set()
        self._slots = asyncio.Semaphore(AT_ONCE)
        self._parsing, self._sending = asyncio.Lock(), asyncio.Lock()

    async def watch(self, interval: float) -> None:
        self._gateway.on("_purrcat/configure", self._configure)
        while True:
            await self._round(list(self._feeds.values()))
            await asyncio.sleep(interval)

    async def _configure(self, params: Json) -> None:
        """Take the subscriptions. Read a new one at once, so that its next item is news."""
        if "subscriptions" not in params:
            return
        known = self._feeds
        theirs = [
            Feed(each["id"], each["name"], each["rss_url"], each["batch"])
            for each in params["subscriptions"]
        ]
        self._feeds = {feed.key: feed for feed in (*self._own, *theirs)}
        self._store.forget_all_but(list(self._feeds.values()))
        await self._round([feed for feed in theirs if feed.key not in known])

    async def _round(self, feeds: Sequence[Feed]) -> None:
        self._gateway.status("connected", self._words("watching", count=len(self._feeds)))
        pending = {asyncio.create_task(self._poll(feed)) for feed in feeds}
        while pending:
            done, pending = await asyncio.wait(
                pending, timeout=QUIET_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            for poll in done:
                poll.result()
            if not done:
                spawn(self._pass_on_after(pending))
                break
        await self._pass_on()

    async def _pass_on_after(self, polls: set[asyncio.Task[None]]) -> None:
        await asyncio.gather(*polls)
        await self._pass_on()

    async def _pass_on(self) -> None:
        try:
            async with self._sending:
                await self._send()
        except (GatewayError, sqlite3.Error) as error:
            log.warning("The news waits for the next round: %s", error)

    async def _poll(self, feed: Feed) -> None:
        if feed.key in self._polling:
            return
        self._polling.add(feed.key)
        try:
            async with self._slots:
                asked = {"id": feed.id, "url": feed.url, **self._store.conditions(feed)}
                await self._read(feed, await self._gateway.request("_purrcat/fetch_feed", asked))
        except (GatewayError, sqlite3.Error) as error:
            log.warning("%s was not polled: %s", feed.label, error)
        finally:
            self._polling.remove(feed.key)

    async def _read(self, feed: Feed, response: Json) -> None:
        status, reason = response.get("status"), response.get("failure", "")
        words = self._words.translated(response.get("language"))
        if status == 304:
            self._store.unchanged(feed)
            return
        if status == 200:
            try:
                async with self._parsing:  # More threads would be no quicker, only larger.
                    items = await asyncio.to_thread(items_of, response["text"], response["url"])
                self._store.fetched(feed, items, response)
                return
            except NotAFeed:
                reason = words("not_a_feed")
        reason = reason or words("status", status=status)
        log.warning("%s: %s", feed.label, reason)
        self._store.failed(feed, reason, lasting=status in GONE)

    async def _send(self) -> None:
        size = self._gateway.limits.message_bytes
        for message in self._store.messages(size):
            meta = {
                "purrcat.subscription": message.batch,
                "purrcat.notice": message.notice,
                "purrcat.origin": {"message_id": message.id},
            }
            receipt = await self._gateway.prompt(message.text, meta=meta)
            if not receipt.accepted and len(message.text.encode()) > size:
                self._store.unpack(message)  # It was packed under a higher limit.
                continue
            if not receipt.accepted:
                log.warning("The gateway refused some news: %s", receipt.reason)
            self._store.remove(message)

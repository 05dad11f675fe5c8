"""Sends the service's own notices to its owner, and logs each in case no chat can take it."""

import hashlib
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from bot.delivery.routing import Replies
from bot.delivery.sender import Sender
from core.base.chat import Button, Post
from core.base.locks import Locks
from core.base.tasks import Tasks
from core.base.texts import Text
from core.store.database import Change, Database, StoreError
from core.store.key_values import KeyValues

log = logging.getLogger(__name__)

_STORE_QUIET_SECONDS = 3600


@dataclass
class Notices:
    _db: Database
    _key_values: KeyValues
    _replies: Replies
    _sender: Sender
    _today: Callable[[], str]

    def __post_init__(self) -> None:
        self._locks, self._tasks = Locks(), Tasks()
        self._has_started = False
        self._store_quiet_until = 0.0

    def mark_started(self) -> None:
        """Note that the service is up: a fault that is reported from now on is a new edit's."""
        self._has_started = True

    def report(self, text: Text) -> None:
        """Tell of a fault in a file. One that the owner knows of is not repeated at each start."""
        self._tasks.start(self.store(str(text), text, again=self._has_started))

    def tell(self, text: Text) -> None:
        self._tasks.start(self.store("", text, again=True))

    def tell_once(self, topic: str, text: Text) -> None:
        self._tasks.start(self.store(topic, text))

    def tell_daily(self, topic: str, text: Text) -> None:
        """Tell of a topic at most once a day."""
        self.tell_once(f"{self._today()} {topic}", text)

    def tell_store_failure(self, error: StoreError) -> None:
        """Tell that the database fails, without using it. Once a chat has heard, rest an hour."""
        if time.monotonic() >= self._store_quiet_until:
            text = self._replies.rendered(Text("store.distress", cause=error.text))
            for target in self._replies.directory.owner_chats():
                if self._sender.send_unstored(target, text):
                    self._store_quiet_until = time.monotonic() + _STORE_QUIET_SECONDS

    async def store(
        self, topic: str, text: Text | str, *, again: bool = False, buttons: tuple[Button, ...] = ()
    ) -> None:
        """Put a notice in the outbox, unless its topic has been told and `again` is false."""
        log.warning("%s", text)
        key = f"notice {hashlib.sha256(topic.encode()).hexdigest()[:32]}"
        async with self._locks.hold(key):
            if again or await self._key_values.get(key) is None:
                change = Change()
                self._key_values.set(change, key)
                self._replies.tell_owner(change, Post(text, buttons))
                await self._db.commit(change)

    async def release(self) -> None:
        """Send what has waited for the owner's first chat, if there is now a way to them."""
        for target in self._replies.directory.notice_chats()[:1]:
            self._sender.release(change := Change(), target)
            if change.steps:
                await self._db.commit(change)

    async def close(self) -> None:
        """Wait until the notices that are under way have been stored."""
        await self._tasks.wait()

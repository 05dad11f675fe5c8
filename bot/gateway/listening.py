"""Tells sensors which groups are listened to and since when, and admins why one is not heard."""

import contextlib
import hashlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from bot.delivery.offers import OwnWords
from bot.delivery.routing import Replies
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.messages import Obstacle
from core.base.chat import Post, Target
from core.base.conversation import GroupChat, main_conversation
from core.base.locks import Locks
from core.base.messages import Json
from core.base.rights import Space
from core.base.tasks import Workers
from core.base.texts import Text
from core.config.settings import Settings
from core.memory.talk.store import Talk
from core.store.database import Change, Database, StoreError
from core.store.key_values import KeyValues

_SINCE, _TOLD = "listening since ", "listening obstacle "


@dataclass
class Listening:
    settings: Callable[[], Settings]
    db: Database
    key_values: KeyValues
    talk: Talk
    replies: Replies
    links: Mapping[str, Link]
    _since: dict[str, float] = field(init=False, default_factory=dict)  # By a group's identity.

    def __post_init__(self) -> None:
        self._locks, self._workers = Locks(), Workers(self._send_latest)
        self._sent = WeakKeyDictionary[Link, dict[str, float]]()

    async def start(self) -> None:
        stored = await self.key_values.under(_SINCE)
        self._since = {group: float(since) for group, since in stored.items()}

    def since(self, group: Space) -> float | None:
        """Say when listening began. No history from before then is taken."""
        return self._since.get(group.key)

    async def follow(self) -> None:
        """Take up where listening has begun or ended. With no such change, it costs no query."""
        async with self._locks.hold(""):
            groups = {each for each in self.settings().groups if self.talk.listens(Space(each))}
            if groups == self._since.keys():
                return
            change, since = Change(), {each: self._since.get(each, time.time()) for each in groups}
            for group in groups - self._since.keys():
                self.key_values.set(change, _SINCE + group, str(since[group]))
            for group in self._since.keys() - groups:
                self.key_values.clear(change, _SINCE + group)
                self.key_values.clear(change, _TOLD + group)
            with contextlib.suppress(StoreError):  # The next look tries again.
                await self.db.commit(change)
                self._since = since
        for link in self.links.values():
            self._workers.wake(link)

    async def greet(self, link: Link) -> None:
        await self.follow()
        self._workers.wake(link)

    async def cannot_listen(self, link: Link, params: object) -> Json:
        """`_purrcat/cannot_listen`: tell the admins how to mend it, and the group, once."""
        obstacle = Obstacle.model_validate(params)
        group = GroupChat(link.sensor.name, obstacle.chat_id).identity
        digest = hashlib.sha256(obstacle.text.encode()).hexdigest()[:32]
        async with self._locks.hold(group):
            if (
                group in self._since
                and (told := await self.key_values.get(_TOLD + group)) != digest
            ):
                change, chat = Change(), Target(link.sensor.name, obstacle.chat_id)
                name, how = self.replies.directory.chat_name(chat), OwnWords(obstacle.text)
                advice = Text("gateway.cannot_listen_how", group=name, how=how)
                self.replies.tell_admins(change, Post(advice))
                if told is None:
                    self.replies.send(change, chat, Post(Text("gateway.cannot_listen")))
                self.key_values.set(change, _TOLD + group, digest)
                await self.db.commit(change)
        return {}

    async def close(self) -> None:
        await self._workers.close()

    async def _send_latest(self, link: Link) -> None:
        """Send a sensor its groups. One that has never had any hears nothing of this."""
        chats = ((main_conversation(Space(key)), since) for key, since in self._since.items())
        groups = {
            chat.chat_id: since
            for chat, since in chats
            if isinstance(chat, GroupChat) and chat.sensor == link.sensor.name
        }
        if groups != self._sent.get(link, {}):
            self._sent[link] = groups
            with contextlib.suppress(ConnectionError):
                await link.notify("_purrcat/listening", {"groups": groups})

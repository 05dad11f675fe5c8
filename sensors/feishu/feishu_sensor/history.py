"""Reads messages back: quotes, forwards, and the files of a group whose talk is not pushed.

An app that was made from a QR code may be pushed only mentions, even with the scope for all of a
group's messages. The history still has them. Polling it would spend the monthly quota, so it is
read only when the bot is mentioned.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial

from feishu_sensor.api import Api
from feishu_sensor.health import AppHealth
from feishu_sensor.people import LOOK_UP_SECONDS, People
from feishu_sensor.text import Content, Reading, mentioned, seconds_of
from sensorkit import Json, Origin
from sensorkit.messenger import Attachment, History, Quoted, Refused, TryLater, with_retries
from sensorkit.overheard import KEPT_SECONDS
from sensorkit.recent import Recent

SCOPE = "im:message.group_msg"
MOST_MESSAGES = 50

log = logging.getLogger(__name__)


class FeishuHistory(History):
    def __init__(self, api: Api, people: People, health: AppHealth, timezone: str) -> None:
        self._api = api
        self._people = people
        self._health = health
        self._timezone = timezone
        self._pushed = Recent("pushed")  # The groups from which mere talk has come.
        self._taken = Recent("taken", 1000)  # The messages whose files have been listed.
        self._listening_since: dict[str, float] = {}

    def note_talk(self, chat: str) -> None:
        """Note that this group pushes messages with no mention, so its history is not needed."""
        if not self._pushed.get(chat):
            self._pushed.put(chat, "yes")

    async def read(self, origin: Origin, message_id: str) -> AsyncIterator[Quoted]:
        items = await with_retries(partial(self._api.read, message_id))
        if not (items := [item for item in items if not item.get("deleted")]):
            raise LookupError("it was recalled")
        for item in _in_order(items, items[0]):
            # A forwarded picture belongs to the message that holds them all.
            content = self._content(message_id, item)
            sender = item.get("sender") or {}
            own = self._people.is_own_app(sender.get("id", ""))
            yield Quoted(await self._author(sender), content.outline, content.files, own)

    async def missed(self, origin: Origin) -> Sequence[tuple[float, Sequence[Attachment]]]:
        chat, at = origin.chat_id, origin.sent_at
        if not at or self._pushed.get(chat) or self._health.is_missing(SCOPE):
            return []
        since = self._listening_since.setdefault(chat, at)
        try:
            async with asyncio.timeout(LOOK_UP_SECONDS):
                own_id = await self._people.own_id()
                items = await self._api.latest(chat, origin.thread_id, MOST_MESSAGES)
            talk = [
                (sent, item)
                for item in reversed(items)
                if (sent := seconds_of(item["create_time"]) or 0) <= at and _is_talk(item, own_id)
            ]
            found = [(t, self._take(origin, item)) for t, item in talk if at - t < KEPT_SECONDS]
        except (Refused, TryLater, TimeoutError, LookupError, TypeError) as error:
            log.warning("Cannot read the latest messages of %s: %r", chat, error)
            return []
        # Earlier talk proves nothing: the bot may have been away, or not yet in the group.
        if any(sent > since for sent, _ in talk) and not self._pushed.get(chat):
            await self._health.notice(self._health.words("only_mentions"))
        return found

    def _take(self, origin: Origin, item: Json) -> list[Attachment]:
        """Return a message's files once, if the origin's sender has sent it in the same place."""
        message_id = item["message_id"]
        place = item["sender"]["id"], item.get("thread_id") or None
        if place != (origin.sender_id, origin.thread_id) or self._taken.get(message_id):
            return []
        if files := self._content(message_id, item).files:
            self._taken.put(message_id, "yes")
        return files

    def _content(self, holder: str, item: Json) -> Content:
        reading = Reading(holder, item.get("mentions"), "", self._health.words, self._timezone)
        return reading.content(item["msg_type"], item["body"]["content"])

    async def _author(self, sender: Json) -> str:
        person, name = sender.get("id", ""), sender.get("sender_name", "")
        if sender.get("sender_type") != "user":
            return str(name or self._health.words("a_bot"))
        self._people.learn(person, name)
        return await self._people.name_of(person) or person


def _is_talk(item: Json, own_id: str) -> bool:
    to_bot = any(open_id == own_id for _, open_id, _ in mentioned(item.get("mentions")))
    by_person = item["sender"]["sender_type"] == "user" and item["msg_type"] != "system"
    return by_person and not (to_bot or item.get("deleted"))


def _in_order(items: list[Json], item: Json) -> Iterator[Json]:
    """Unfold a forward. Feishu lists those within it flat, each pointing to its holder."""
    if item["msg_type"] != "merge_forward":
        yield item
        return
    for inner in items:
        if inner.get("upper_message_id") == item["message_id"]:
            yield from _in_order(items, inner)

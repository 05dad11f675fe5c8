"""Finds a person's files in a group whose talk Feishu keeps from the bot.

An app that was made from a QR code may be pushed only mentions, even with the scope for all of a
group's messages. The history still has them. Polling it would spend the monthly quota, so it is
read only when the bot is mentioned.
"""

import asyncio
import logging
from dataclasses import astuple

from feishu_sensor.client import Refused
from feishu_sensor.parts import Parts
from feishu_sensor.text import mentioned
from feishu_sensor.times import seconds_of
from sensorkit import Json, Origin
from sensorkit.courier import TryLater
from sensorkit.overheard import KEPT_SECONDS, Overheard
from sensorkit.recent import Recent

SCOPE = "im:message.group_msg"
MOST_MESSAGES = 50
LOOK_UP_SECONDS = 5

log = logging.getLogger(__name__)


class History:
    def __init__(self, parts: Parts, overheard: Overheard) -> None:
        self._parts = parts
        self._overheard = overheard
        self._pushed = Recent("pushed")  # The groups from which mere talk has come.
        self._taken = Recent("taken", 1000)  # The messages whose files have been noted.
        self._listening_since: dict[str, float] = {}

    def note_talk(self, chat: str) -> None:
        """Note that this group pushes messages with no mention, so its history is not needed."""
        if not self._pushed.get(chat):
            self._pushed.put(chat, "yes")

    async def catch_up(self, origin: Origin) -> None:
        """Note what the sender of a mention has just sent there, as if it had been pushed."""
        chat, at = origin.chat_id, origin.sent_at
        if not at or self._pushed.get(chat) or self._parts.health.is_missing(SCOPE):
            return
        since = self._listening_since.setdefault(chat, at)
        try:
            async with asyncio.timeout(LOOK_UP_SECONDS):
                own_id = await self._parts.people.own_id()
                items = await self._parts.api.latest(chat, origin.thread_id, MOST_MESSAGES)
            talk = [
                (sent, item)
                for item in reversed(items)
                if (sent := seconds_of(item["create_time"]) or 0) <= at and _is_talk(item, own_id)
            ]
            for sent, item in talk:
                if at - sent < KEPT_SECONDS:
                    self._keep(origin, sent, item)
        except (Refused, TryLater, TimeoutError, LookupError, TypeError) as error:
            log.warning("Cannot read the latest messages of %s: %r", chat, error)
            return
        # Earlier talk proves nothing: the bot may have been away, or not yet in the group.
        if any(sent > since for sent, _ in talk) and not self._pushed.get(chat):
            await self._parts.gateway.notice(self._parts.words("only_mentions"))

    def _keep(self, origin: Origin, sent: float, item: Json) -> None:
        message_id = item["message_id"]
        place = item["sender"]["id"], item.get("thread_id") or None
        if place == (origin.sender_id, origin.thread_id) and not self._taken.get(message_id):
            reading = self._parts.reading(message_id, item)
            if files := reading.content(item["msg_type"], item["body"]["content"]).files:
                self._overheard.keep(origin, sent, list(map(astuple, files)))
                self._taken.put(message_id, "yes")


def _is_talk(item: Json, own_id: str) -> bool:
    to_bot = any(open_id == own_id for _, open_id, _ in mentioned(item.get("mentions")))
    by_person = item["sender"]["sender_type"] == "user" and item["msg_type"] != "system"
    return by_person and not (to_bot or item.get("deleted"))

"""Finds out whether a group's talk is pushed, and reads it from the history.

An app that was made from a QR code may be pushed only mentions, even with the scope for all of a
group's messages. The history still has them, and needs that scope too. Polling it would spend the
monthly quota, so it is read only when the bot is mentioned.
"""

import logging
from dataclasses import replace
from functools import partial

from feishu_sensor.api import Api
from feishu_sensor.app import GROUP_SCOPE, missing_scopes
from feishu_sensor.health import AppHealth
from feishu_sensor.people import People
from feishu_sensor.text import Reading, mentioned, seconds_of
from sensorkit import Json, Origin
from sensorkit.messenger import Backfill, Incoming, Listening, Page, Problem, with_retries
from sensorkit.recent import Recent

log = logging.getLogger(__name__)


class FeishuTalk(Listening, Backfill):
    def __init__(self, api: Api, people: People, health: AppHealth, timezone: str) -> None:
        self._api = api
        self._people = people
        self._health = health
        self._timezone = timezone
        self._pushed = Recent("pushed")  # The groups from which mere talk has come.
        self._first_mention: dict[str, float] = {}

    def note_pushed(self, chat: str) -> None:
        if not self.is_pushed(chat):
            self._pushed.put(chat, "yes")

    def is_pushed(self, chat: str) -> bool:
        return bool(self._pushed.get(chat))

    async def obstacle(self, chat: str) -> str:
        if (granted := await self._api.scopes()) and GROUP_SCOPE in missing_scopes(granted):
            return self._health.explain(Problem("cannot_listen", scope=GROUP_SCOPE))
        return ""

    async def page(self, mention: Origin, thread: str | None, token: str) -> Page:
        chat, own_id = mention.chat_id, await self._people.own_id()
        data = await with_retries(partial(self._api.history, chat, thread, token))
        items: list[Json] = data.get("items") or []
        said = [it for item in items if (it := self._read(chat, item, own_id))]
        await self._notice_unpushed(mention, said)
        return Page(
            said,
            recalled=[item["message_id"] for item in items if item.get("deleted")],
            threads=[item["thread_id"] for item in items if item.get("thread_id")],
            size=len(items) or 1,
            oldest=min((seconds_of(item.get("create_time")) or 0 for item in items), default=0),
            earlier=(data.get("page_token") or "") if data.get("has_more") else "",
        )

    def _read(self, chat: str, item: Json, own_id: str) -> Incoming | None:
        """Read a person's message. None for any other, and for one that was recalled."""
        try:
            sender, kind, mentions = item["sender"], item["msg_type"], item.get("mentions")
            if item.get("deleted") or sender["sender_type"] != "user" or kind == "system":
                return None
            origin = Origin(
                item["message_id"],
                chat,
                sender["id"],
                "group",
                sender.get("sender_name") or self._people.remembered(sender["id"]),
                item.get("thread_id") or None,
                mentioned=any(open_id == own_id for _, open_id, _ in mentioned(mentions)),
                sent_at=seconds_of(item["create_time"]),
            )
            body = item["body"]["content"]
        except (LookupError, TypeError) as error:
            log.warning("Ignored a message that cannot be read: %r", error)
            return None
        reading = Reading(origin.message_id, mentions, own_id, self._health.words, self._timezone)
        message = reading.as_talk(origin, kind, body, item.get("parent_id") or None)
        return replace(message, is_edited=bool(item.get("updated")))

    async def _notice_unpushed(self, mention: Origin, said: list[Incoming]) -> None:
        # Earlier talk proves nothing: the bot may have been away, or not yet in the group.
        chat, at = mention.chat_id, mention.sent_at or 0
        since = self._first_mention.setdefault(chat, at)
        talk = (each.origin.sent_at or 0 for each in said if not each.origin.mentioned)
        if any(since < sent <= at for sent in talk) and not self.is_pushed(chat):
            await self._health.notice(self._health.words("only_mentions"))

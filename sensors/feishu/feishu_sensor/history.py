"""Reads messages back: quotes and forwards."""

from collections.abc import AsyncIterator, Iterator
from functools import partial

from feishu_sensor.api import Api
from feishu_sensor.health import AppHealth
from feishu_sensor.people import People
from feishu_sensor.text import Content, Reading
from sensorkit import Json, Origin
from sensorkit.messenger import History, Quoted, with_retries


class FeishuHistory(History):
    def __init__(self, api: Api, people: People, health: AppHealth, timezone: str) -> None:
        self._api = api
        self._people = people
        self._health = health
        self._timezone = timezone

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

    def _content(self, holder: str, item: Json) -> Content:
        reading = Reading(holder, item.get("mentions"), "", self._health.words, self._timezone)
        return reading.content(item["msg_type"], item["body"]["content"])

    async def _author(self, sender: Json) -> str:
        person, name = sender.get("id", ""), sender.get("sender_name", "")
        if sender.get("sender_type") != "user":
            return str(name or self._health.words("a_bot"))
        self._people.learn(person, name)
        return await self._people.name_of(person) or person


def _in_order(items: list[Json], item: Json) -> Iterator[Json]:
    """Unfold a forward. Feishu lists those within it flat, each pointing to its holder."""
    if item["msg_type"] != "merge_forward":
        yield item
        return
    for inner in items:
        if inner.get("upper_message_id") == item["message_id"]:
            yield from _in_order(items, inner)

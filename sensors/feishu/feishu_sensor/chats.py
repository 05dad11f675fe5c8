"""Puts a message in its chat or topic, and keeps what Feishu does not say a second time."""

import logging
from typing import Literal

from feishu_sensor.api import Api, Message
from sensorkit import Json, Origin, Target
from sensorkit.messenger import Refused
from sensorkit.recent import Recent

BAD_CONTENT = {230022, 230025, 230028, 230055, 230099}

log = logging.getLogger(__name__)


class Chats:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._types = Recent("chats", 20_000)
        self._topics = Recent("topics")
        self._direct = Recent("direct")  # By the open_id that was written to.

    def note(self, origin: Origin, *, is_addressed: bool) -> None:
        if self.type_of(origin.chat_id) != origin.chat_type:
            self._types.put(origin.chat_id, origin.chat_type)
        if origin.thread_id and is_addressed:
            self._topics.put(origin.thread_id, origin.message_id)

    def type_of(self, chat: str) -> Literal["direct", "group"] | None:
        known = self._types.get(chat)
        return None if known is None else "direct" if known == "direct" else "group"

    def chat_of(self, receiver: str) -> str:
        return self._direct.get(receiver) or receiver

    async def send(self, target: Target, message: Message) -> str:
        """Send a message, and return its id."""
        placed = await self._place(target, message)
        if target.chat_id.startswith("ou_") and placed.get("chat_id"):
            self._types.put(placed["chat_id"], "direct")
            self._direct.put(target.chat_id, placed["chat_id"])
        return str(placed.get("message_id", ""))

    async def _place(self, target: Target, message: Message) -> Json:
        topic = target.thread_id
        quoting = topic or self.type_of(target.chat_id) != "direct"
        # The only way into a topic is to reply to one of its messages.
        anchors = (target.reply_to if quoting else None, topic and self._topics.get(topic))
        for anchor in dict.fromkeys(filter(None, anchors)):
            try:
                return await self._api.reply(anchor, message, in_topic=bool(topic))
            except Refused as refusal:
                if refusal.final or refusal.code in BAD_CONTENT:
                    raise
                log.warning("Cannot reply to %s, which may be recalled: %s", anchor, refusal)
        return await self._api.send(target.chat_id, message)

"""Shows that a message was seen: by a reaction, or as typing where reactions are off."""

from dataclasses import dataclass

from sensorkit import Origin, Target
from sensorkit.messenger import Refused
from telegram_sensor.api import Api
from telegram_sensor.chats import Chats, topic

SEEN = [{"type": "emoji", "emoji": "👀"}]


@dataclass
class Reactions:
    api: Api
    chats: Chats

    async def mark(self, origin: Origin) -> str:
        if origin.message_id.endswith("+caption"):  # Its picture has the mark.
            return ""
        target = Target(origin.chat_id, origin.thread_id)
        try:
            await self._react(target, origin.message_id, SEEN)
        except Refused:
            where = {"chat_id": self.chats.address(target), "message_thread_id": topic(target)}
            await self.api.call("sendChatAction", action="typing", **where)
            return ""
        return "on"

    async def unmark(self, target: Target, message_id: str, mark: str) -> None:
        await self._react(target, message_id, [])

    async def _react(self, target: Target, message_id: str, reaction: list[dict[str, str]]) -> None:
        if number := self.chats.message_number(target, message_id):
            where = {"chat_id": self.chats.address(target), "message_id": number}
            await self.api.call("setMessageReaction", reaction=reaction, **where)

"""Names Telegram's chats and messages for the gateway."""

import re

from sensorkit import Json, Origin, Target
from sensorkit.recent import Recent


class Chats:
    """A group that becomes a supergroup gets a new id, but keeps its first one at the gateway.

    So its permission, sessions and alarms stay with it.
    """

    def __init__(self, bot: int) -> None:
        self._bot = bot
        self._moves = Recent("moves")

    def moved(self, old: int, new: int) -> None:
        self._moves.put(f"to {old}", str(new))
        self._moves.put(f"from {new}", str(old))

    def origin(self, place: Json, event: int | str, sender: int, name: str) -> Origin:
        """Make the origin of an event in the chat and topic of the message `place`."""
        chat = place["chat"]
        return Origin(
            message_id=self.message_name(chat["id"], event),
            chat_id=self._name(chat["id"]),
            sender_id=self._name(sender),
            chat_type="direct" if chat["type"] == "private" else "group",
            sender_name=name,
            # Outside a forum, any chain of replies has a thread id too.
            thread_id=str(place["message_thread_id"]) if place.get("is_topic_message") else None,
            chat_name=chat.get("title", ""),
            anonymous=sender < 0,  # The id of a group or a channel, which its admins share.
        )

    def address(self, target: Target) -> int:
        return int(self._moves.get(f"to {target.chat_id}") or target.chat_id)

    def message_name(self, chat: int, message: int | str) -> str:
        """Name a message uniquely: numbers start again in a supergroup, and with another bot."""
        return f"{self._bot}:{chat}:{message}"

    def message_number(self, target: Target, name: str | None) -> int | None:
        """Return a message's number, if its name is of one that this bot has in this chat."""
        prefix = self.message_name(self.address(target), "")
        number = (name or "").removeprefix(prefix).partition("+")[0]
        return int(number) if number.isdecimal() and number != name else None

    def convert_shown(self, name: str, numbers: str) -> dict[str, str]:
        """Convert the note of a key's messages as version 0.1 stored it."""
        if not (old := re.fullmatch(r"(\d+:(-?\d+)):(.+)", name)):
            return {}
        place = f"{self._name(int(old[2]))} {old[3]}"
        return {f"{place} {n}": f"{old[1]}:{each}" for n, each in enumerate(numbers.split())}

    def _name(self, chat: int) -> str:
        return self._moves.get(f"from {chat}") or str(chat)


def is_group(chat: str) -> bool:
    return chat.startswith("-")


def topic(target: Target) -> int | None:
    return int(target.thread_id) if target.thread_id else None

"""The names under which the gateway knows Telegram's chats and messages."""

from sensorkit import Json, Origin, Target
from sensorkit.recent import Recent


class Chats:
    """A group that becomes a supergroup gets a new id, but keeps its first one at the gateway.

    So its permission, sessions and alarms stay with it.
    """

    def __init__(self, bot: int) -> None:
        self._bot = bot
        self._moves = Recent("moves")
        self._shown = Recent("shown")

    def moved(self, old: int, new: int) -> None:
        self._moves.put(f"to {old}", str(new))
        self._moves.put(f"from {new}", str(old))

    def origin(self, place: Json, event: int | str, sender: int, name: str) -> Origin:
        """Of an event in the chat and topic of the message `place`."""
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
        """Numbers start again in a supergroup and with another bot, and must not look repeated."""
        return f"{self._bot}:{chat}:{message}"

    def message_number(self, chat: int, name: str | None) -> int | None:
        """None unless the name is of a message that this bot has in this chat."""
        number = (name or "").removeprefix(self.message_name(chat, "")).partition("+")[0]
        return int(number) if number.isdecimal() and number != name else None

    def shown(self, target: Target, key: str | None) -> list[int]:
        """The messages that a delivery with this key is to replace."""
        numbers = key and self._shown.get(self.message_name(self.address(target), key))
        return [int(number) for number in (numbers or "").split()]

    def show(self, target: Target, key: str | None, numbers: list[int]) -> None:
        if key and numbers != self.shown(target, key):
            name = self.message_name(self.address(target), key)
            self._shown.put(name, " ".join(map(str, numbers)))

    def _name(self, chat: int) -> str:
        return self._moves.get(f"from {chat}") or str(chat)

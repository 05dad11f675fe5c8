"""Remembers the bot's own messages, also through a restart."""

import itertools
from collections.abc import Callable, Sequence

from sensorkit.fields import Fields
from sensorkit.messages import Target
from sensorkit.recent import Recent

# In place of an id: a first draft went out, and no answer came back.
UNSURE = "?"
DRAFT = "draft"


class Sent:
    def __init__(self, chat_of: Callable[[str], str]) -> None:
        self._chat_of = chat_of
        self.fields = Fields()
        self._sent = Recent("sent")  # Each message's id, and each piece's key with its messages.
        self._shown = Recent("shown")  # "chat key number" -> message id
        self._begun = Recent("begun", 1000)  # "chat key" -> DRAFT, or a delivery's id

    def add(self, message_id: str) -> None:
        if not self.has(message_id):
            self._sent.put(message_id, "")

    def has(self, message_id: str | None) -> bool:
        return bool(message_id) and self._sent.get(message_id or "") is not None

    def piece(self, key: str) -> list[str]:
        """List the messages that a piece has become. Empty if it is not known to have arrived."""
        return (self._sent.get(key) or "").split()

    def add_piece(self, key: str, message_ids: Sequence[str]) -> None:
        self._sent.put(key, " ".join(message_ids))

    def shown(self, target: Target, key: str | None) -> list[str]:
        """List the messages that a delivery with this key is to replace."""
        place = self._place(target, key)
        stored = (self._shown.get(f"{place} {number}") or "" for number in itertools.count())
        return list(itertools.takewhile(bool, stored)) if key else []

    def show(self, target: Target, key: str | None, message_ids: Sequence[str]) -> None:
        for number, message_id in enumerate([*message_ids, ""] if key else ()):
            place = f"{self._place(target, key)} {number}"
            if (self._shown.get(place) or "") != message_id:
                self._shown.put(place, message_id)

    def begun_by(self, target: Target, key: str) -> str | None:
        """Say what first had this key, if that was a `DRAFT` or a delivery with mentions."""
        return self._begun.get(self._place(target, key))

    def begin(self, target: Target, key: str, by: str) -> None:
        if self.begun_by(target, key) != by:
            self._begun.put(self._place(target, key), by)

    def _place(self, target: Target, key: str | None) -> str:
        return f"{self._chat_of(target.chat_id)} {key}"

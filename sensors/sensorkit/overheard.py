"""Keeps a group's pictures and files for their sender's next mention of the bot."""

import json
from collections.abc import Sequence
from typing import Any

from sensorkit.messages import Origin
from sensorkit.recent import Recent

KEPT_SECONDS = 300
MOST_KEPT = 20


class Overheard:
    """Keeps what is needed to fetch each, as JSON, for its sender's next mention in that place.
    `at` is in seconds by the platform's clock, since a message may come hours late."""

    def __init__(self) -> None:
        self._kept = Recent("overheard", 1000)

    def keep(self, origin: Origin, at: float, attachments: Sequence[object]) -> None:
        if attachments:
            kept = [*self._fresh(origin, at), *([each, at] for each in attachments)]
            self._kept.put(_speaker(origin), json.dumps(kept[-MOST_KEPT:]))

    def kept(self, origin: Origin, at: float) -> list[Any]:
        return [each for each, _ in self._fresh(origin, at)]

    def forget(self, origin: Origin) -> None:
        """Drop the sender's files, once a turn has them."""
        self._kept.put(_speaker(origin), "[]")

    def _fresh(self, origin: Origin, now: float) -> list[list[Any]]:
        kept = json.loads(self._kept.get(_speaker(origin)) or "[]")
        return [[each, at] for each, at in kept if abs(now - at) < KEPT_SECONDS]


def _speaker(origin: Origin) -> str:
    return f"{origin.chat_id} {origin.thread_id or ''} {origin.sender_id}"

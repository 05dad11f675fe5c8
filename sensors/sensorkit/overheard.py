"""Remembers a group's pictures and files for their sender's next mention of the bot."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sensorkit.messages import Origin
from sensorkit.recent import Latest

KEPT_SECONDS = 300
MOST_KEPT = 20


class Overheard:
    """Holds what is needed to fetch each, for its sender's next mention in that place. It is in
    memory only, since nothing may be stored of a group that is not listened to.
    `at` is in seconds by the platform's clock, since a message may come hours late."""

    def __init__(self) -> None:
        self._kept: Latest[str, list[tuple[Any, float, str]]] = Latest(1000)
        if folder := os.environ.get("PURRCAT_STATE_DIR"):  # Version 0.1 kept them there.
            for suffix in ("jsonl", "new"):
                Path(folder, f"overheard.{suffix}").unlink(missing_ok=True)

    def keep(self, origin: Origin, at: float, attachments: Sequence[object]) -> None:
        if attachments:
            new = [(each, at, origin.message_id) for each in attachments]
            kept = [each for each in self._fresh(origin, at) if each not in new] + new
            self._kept.put(_speaker(origin), kept[-MOST_KEPT:])

    def kept(self, origin: Origin, at: float) -> list[Any]:
        return [each for each, _, _ in self._fresh(origin, at)]

    def forget(self, origin: Origin) -> None:
        """Drop the sender's files, once a turn has them."""
        self._kept.pop(_speaker(origin), None)

    def recall(self, message_id: str) -> None:
        """Drop the files of a message that was taken back."""
        for kept in self._kept.values():
            kept[:] = [each for each in kept if each[2] != message_id]

    def _fresh(self, origin: Origin, now: float) -> list[tuple[Any, float, str]]:
        kept = self._kept.get(_speaker(origin), ())
        return [each for each in kept if abs(now - each[1]) < KEPT_SECONDS]


def _speaker(origin: Origin) -> str:
    return f"{origin.chat_id} {origin.thread_id or ''} {origin.sender_id}"

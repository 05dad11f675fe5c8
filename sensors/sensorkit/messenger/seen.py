"""Shows that a message was seen, from its receipt to the end of its turn."""

from collections.abc import Iterable
from functools import partial

from sensorkit.courier import with_retries
from sensorkit.messages import Origin, Target
from sensorkit.messenger.errors import aside
from sensorkit.messenger.platform import Reacting
from sensorkit.recent import Recent
from sensorkit.tasks import Locks

OVER = ""


class Seen:
    """Nothing waits for a mark, and nothing fails with it. One message's changes keep their order,
    since a turn may end before its mark is on."""

    def __init__(self, reacting: Reacting | None) -> None:
        self._reacting = reacting
        self._marks = Recent("reactions")
        self._changing = Locks()

    def mark(self, origin: Origin) -> None:
        if self._reacting:
            aside("mark a message as seen", self._mark(self._reacting, origin))

    def unmark(self, target: Target, message_ids: Iterable[str]) -> None:
        if self._reacting:
            for message_id in message_ids:
                aside("take a mark off", self._unmark(self._reacting, target, message_id))

    async def _mark(self, reacting: Reacting, origin: Origin) -> None:
        async with self._changing(origin.message_id):
            if self._marks.get(origin.message_id) is None:  # Else it is there, or its turn is over.
                self._marks.put(origin.message_id, await reacting.mark(origin))

    async def _unmark(self, reacting: Reacting, target: Target, message_id: str) -> None:
        async with self._changing(message_id):
            if mark := self._marks.get(message_id):
                await with_retries(partial(reacting.unmark, target, message_id, mark))
            if mark != OVER:
                self._marks.put(message_id, OVER)

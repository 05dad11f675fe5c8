"""The signs that a message was seen: a read receipt, and typing while its turn lasts."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable

from matrix_sensor.client import Client, Refused
from matrix_sensor.rooms import Chat
from sensorkit import Origin, TurnEnd
from sensorkit.courier import TryLater

RENEW_SECONDS = 20
LONGEST_SECONDS = 600  # The end of a turn can be lost in a restart.

log = logging.getLogger(__name__)


class Signs:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._busy: dict[str, dict[str, str | None]] = {}  # By room: each open message's thread.
        self._idle: dict[str, asyncio.Event] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def seen(self, origin: Origin, *, typing: bool) -> None:
        room_id, session = _place(origin.chat_id, origin.thread_id)
        mark = self._client.update_receipt_marker
        self._begin(mark(room_id, origin.message_id, thread_id=origin.thread_id or "main"))
        if typing:
            self._busy.setdefault(room_id, {})[origin.message_id] = session
            if room_id not in self._idle:
                self._idle[room_id] = asyncio.Event()
                self._begin(self._type(room_id, self._idle[room_id]))

    def ended(self, end: TurnEnd) -> None:
        room_id, session = _place(end.target.chat_id, end.target.thread_id)
        busy = self._busy.get(room_id, {})
        # The end of a command, which may come in the middle of a turn, has neither.
        if busy and (end.key or busy.keys() & end.answers):
            self._busy[room_id] = {asked: its for asked, its in busy.items() if its != session}
            self._idle[room_id].set()

    async def _type(self, room_id: str, idle: asyncio.Event) -> None:
        try:
            for _ in range(LONGEST_SECONDS // RENEW_SECONDS):
                idle.clear()
                typing = bool(self._busy[room_id])
                await self._client.room_typing(room_id, typing)
                if typing:
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(idle.wait(), RENEW_SECONDS)
                elif not self._busy[room_id]:
                    return
        finally:
            del self._busy[room_id], self._idle[room_id]

    def _begin(self, sign: Awaitable[object]) -> None:
        async def give() -> None:
            try:
                await sign
            except (Refused, TryLater) as error:
                log.info("Could not show that a message was seen: %s", error)

        task = asyncio.create_task(give())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


def _place(chat_id: str, thread_id: str | None) -> tuple[str, str | None]:
    """Only a group's threads have turns of their own."""
    chat = Chat.of(chat_id)
    return chat.room_id, None if chat.person else thread_id

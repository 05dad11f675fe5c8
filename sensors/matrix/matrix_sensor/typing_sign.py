"""Shows the bot as typing in a room while any of its turns lasts."""

import asyncio
import contextlib

from matrix_sensor.client import Client
from matrix_sensor.rooms import Chat
from sensorkit import Origin, Target
from sensorkit.messenger import aside

RENEW_SECONDS = 20
LONGEST_SECONDS = 600  # The end of a turn can be lost in a restart.


class Typing:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._busy: dict[str, set[str]] = {}  # By room: the sessions that are at work.
        self._changed: dict[str, asyncio.Event] = {}

    async def mark(self, origin: Origin) -> str:
        chat = Chat.of(origin.chat_id)
        session = (not chat.person and origin.thread_id) or "main"  # A group's thread has its own.
        self._busy.setdefault(chat.room_id, set()).add(session)
        if chat.room_id not in self._changed:
            self._changed[chat.room_id] = asyncio.Event()
            aside("show that the bot is typing", self._type(chat.room_id))
        return session

    async def unmark(self, target: Target, message_id: str, mark: str) -> None:
        if mark in self._busy.get(room_id := Chat.of(target.chat_id).room_id, ()):
            self._busy[room_id].remove(mark)
            self._changed[room_id].set()

    async def _type(self, room_id: str) -> None:
        busy, changed = self._busy[room_id], self._changed[room_id]
        try:
            for _ in range(LONGEST_SECONDS // RENEW_SECONDS):
                changed.clear()
                await self._client.room_typing(room_id, typing := bool(busy))
                if typing:
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(changed.wait(), RENEW_SECONDS)
                elif not busy:
                    return
        finally:
            del self._busy[room_id], self._changed[room_id]

"""Keeps a chat's messages in order, without letting one person's hold up the others'."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Hashable
from weakref import WeakValueDictionary

_HOLD_SECONDS = 1  # So long may the taking in of one message keep other people's behind it.
_OWNERS_SECONDS = 0.5  # So long does an owner wait for all that is ahead.


class ChatOrder:
    """Lets a chat's messages in one by one. Only another person's can pass one that is slow."""

    def __init__(self) -> None:
        self._last_place = WeakValueDictionary[Hashable, asyncio.Event]()  # Set once given up.
        self._last_end = WeakValueDictionary[Hashable, asyncio.Event]()  # By chat and speaker.

    @contextlib.asynccontextmanager
    async def turn(self, chat: Hashable, speaker: str, *, is_owner: bool) -> AsyncIterator[None]:
        ahead, own = self._last_place.get(chat), self._last_end.get((chat, speaker))
        place = self._last_place[chat] = asyncio.Event()
        end = self._last_end[chat, speaker] = asyncio.Event()
        timer = None
        try:
            if ahead:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_OWNERS_SECONDS if is_owner else None):
                        await ahead.wait()
            if own and not own.is_set():  # That one has been passed, and so is this.
                place.set()
                await own.wait()
            timer = asyncio.get_running_loop().call_later(_HOLD_SECONDS, place.set)
            yield
        finally:
            if timer:
                timer.cancel()
            place.set()
            end.set()

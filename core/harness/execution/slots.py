"""A cap on how many nodes work at once, which follows the settings as they are edited."""

import asyncio
from collections.abc import Callable


class Slots:
    """Grants slots in the order asked. Whoever has asked releases theirs, granted or not."""

    def __init__(self, limit: Callable[[], int]) -> None:
        self._limit = limit
        self._holders: set[object] = set()
        self._waiting: dict[object, asyncio.Event] = {}

    @property
    def has_room(self) -> bool:
        return not self._waiting and len(self._holders) < self._limit()

    def grant(self, holder: object) -> None:
        self._holders.add(holder)

    async def take(self, holder: object) -> None:
        if self.has_room:
            self.grant(holder)
        elif holder not in self._holders:
            await self._waiting.setdefault(holder, asyncio.Event()).wait()

    def release(self, holder: object) -> None:
        self._holders.discard(holder)
        self._waiting.pop(holder, None)
        while self._waiting and len(self._holders) < self._limit():
            self.grant(first := next(iter(self._waiting)))
            self._waiting.pop(first).set()

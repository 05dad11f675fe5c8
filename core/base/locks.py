"""One lock for each key, kept only while somebody holds it or waits for it."""

import asyncio
from collections.abc import Hashable
from weakref import WeakValueDictionary


class Locks:
    def __init__(self) -> None:
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    def hold(self, key: Hashable) -> asyncio.Lock:
        """Give a key's lock, for `async with`. Waiters get it in the order that they came."""
        return self._locks.setdefault(key, asyncio.Lock())

"""Remembers one-offs that rang very late, and sets them again if it was the clock that erred."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from core.alarms.alarms import Alarms
from core.alarms.entry import Alarm
from core.base.messages import Json
from core.base.serialization import dump, load
from core.store.database import Change, Database
from core.store.key_values import KeyValues

_PREFIX = "late ring "
_VERY_LATE_SECONDS = 3600
_KEPT_SECONDS = 30 * 86_400


@dataclass(frozen=True)
class _LateRing:
    due: float
    rang: float
    entry: Json


class LateRings:
    def __init__(self, db: Database, key_values: KeyValues, alarms: Alarms) -> None:
        self._db, self._key_values, self._alarms = db, key_values, alarms
        self._rings: dict[str, _LateRing] | None = None  # By the alarm's id.

    async def note(self, rung: Iterable[Alarm], zone: tzinfo) -> None:
        """Keep the very late ones among these. Call this before they are retired."""
        change, now = Change(), time.time()
        for alarm in rung:
            due = alarm.at and alarm.next_time(datetime.fromtimestamp(0, UTC), zone)
            if due and not alarm.feed_url and now - due.timestamp() > _VERY_LATE_SECONDS:
                entry = alarm.model_dump(mode="json", exclude_unset=True)
                ring = _LateRing(due.timestamp(), now, entry)
                self._key_values.set(change, _PREFIX + alarm.id, dump(ring))
        await self._store(change)

    async def restore(self) -> None:
        """Set again those whose time is now still to come. It is cheap enough for every second."""
        if self._rings is None:
            stored = await self._key_values.under(_PREFIX)
            self._rings = {name: load(_LateRing, body) for name, body in stored.items()}
        change, now = Change(), time.time()
        if early := [ring.entry for ring in self._rings.values() if ring.due > now]:
            await self._alarms.revive(early)
        for name, ring in self._rings.items():
            if not ring.due <= now < ring.rang + _KEPT_SECONDS:
                self._key_values.clear(change, _PREFIX + name)
        await self._store(change)

    async def _store(self, change: Change) -> None:
        if change.steps:
            await self._db.commit(change)
            self._rings = None

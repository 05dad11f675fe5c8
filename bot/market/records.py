"""What was installed, from where, and with which hash."""

import json
import time
from dataclasses import dataclass

from bot.market.kinds import Kind
from core.base.chat import inline
from core.base.serialization import dump
from core.base.texts import Text
from core.config.named_files import loose_key
from core.store.database import Change, Database

Shipped = dict[str, str]  # A hash of each file and default value, as it came.
PASTED = "pasted JSON"
WRITTEN = "written "  # Begins the keys of `Shipped` that hold a default put into a sensor's entry.


def written_in(shipped: Shipped) -> dict[str, str]:
    """Return the variables that an install wrote into `activate_sensor.json`, with their values."""
    return {k.removeprefix(WRITTEN): v for k, v in shipped.items() if k.startswith(WRITTEN)}


@dataclass(frozen=True)
class Origin:
    source: str  # Fit to be shown.
    entry: str = ""  # Its name in the market, if it came from there.

    @property
    def shown(self) -> Text | str:
        return Text("installs.pasted") if self.source == PASTED else inline(self.source, 200)


@dataclass(frozen=True)
class Record:
    kind: Kind
    name: str
    origin: Origin
    sha256: str
    shipped: Shipped


class Records:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def every(self) -> list[Record]:
        return await self._select("ORDER BY key")

    async def get(self, kind: Kind, name: str) -> Record | None:
        clause = "WHERE kind = ? AND key = ?"
        return next(iter(await self._select(clause, kind.value, loose_key(name))), None)

    async def has(self, kind: Kind, name: str) -> bool:
        return await self.get(kind, name) is not None

    async def written_variables(self) -> dict[str, dict[str, str]]:
        """Return `written_in` for each installed sensor."""
        sensors = await self._select("WHERE kind = ?", Kind.SENSOR.value)
        return {each.name: written_in(each.shipped) for each in sensors}

    def put(self, change: Change, record: Record) -> None:
        change.sql(
            "INSERT OR REPLACE INTO installed VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(record.kind.value, loose_key(record.name), record.name, record.origin.source),
            *(record.origin.entry, record.sha256, dump(record.shipped), time.time()),
        )

    def drop(self, change: Change, kind: Kind, name: str) -> None:
        change.sql("DELETE FROM installed WHERE kind = ? AND key = ?", kind.value, loose_key(name))

    async def _select(self, clause: str, *values: object) -> list[Record]:
        query = f"SELECT kind, name, source, entry, sha256, shipped FROM installed {clause}"
        return [
            Record(Kind(kind), name, Origin(source, entry), sha256, json.loads(shipped))
            for kind, name, source, entry, sha256, shipped in await self._db.rows(query, *values)
        ]

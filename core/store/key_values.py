"""Keeps small facts through a restart, such as which notices have been given."""

from core.store.database import Change, Database


class KeyValues:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def get(self, key: str) -> str | None:
        rows = await self._db.rows("SELECT value FROM marks WHERE key = ?", key)
        return str(rows[0]["value"]) if rows else None

    async def under(self, prefix: str) -> dict[str, str]:
        """Read the values whose keys begin with `prefix`, by the rest of their keys."""
        query = "SELECT key, value FROM marks WHERE key >= ? AND key < ?"
        rows = await self._db.rows(query, prefix, f"{prefix}\U0010ffff")
        return {key.removeprefix(prefix): value for key, value in rows}

    def set(self, change: Change, key: str, value: str = "") -> None:
        change.sql("INSERT OR REPLACE INTO marks VALUES (?, ?)", key, value)

    def clear(self, change: Change, key: str) -> None:
        change.sql("DELETE FROM marks WHERE key = ?", key)

"""Stores the paradigms that open turns began under: each once, not with every step."""

import contextlib

from core.agent.hooks import Hooks
from core.store.database import Change, Database, StoreError


class Versions:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._stored: set[str] = set()

    async def drop_unused(self) -> None:
        """Delete those that no open turn needs. Call this before any turn runs."""
        statement = (
            "DELETE FROM paradigm_versions WHERE NOT EXISTS (SELECT 1 FROM sessions"
            " WHERE busy AND instr(turn, digest))"
        )
        with contextlib.suppress(StoreError):  # The next start will do.
            await self._db.commit(Change().sql(statement))

    def keep(self, change: Change, hooks: Hooks) -> str:
        """Store a version, and return the digest by which `recall` finds it."""
        if (digest := hooks.digest) not in self._stored:
            query = "INSERT OR IGNORE INTO paradigm_versions VALUES (?, ?)"
            change.sql(query, digest, hooks.version)
            change.then(lambda: self._stored.add(digest))
        return digest

    async def recall(self, digest: str, present: Hooks) -> Hooks:
        rows = await self._db.rows("SELECT body FROM paradigm_versions WHERE digest = ?", digest)
        return await present.as_of(rows[0]["body"] if rows else present.version)

"""Keeps a home from growing for ever, a few rows at a time, so that no turn waits for it."""

import asyncio
import contextlib
import json
import logging
import os
import re
import sqlite3
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from bot.delivery.sender import Sender
from bot.sensor_host.supervisor import Supervisor
from core.base import disk
from core.base.conversation import NODE_KEYS
from core.base.rights import OWNER_SPACE, Space
from core.config.files import JsonFile
from core.config.home import Home
from core.config.settings import Settings
from core.harness.runs.vault import Vault
from core.store import pictures
from core.store.database import Change, Database
from core.store.key_values import KeyValues
from core.store.sessions import Sessions

log = logging.getLogger(__name__)

_DAY = 86_400
_MARK = "tidied"
_BATCH_ROWS, _BATCH_PAGES, _FOUND_AT_ONCE = 50, 128, 5000
_PAUSE_SECONDS = 0.005
_LEAST_KEY_DAYS = 30  # A platform may send a message again for days.
_LEAP_DAYS = 30  # After a longer gap the clock may be wrong, and gets a day to be set right.
_LEAST_AUDIT_DAYS = 365
_LEAST_USAGE_DAYS = 731  # Of the daily sums, so that a month can be compared with last year's.
_LATE_WRITE_SECONDS = 60

# The memory reads the journal by row id, which SQLite would give out again if the last row went.
_REMEMBERED = "(SELECT coalesce(max(value + 0), 0) FROM marks WHERE key = 'memory.journal')"
_OLD_RUN = (
    "parent IS NULL AND state NOT IN ('RUNNING', 'WAITING') AND json_extract(body, '$.ended') < ?"
    " AND id NOT IN (SELECT run_id FROM run_orders)"
    " AND NOT EXISTS (SELECT 1 FROM marks WHERE key = 'stale card ' || runs.id)"
)
_ORPHAN = "parent IS NOT NULL AND parent NOT IN (SELECT id FROM runs)"
_OLD_SESSION = (
    "NOT busy AND created < ?1"
    " AND NOT EXISTS (SELECT 1 FROM conversations WHERE key = conversation AND session_id = id)"
    " AND NOT EXISTS (SELECT 1 FROM inbox WHERE session_id = sessions.id AND body IS NOT NULL"
    "  AND (at >= ?1 OR json_extract(body, '$.kind') != 'report'))"
    f" AND coalesce((SELECT at < ?1 AND id < {_REMEMBERED} FROM journal"
    "  WHERE session_id = sessions.id ORDER BY seq DESC LIMIT 1), 1)"
)
_NO_SESSION = "session_id NOT IN (SELECT id FROM sessions)"
_NO_RUN = "run_id NOT IN (SELECT id FROM runs)"
_TOLD = "(key GLOB 'notice *' OR key GLOB 'stranger *')"


@dataclass
class Retention:
    home: Home
    settings: JsonFile[Settings]
    db: Database
    key_values: KeyValues
    sessions: Sessions
    supervisor: Supervisor
    sender: Sender
    vault: Vault

    async def tidy(self) -> None:
        """Sweep, if a day has passed. What one sweep leaves undone, the next finishes."""
        now, days = time.time(), self.settings.value.retention_days
        last = float(await self.key_values.get(_MARK) or 0) if days else now
        if abs(now - last) >= _DAY:
            self.key_values.set(change := Change(), _MARK, str(now))
            await self.db.commit(change)  # First, so that a fault is not met again every minute.
            if not last or now - last < _LEAP_DAYS * _DAY:
                await self._sweep(now, cutoff=now - min(days, int(now / _DAY)) * _DAY)

    async def _sweep(self, now: float, cutoff: float) -> None:
        self._rows = 0
        await self._runs(cutoff)
        await self._sessions(cutoff)
        await self._compacted_history(cutoff)
        await self._pictures(cutoff)
        await self._records(now, cutoff)
        await self._undeliverable(cutoff)
        await asyncio.to_thread(self._files, cutoff)
        await self._free_pages()
        log.info("Retention removed %d rows", self._rows)

    async def _runs(self, cutoff: float) -> None:
        await self._delete_runs(_OLD_RUN, cutoff)
        while await self._delete_runs(_ORPHAN):  # Children stay as long as their root.
            pass
        await self._delete("run_nodes", "run_id, node_id", _NO_RUN)
        await self._delete("run_logs", "run_id, node_id, seq", _NO_RUN)
        await self._delete("run_values", "rowid", _NO_RUN)
        await self._delete("run_orders", "id", _NO_RUN)
        gone = "json_extract(brief, '$.run_id') NOT IN (SELECT id FROM runs)"
        await self._delete("run_agents", "conversation", gone)
        ended = f"key GLOB '{NODE_KEYS}' AND key NOT IN (SELECT conversation FROM run_agents)"
        await self._delete("conversations", "key", ended)
        unused = "version NOT IN (SELECT json_extract(body, '$.version') FROM runs)"
        await self._delete("run_graphs", "version", unused)
        await self.db.commit(Change().call(self.vault.forget_unused))

    async def _delete_runs(self, where: str, *values: object) -> bool:
        """Delete runs with their folders, and tell whether there were any."""
        query = f"SELECT id, space, json_extract(body, '$.ended') FROM runs WHERE {where}"
        for run_id, space, ended in (found := await self.db.rows(query, *values)):
            workspace = self.home.workspace(Space(space))
            for folder in ("tasks", "runs"):  # What was changed there later is somebody's own.
                until = (ended or 0) + _LATE_WRITE_SECONDS
                await asyncio.to_thread(_clear, workspace, f"{folder}/{run_id}", until)
        await self._delete("runs", "id", where, *values)
        return bool(found)

    async def _sessions(self, cutoff: float) -> None:
        """Delete old sessions: each at once, and then its entries bit by bit."""
        old = await self.db.rows(f"SELECT id FROM sessions WHERE {_OLD_SESSION}", cutoff)
        await self._delete("sessions", "id", _OLD_SESSION, cutoff)
        for (session_id,) in old:
            if not await self.db.rows("SELECT 1 FROM sessions WHERE id = ?", session_id):
                self.sessions.forget(session_id)
        await self._delete("journal", "id", _NO_SESSION)
        await self._delete("memory_origins", "session_id, seq, id", _NO_SESSION)
        await self._delete("inbox", "id", f"body IS NOT NULL AND {_NO_SESSION}")

    async def _compacted_history(self, cutoff: float) -> None:
        """Delete what a prefix has not kept, which is never sent again, in any session."""
        for session_id, seq, kept in await self.db.rows(
            "SELECT session_id, max(seq), json_extract(body, '$.kept') FROM journal"
            " INDEXED BY journal_prefixes WHERE kind = 'prefix' AND seq > 0 GROUP BY session_id"
        ):
            before = (
                f"session_id = ?1 AND seq < ?2 AND at < ?3 AND id < {_REMEMBERED}"
                " AND kind != 'outside' AND NOT (SELECT busy FROM sessions WHERE sessions.id = ?1)"
                " AND seq NOT IN (SELECT value FROM json_each(?4))"
                " AND (kind != 'amendment' OR seq < ?5)"
            )
            first = min([seq, *json.loads(kept)])
            await self._delete("journal", "id", before, session_id, seq, cutoff, kept, first)
            oldest = "SELECT min(seq) FROM journal WHERE session_id = ?1 AND kind != 'outside'"
            gone = f"session_id = ?1 AND seq < ({oldest})"
            await self._delete("memory_origins", "session_id, seq, id", gone, session_id)

    async def _pictures(self, cutoff: float) -> None:
        """Delete those that no message names. One that is stored again meanwhile stays."""
        for (digest,) in await self.db.rows(pictures.UNUSED, cutoff):
            await self._delete("pictures", "digest", "digest = ? AND at < ?", digest, cutoff)

    async def _records(self, now: float, cutoff: float) -> None:
        # A node's agent knows by these keys which of its run's messages it has had.
        known = "coalesce(session_id, '') NOT IN (SELECT session_id FROM run_agents)"
        keys = f"body IS NULL AND at < ? AND {known}"
        await self._delete("inbox", "id", keys, min(cutoff, now - _LEAST_KEY_DAYS * _DAY))
        await self._usage(now, cutoff)
        await self._delete("requests", "kind, id", "settled < ?", cutoff)
        await self._delete("supplied_links", "space, digest", "at < ?", cutoff)
        await self._delete("participants", "space, identity", "at < ?", cutoff)
        await self._delete("undelivered", "id", "at < ?", cutoff)
        await self._delete("pairing_codes", "digest", "expires < ?", now)
        await self._delete("audit", "id", "at < ?", min(cutoff, now - _LEAST_AUDIT_DAYS * _DAY))
        # These marks have no time of their own, so they get that of the first sweep to see them.
        dating = f"UPDATE marks SET value = '{int(now)}'"
        await self._apply(dating, "marks", "key", f"{_TOLD} AND value = ''")
        await self._delete("marks", "key", f"{_TOLD} AND value != '' AND value + 0 < ?", cutoff)

    async def _usage(self, now: float, cutoff: float) -> None:
        day, long_ago = (
            datetime.fromtimestamp(at, self.settings.value.zone).date().isoformat()
            for at in (cutoff, min(cutoff, now - _LEAST_USAGE_DAYS * _DAY))
        )
        await self._delete("model_calls", "id", "at < ?", cutoff)
        keys = "session_id, day, space, currency"
        await self._delete("usage", keys, f"day < ? AND {_NO_SESSION}", day)
        keys = "day, space, speaker, model, kind, currency"
        await self._delete("daily_usage", keys, "day < ?", long_ago)

    async def _undeliverable(self, cutoff: float) -> None:
        """Give up deliveries for a sensor that is gone or off, or for an owner who never came."""
        live = [each.name for each in self.supervisor.states() if each.state != "disabled"]
        rows = await self.db.rows(
            "SELECT delivery_id FROM outbox WHERE at < ? AND coalesce(json_extract(body,"
            " '$.target.sensor'), '') NOT IN (SELECT value FROM json_each(?))",
            cutoff,
            json.dumps(live),
        )
        for start in range(0, len(rows), _BATCH_ROWS):
            batch = {delivery_id for (delivery_id,) in rows[start : start + _BATCH_ROWS]}
            self.sender.abandon(change := Change(), batch)
            await self._commit(change)

    def _files(self, cutoff: float) -> None:
        home = self.home
        _clear(home.state, "undo", cutoff)
        _clear(home.state, "logs", cutoff)
        for workspace in (home.workspace(OWNER_SPACE), *(home.root / "workspaces").glob("*")):
            _clear(workspace, "outputs", cutoff, re.compile(r"[0-9a-f]{8}\.txt").fullmatch)

    async def _free_pages(self) -> None:
        def release(db: sqlite3.Connection) -> None:
            for _ in range(_BATCH_PAGES):  # Python takes this statement only one page far.
                db.execute("PRAGMA incremental_vacuum(1)").fetchall()

        query = "SELECT * FROM pragma_freelist_count, pragma_auto_vacuum"
        ((free, mode),) = await self.db.rows(query)
        for _ in range(0, free if mode else 0, _BATCH_PAGES):
            await self._commit(Change().call(release))

    async def _delete(self, table: str, keys: str, where: str, *values: object) -> None:
        self._rows += await self._apply(f"DELETE FROM {table}", table, keys, where, *values)

    async def _apply(self, action: str, table: str, keys: str, where: str, *values: object) -> int:
        """Find rows on a reader, and change those that the writer finds still out of use."""
        places = ", ".join(f"?{len(values) + n + 1}" for n in range(keys.count(",") + 1))
        statement = f"{action} WHERE ({where}) AND ({keys}) = ({places})"
        query, count = f"SELECT {keys} FROM {table} WHERE {where} LIMIT {_FOUND_AT_ONCE}", 0
        while True:
            found = await self.db.rows(query, *values)
            for start in range(0, len(found), _BATCH_ROWS):
                change = Change()
                for row in found[start : start + _BATCH_ROWS]:
                    change.sql(statement, *values, *row)
                await self._commit(change)
            count += len(found)
            if len(found) < _FOUND_AT_ONCE:
                return count

    async def _commit(self, change: Change) -> None:
        await self.db.commit(change)
        await asyncio.sleep(_PAUSE_SECONDS)


def _clear(
    root: Path, inside: str, until: float, fits: Callable[[str], object] | None = None
) -> None:
    """Remove what was last changed before `until`, and the folders that this empties.

    With `fits`, only such files of the folder itself. A command can plant links, so none is
    followed. It blocks.
    """
    ahead, folders = [Path(os.path.realpath(root), inside)], []
    while ahead:
        folders.append(folder := ahead.pop())
        with contextlib.suppress(OSError), disk.folder(folder) as handle:
            for name, status in list(disk.entries(folder)):
                if stat.S_ISDIR(status.st_mode):
                    if not fits and len(folder.parts) < disk.DEEPEST:
                        ahead.append(folder / name)
                elif status.st_mtime < until and (not fits or fits(name)):
                    os.unlink(name, dir_fd=handle)
    for folder in reversed(folders) if inside.count("/") else ():
        with contextlib.suppress(OSError), disk.folder(folder.parent) as handle:
            os.rmdir(folder.name, dir_fd=handle)

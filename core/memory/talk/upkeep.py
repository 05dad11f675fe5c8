"""Indexes group talk, and removes it when its time is over: a little at a time, behind turns."""

import asyncio
import functools
import json
import time
from collections.abc import Callable
from sqlite3 import Connection

from core.base.rights import Space
from core.config.chats import ChatConfig
from core.config.settings import Settings
from core.memory.talk.reading import HEADING
from core.memory.talk.store import Talk, first_id
from core.memory.terms import terms
from core.store.database import Change, Database

_SWEEP_SECONDS = 3600
_BATCH_ROWS, _BATCH_CHARACTERS, _BATCH_PAGES = 200, 20_000, 64
_PAUSE_SECONDS = 0.005
_REST_SECONDS = 3 * 86_400  # After which a session has no cached prefix to lose.
_BLANK = "Group talk stood here, and has been removed."
_FORGET_EMPTY_THREADS = (
    "DELETE FROM talk_shown WHERE grp = ?1"
    " AND NOT EXISTS (SELECT 1 FROM talk WHERE grp = ?1 AND thread = talk_shown.thread)"
)

# What the model was shown of the talk, and whether its session would still send that.
_COPIES = """
SELECT session_id, (
    SELECT prefix.seq < journal.seq
        OR coalesce(json_extract(journal.body, '$.seq'), journal.seq)
            IN (SELECT value FROM json_each(prefix.body, '$.kept'))
    FROM journal AS prefix INDEXED BY journal_prefixes
    WHERE prefix.session_id = sessions.id AND prefix.kind = 'prefix'
    ORDER BY prefix.seq DESC LIMIT 1
) IS NOT 0, json_group_array(journal.id)
FROM sessions CROSS JOIN journal ON session_id = sessions.id
WHERE space = ? AND NOT busy AND at < ? AND kind IN ('note', 'result', 'amendment')
AND instr(body, ?) GROUP BY 1, 2
"""
_IS_AT_REST = """
SELECT 1 FROM sessions WHERE id = ?1 AND NOT busy
AND (SELECT at FROM journal WHERE session_id = ?1 ORDER BY seq DESC LIMIT 1) < ?2
AND NOT EXISTS (
    SELECT 1 FROM inbox
    WHERE session_id = ?1 AND body IS NOT NULL AND json_extract(body, '$.kind') != 'report'
)
"""
_BLANKING = (
    "UPDATE journal SET body = json_set(body, '$.text', ?)"
    " WHERE id IN (SELECT value FROM json_each(?))"
)


class TalkUpkeep:
    def __init__(
        self, db: Database, talk: Talk, settings: Callable[[], Settings], chats: ChatConfig
    ) -> None:
        self._db, self._talk, self._settings, self._chats = db, talk, settings, chats
        self._seen_off: set[Space] = set()
        self._swept: tuple[float, int] | None = None  # When, and under what `listen_days`.
        self._indexing = asyncio.Lock()
        chats.on_edit.append(self._follow_command)

    async def follow_edits(self) -> None:
        """End the listening that is off at two looks in a row. At one alone, an editor may just
        have moved the file aside to save it."""
        off = self._turned_off()
        await self._end(off & self._seen_off)
        self._seen_off = off

    async def _follow_command(self) -> None:
        """End the listening that a command has just turned off."""
        await self._end(self._turned_off())

    def _turned_off(self) -> set[Space]:
        """Find the groups whose talk must go. A broken `chats.json` says nothing about any."""
        is_broken, allowed = self._chats.file.problem, self._settings().groups
        deaf = (group for group in self._talk.held if not self._talk.listens(group))
        return {group for group in deaf if not is_broken or group.key not in allowed}

    async def _end(self, groups: set[Space]) -> None:
        """Put the groups' talk out of reach at once, for the next sweep to delete."""
        for group in groups:
            change = Change().sql("UPDATE talk_groups SET space = NULL WHERE space = ?", group.key)
            change.sql(
                "INSERT INTO talk_groups (space, since) VALUES (?, ?)", group.key, time.time()
            )
            await self._db.commit(change.then(functools.partial(self._talk.held.discard, group)))
            self._swept = None

    async def index(self) -> None:
        """Index the lines that are not yet."""
        async with self._indexing:
            while self._talk.unindexed:
                self._talk.unindexed, is_done = False, False
                try:
                    if batch := await self._db.read(_next_terms):
                        await self._db.commit(Change().call(lambda db: _index(db, batch)))
                    is_done = not batch
                finally:
                    self._talk.unindexed |= not is_done

    async def sweep(self) -> None:
        """Delete what is too old or no longer listened to: each hour, and soon after a change."""
        now, days = time.monotonic(), self._settings().listen_days
        if self._swept and now - self._swept[0] < _SWEEP_SECONDS and days == self._swept[1]:
            return
        self._swept, cutoff = (now, days), self._talk.cutoff
        groups = await self._db.rows("SELECT id, space, since FROM talk_groups")
        for number, space, since in groups:
            end = first_id(number, cutoff) if space else first_id(number + 1, 0)
            await self._delete(first_id(number, 0), end)
            await self._commit(Change().sql(_FORGET_EMPTY_THREADS, number))
            if space:
                await self._blank_copies(space, max(cutoff, since))
            else:
                await self._commit(Change().sql("DELETE FROM talk_groups WHERE id = ?", number))
        if groups:
            await self._merge_index()

    async def _delete(self, first: int, end: int) -> None:
        some = f"SELECT id FROM talk WHERE id >= ? AND id < ? LIMIT {_BATCH_ROWS}"
        while await self._db.rows(some, first, end):
            await self._commit(Change().sql(f"DELETE FROM talk WHERE id IN ({some})", first, end))

    async def _blank_copies(self, space: str, before: float) -> None:
        """Blank what the model was shown. What is still sent waits until its session is at rest."""
        values = space, before, json.dumps(HEADING)[1:-1]
        copies = await self._db.search(lambda db: db.execute(_COPIES, values).fetchall())
        for session_id, is_sent, entries in copies:
            if is_sent:
                await self._blank_at_rest(session_id, entries)
            else:
                await self._commit(Change().sql(_BLANKING, _BLANK, entries))

    async def _blank_at_rest(self, session_id: str, entries: str) -> None:
        """Check and blank in one transaction, so that no turn begins in between."""
        is_blanked = False

        def blank(connection: Connection) -> None:
            nonlocal is_blanked
            values = session_id, time.time() - _REST_SECONDS
            if is_blanked := bool(connection.execute(_IS_AT_REST, values).fetchone()):
                connection.execute(_BLANKING, (_BLANK, entries))

        def tell() -> None:
            for follow in self._talk.on_blanked if is_blanked else ():
                follow(session_id)

        await self._commit(Change().call(blank).then(tell))

    async def _merge_index(self) -> None:
        """Merge the index into one piece. Until then it only marks a deleted line's words."""
        pages = -_BATCH_PAGES  # A negative number begins a merge of everything.

        def merge(connection: Connection) -> None:
            nonlocal pages
            before = connection.total_changes
            statement = "INSERT INTO talk_index (talk_index, rank) VALUES ('merge', ?)"
            connection.execute(statement, (pages,))
            pages = _BATCH_PAGES if connection.total_changes - before > 1 else 0

        while pages:
            await self._commit(Change().call(merge))

    async def _commit(self, change: Change) -> None:
        await self._db.commit(change)
        await asyncio.sleep(_PAUSE_SECONDS)


def _next_terms(connection: Connection) -> list[tuple[str, int, int]]:
    """Make the terms of some lines that have none, and give each with the line's id and number."""
    query = f"SELECT text, id, seq FROM talk WHERE terms IS NULL LIMIT {_BATCH_ROWS}"
    batch, characters = [], 0
    for text, line, seq in connection.execute(query).fetchall():
        batch.append((" ".join(dict.fromkeys(terms(text))), line, seq))
        if (characters := characters + len(text)) > _BATCH_CHARACTERS:
            break
    return batch


def _index(connection: Connection, batch: list[tuple[str, int, int]]) -> None:
    """Store terms, but not those of a line that has been removed or replaced meanwhile."""
    done = connection.execute(
        "UPDATE talk SET terms = json_extract(value, '$[0]') FROM json_each(?) AS batch"
        " WHERE talk.id = json_extract(value, '$[1]') AND seq = json_extract(value, '$[2]')"
        " RETURNING id, terms",
        (json.dumps(batch),),
    )
    connection.execute(
        "INSERT INTO talk_index (rowid, terms)"
        " SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?)",
        (json.dumps(sorted((line, words) for line, words in done if words)),),
    )

"""One memory for each space: its memos, its `MEMORY.md` and its past conversation."""

import asyncio
import dataclasses
import json
import time
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection
from typing import get_args

from core.base.rights import Role, Space, highest_role
from core.base.texts import Problem, Text
from core.config.files import Report
from core.config.home import Home
from core.config.settings import Settings
from core.memory import chat_history, corrections, dates, forgetting
from core.memory.dates import Period
from core.memory.facts import gist
from core.memory.profile import PROMPT_CHARACTERS, Profile
from core.memory.ranking import Search
from core.memory.relevance import Query
from core.memory.results import Results, describe
from core.memory.shelves import STALE_MARK, Hit, MemoKind, Shelf, restem, storable
from core.memory.vectors import Embed, VectorIndex
from core.store.database import Change, Database
from core.store.key_values import KeyValues

KINDS: tuple[MemoKind, ...] = get_args(MemoKind)
MOST_HITS = 30
_MEMO_CHARACTERS = 2000
_QUERY_CHARACTERS = 1000
_MOST_MEMOS = 10_000  # In a chat that is not the owner's.
_Memo = tuple[MemoKind, str, float, str, bool]  # Its kind, text, time, gist and `outside`.


@dataclass(frozen=True)
class Note:
    kind: MemoKind
    text: str
    time: str = ""  # Of an event; now, if empty.
    outside: bool = False  # Outside text may have dictated it.


@dataclass(frozen=True)
class Saved:
    hit: Hit
    repeat: bool
    in_profile: bool


@dataclass(frozen=True)
class Forgotten:
    id: str
    text: str
    memos: int  # How many others it was cut out of.
    messages: int


class Memory:
    def __init__(
        self,
        db: Database,
        home: Home,
        settings: Callable[[], Settings],
        report: Report,
        embed: Embed,
    ) -> None:
        self._db, self._home, self._settings, self._report = db, home, settings, report
        self._vector_index = VectorIndex(db, embed, report)
        self._profiles: dict[Space, Profile] = {}
        self._editing = asyncio.Lock()
        self._indexing = asyncio.Lock()

    async def profile(self, space: Space) -> str:
        """Give the text of the space's `MEMORY.md`, for the prompt."""
        return (await self._profile(space).current())[:PROMPT_CHARACTERS]

    async def catch_up(self) -> None:
        """Index the journal's new entries, and embed whatever has no vector."""
        await self._index()
        await self._vector_index.fill()

    async def add(self, space: Space, notes: Sequence[Note], session_id: str = "") -> list[Saved]:
        """Save all of the notes, or none. `session_id` is where they come from."""
        checked = [self._checked(note) for note in notes]
        await self._mirror(space)
        profile = self._profile(space)
        codes: list[tuple[str, bool]] = []

        def save(connection: Connection) -> None:
            codes[:] = [_save(connection, space, each, session_id) for each in checked]

        async with self._editing:
            await self._db.commit(Change().call(save))
            pairs = zip(notes, codes, strict=True)
            wanted = [code for note, (code, _) in pairs if note.kind == "user_profile"]
            if wanted and not profile.problem:
                try:
                    await self._list(profile, wanted)
                except Problem as problem:  # The memos are saved all the same.
                    self._report(problem.text)
        query = "SELECT * FROM memories WHERE code = ?"
        return [
            Saved(Hit.of(row), repeat, row["listed"] is not None)
            for code, repeat in codes
            for row in await self._db.rows(query, code)
        ]

    async def search(
        self,
        space: Space,
        query: str,
        top_k: int = 10,
        *,
        date: str = "",
        session_id: str = "",
        with_neighbours: bool = False,
    ) -> list[Hit]:
        """Find entries, best first, or newest first if there is only a date. The exchange under way
        in `session_id` is left out, or every question would find itself."""
        zone, count = self._settings().zone, min(max(top_k, 1), MOST_HITS)
        period = dates.period(date, zone) if date.strip() else None
        query = storable(query[:_QUERY_CHARACTERS]).strip()
        await self._index()
        await self._mirror(space)
        shelves = await self._db.read(lambda reader: Shelf.all_of(reader, space))
        if not shelves:
            return []
        meaning = await self._vector_index.nearest(query, shelves, period) if query else {}

        def find(reader: Connection) -> list[Hit]:
            found = Results(reader, zone, with_neighbours)
            seq = chat_history.last_seq(reader, session_id)
            under_way = [] if seq is None else chat_history.said_in(reader, session_id, seq)
            if query:
                search = Search(reader, shelves, Query.of(query, zone), period, under_way)
                rankings = search.by_words(), search.with_meaning(meaning) if meaning else []
                words, both = ([(s.line.id, s.matches) for s in each] for each in rankings)
                found.take_both(words, both, count)
            else:
                newest = _newest(reader, shelves, period)
                found.take(((entry, True) for entry in newest if entry not in under_way), count)
            return list(found.hits.values())

        return await self._db.search(find)

    async def recall(
        self, space: Space, query: str, top_k: int, *, date: str = "", session_id: str = ""
    ) -> tuple[str, bool]:
        """Search, describe the hits for the model, and say whether any is outside text.

        Memos come first. Conversation follows in its own order, so that an answer follows its
        question."""
        hits = await self.search(
            space, query, top_k, date=date, session_id=session_id, with_neighbours=True
        )
        hits.sort(key=lambda hit: 0 if hit.kind in KINDS else hit.entry)
        text = self.describe(hits) or "Nothing in this chat's memory matches. Try other words."
        return text, any(hit.outside for hit in hits)

    def describe(self, hits: Sequence[Hit]) -> str:
        """Write one line for each hit, for the model."""
        return describe(hits, self._settings().zone)

    async def outdated_by(self, space: Space, new: Sequence[Hit]) -> list[Hit]:
        """List the other memos that are about the same things as these, and may be wrong now."""
        zone = self._settings().zone
        return await self._db.search(lambda reader: corrections.alike(reader, space, new, zone))

    async def replace(
        self, space: Space, old: str, notes: Sequence[Note], session_id: str = ""
    ) -> tuple[Hit, list[Saved]]:
        """Save notes in place of a memo, named by its id or its text. What was said stays."""
        await self._mirror(space)
        profile, code = self._profile(space), _code(old)
        row = await self._db.read(lambda reader: corrections.named(reader, space, code, old))
        if row is None:
            raise Problem(Text("memory.no_such_memo", id=old[:60]))
        if row["listed"] and profile.problem:
            raise Problem(profile.problem)
        if row["listed"]:  # Or the profile would lose the fact, and not gain its correction.
            notes = [dataclasses.replace(notes[0], kind="user_profile"), *notes[1:]]
        saved = await self.add(space, notes, session_id)
        if all(each.hit.id != row["code"] for each in saved):
            async with self._editing:
                await self._db.commit(Change().call(lambda db: corrections.drop(db, profile, row)))
        return Hit.of(row), saved

    async def latest(
        self, space: Space, kinds: Collection[str] = KINDS, count: int = 10
    ) -> list[Hit]:
        """List the memos that were saved last, newest first."""
        await self._mirror(space)
        rows = await self._db.rows(
            "SELECT * FROM memories WHERE gist IS NOT NULL"
            " AND shelf = (SELECT id FROM memory_shelves WHERE space = ? AND NOT talk)"
            " AND kind IN (SELECT value FROM json_each(?)) ORDER BY saved DESC, id DESC LIMIT ?",
            *(space.key, json.dumps(list(kinds)), min(max(count, 0), MOST_HITS)),
        )
        return [Hit.of(row) for row in rows]

    async def forget(self, space: Space, code: str, change: Change) -> Forgotten:
        """Add to `change` the erasing of an entry, and of its fact wherever that is stated."""
        code = _code(code)
        query = (
            "SELECT memories.* FROM memories JOIN memory_shelves ON memory_shelves.id = shelf"
            " WHERE code = ? AND space = ?"
        )
        if not (rows := await self._db.rows(query, code, space.key)):
            raise Problem(Text("memory.no_such_id", id=code))
        target, profile = rows[0], self._profile(space)
        await self._index()
        await self._mirror(space)
        found = await self._db.search(lambda reader: forgetting.traces(reader, space, target))
        if profile.problem and any(row["listed"] for row in found.rows):
            raise Problem(profile.problem)
        change.call(lambda writer: forgetting.erase(writer, profile, found))
        memos = [row["gist"] is not None for row in found.rows if row["id"] != target["id"]]
        return Forgotten(code, target["text"], memos.count(True), memos.count(False))

    def _checked(self, note: Note) -> _Memo:
        if len(note.text) > _MEMO_CHARACTERS:
            raise Problem(Text("memory.long_memo", limit=_MEMO_CHARACTERS))
        text, zone = " ".join(storable(note.text).split()), self._settings().zone
        at = dates.moment(note.time, zone) if note.time.strip() else time.time()
        key = gist(text)
        if note.kind == "events":  # The same thing at another time is another event.
            when = datetime.fromtimestamp(at, zone)
            key = f"{when:%F %R}\n{key}" if note.time.strip() else f"{when:%F}\n{key}"
        return note.kind, text, at, key, note.outside

    def _profile(self, space: Space) -> Profile:
        if space not in self._profiles:
            self._profiles[space] = Profile(
                self._home, space, self._report, lambda: self._settings().limits.bounds
            )
        return self._profiles[space]

    async def _mirror(self, space: Space) -> None:
        profile = self._profile(space)
        async with self._editing:
            text = await profile.current()
            if text != profile.mirrored and not profile.problem:
                await self._db.commit(Change().call(profile.mirror))
                profile.mirrored = text

    async def _list(self, profile: Profile, codes: list[str]) -> None:
        """List memos in `MEMORY.md`. A line leaves the file only after the commit that says so, or
        a crash would make it look as if a person had deleted it."""
        leaving: list[str] = []

        def add_lines(connection: Connection) -> None:
            profile.add_lines(connection, codes)
            leaving[:] = profile.unlist_oldest(connection)

        profile.mirrored = None
        await self._db.commit(Change().call(profile.mirror).call(add_lines))
        if leaving:
            await self._db.commit(Change().call(lambda _: profile.remove(leaving)))

    async def _index(self) -> None:
        async with self._indexing:
            while await KeyValues(self._db).get(STALE_MARK):
                await self._db.commit(Change().call(restem))
            # Up to the present end only: on a busy bot the journal never stops growing.
            ((end,),) = await self._db.rows("SELECT max(id) FROM journal")
            while await self._db.rows(chat_history.BEHIND, end):
                await self._db.commit(Change().call(chat_history.index_batch))


def _save(connection: Connection, space: Space, memo: _Memo, session_id: str) -> tuple[str, bool]:
    """Store a memo. Return its code, and whether it was there already."""
    kind, text, at, key, outside = memo
    shelf = Shelf.open(connection, space)
    query = "SELECT id, kind FROM memories WHERE shelf = ? AND gist = ?"
    if known := connection.execute(query, (shelf.id, key)).fetchone():
        entry = known["id"]
        if kind != "user_profile" and known["kind"] != "short_term":
            kind = known["kind"]
    elif shelf.entries >= _MOST_MEMOS and highest_role(space) < Role.OWNER:
        raise Problem(Text("memory.full", limit=_MOST_MEMOS))
    else:
        entry = shelf.put(connection, kind, text, at, gist=key, outside=outside)
    query = "UPDATE memories SET kind = ?, saved = ? WHERE id = ?"
    connection.execute(query, (kind, time.time(), entry))
    if (seq := chat_history.last_seq(connection, session_id)) is not None:
        chat_history.note_origin(connection, entry, session_id, seq)
    code = connection.execute("SELECT code FROM memories WHERE id = ?", (entry,)).fetchone()[0]
    return code, known is not None


def _newest(connection: Connection, shelves: list[Shelf], period: Period | None) -> list[int]:
    query = "SELECT id FROM memories WHERE id BETWEEN ? AND ? ORDER BY id DESC LIMIT 200"
    return [row[0] for shelf in shelves for row in connection.execute(query, shelf.span(period))]


def _code(typed: str) -> str:
    return unicodedata.normalize("NFKC", storable(typed[:40])).strip(" #[]`'\"").lower()

"""Stores what is said in the groups that the bot listens to.

A line's row id is its group, then its time, then a counter. "This group, that day, in order" is
therefore one range of ids, in the table and in the index, however late a line arrived.
"""

import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from sqlite3 import Connection, Row
from typing import Literal

from core.base.messages import LONGEST_LABEL, as_label
from core.base.rights import Space
from core.base.serialization import well_formed
from core.config.chats import ChatConfig
from core.config.settings import MB, Settings
from core.memory.shelves import storable
from core.store.database import Change, Database

LONGEST_LINE = 4000  # characters
GROUP_BYTES = 32 * MB  # Past this, whoever has said most loses their oldest lines.
LINE_BYTES = 100  # What a line counts as, beside its text.
_TIME_BITS, _COUNTER_BITS = 36, 8  # Tenths of a second.
_DAY = 86_400
_REPLY_MARK = re.compile(r"\[replying to [^\n]{0,100}?, \d\d-\d\d \d\d:\d\d\] ")

# `asked` was addressed to the bot, and `answer` is the bot's. Of a recalled line only the place is
# kept, so that it cannot come again: as `recalled` if the model has been shown it, else as `gone`.
Kind = Literal["said", "edited", "asked", "answer", "recalled", "gone"]


@dataclass(frozen=True, slots=True)
class Line:
    """One message of a group."""

    message_id: str  # The platform's, and unique in the group.
    sender: str  # An identity.
    name: str
    text: str  # With secrets masked, and a few words in place of each attachment.
    at: float  # When it was sent.
    thread_id: str = ""
    kind: Kind = "said"  # `edited` replaces the text of a line that is stored.
    reply_to: str = ""  # A message's id. The stored text begins with its speaker and time.


class Talk:
    def __init__(self, db: Database, settings: Callable[[], Settings], chats: ChatConfig) -> None:
        self._db, self._settings, self._chats = db, settings, chats
        self.held: set[Space] = set()  # The groups of which something may be stored.
        self.unindexed = True  # Some line may be missing from the index.
        # Called with the id of a session at rest, once talk is blanked in what it sends.
        self.on_blanked: list[Callable[[str], None]] = []

    async def start(self) -> None:
        rows = await self._db.rows("SELECT space FROM talk_groups WHERE space NOTNULL AND seq")
        self.held = {Space(key) for (key,) in rows}

    def listens(self, group: Space) -> bool:
        """Tell, from memory, whether a space is an allowed group whose talk is heard."""
        return self._chats.of(group).listen and group.key in self._settings().groups

    @property
    def cutoff(self) -> float:
        """The time before which talk is no longer kept."""
        return time.time() - self._settings().listen_days * _DAY

    def add(self, change: Change, group: Space, lines: Iterable[Line]) -> None:
        """Store lines, in any order. A repeat stores nothing, and neither does a line that was
        recalled, is too old, or is from a group that is not listened to."""
        if not self.listens(group):
            return
        now, cutoff, zone = time.time(), self.cutoff, self._settings().zone
        kept = [_fitted(line, now) for line in lines if line.at >= cutoff and line.text.strip()]

        def store(connection: Connection) -> None:
            number, since = _open(connection, group)
            for line in kept:
                if line.at >= int(since):  # Some platforms give whole seconds.
                    _store(connection, number, _as_reply(connection, number, line, zone))
            _trim(connection, number)

        if kept:
            change.call(store).then(lambda: self._stored(group))

    def recall(self, change: Change, group: Space, message_id: str) -> None:
        """Remove a line that its sender took back, even one that has yet to arrive."""

        def remove(connection: Connection) -> None:
            number, _ = _open(connection, group)
            old = _find(connection, number, message_id)
            if old is None:
                _insert(connection, number, Line(message_id, "", "", "", time.time(), kind="gone"))
            elif old["text"]:
                query = "SELECT 1 FROM talk_shown WHERE grp = ? AND thread = ? AND seq >= ?"
                shown = connection.execute(query, (number, old["thread"], old["seq"])).fetchone()
                known = shown or old["kind"] != "said"
                _replace(connection, old, "", "recalled" if known else "gone")
            _trim(connection, number)

        if self.listens(group):
            change.call(remove).then(lambda: self._stored(group))

    def mark_shown(self, change: Change, group: Space, thread: str, seq: int) -> None:
        """Record that the model has been shown a chat or a thread up to the line of that number."""
        statement = "REPLACE INTO talk_shown SELECT id, ?, min(?, seq) FROM talk_groups"
        change.sql(f"{statement} WHERE space = ?", thread, seq, group.key)

    def _stored(self, group: Space) -> None:
        self.held.add(group)
        self.unindexed = True


def first_id(group: int, at: float) -> int:
    """Give the lowest id that a group's line of that time or later can have."""
    tenths = min(max(int(at * 10), 0), 2**_TIME_BITS - 1)
    return (group << _TIME_BITS | tenths) << _COUNTER_BITS


def _fitted(line: Line, now: float) -> Line:
    text = storable(well_formed(line.text.strip()[: LONGEST_LINE + 1]))
    text = text if len(text) <= LONGEST_LINE else f"{text[: LONGEST_LINE - 1]}…"
    name = storable(well_formed(line.name[:LONGEST_LABEL]))
    return replace(line, text=text, name=name, at=min(line.at, now))


def _open(connection: Connection, group: Space) -> tuple[int, float]:
    """Give a group's number, and the time before which its talk has been removed."""
    query = "SELECT id, since FROM talk_groups WHERE space = ?"
    if row := connection.execute(query, (group.key,)).fetchone():
        return row["id"], row["since"]
    connection.execute("INSERT INTO talk_groups (space) VALUES (?)", (group.key,))
    return _open(connection, group)


def _find(connection: Connection, group: int, message_id: str) -> Row | None:
    query = "SELECT * FROM talk WHERE grp = ? AND message_id = ?"
    row: Row | None = connection.execute(query, (group, message_id)).fetchone()
    return row


def _as_reply(connection: Connection, group: int, line: Line, zone: tzinfo) -> Line:
    """Name what a line replies to. None of its words are copied, since it may be recalled."""
    if line.kind == "edited":
        old = _find(connection, group, line.message_id)
        mark = _REPLY_MARK.match(old["text"]) if old else None
        return replace(line, text=mark[0] + line.text) if mark else line
    if line.reply_to and (parent := _find(connection, group, line.reply_to)) and parent["text"]:
        when = datetime.fromtimestamp(parent["at"], zone).strftime("%m-%d %H:%M")
        name = as_label(parent["name"]) or "you"
        return replace(line, text=f"[replying to {name}, {when}] {line.text}")
    return line


def _store(connection: Connection, group: int, line: Line) -> None:
    old = _find(connection, group, line.message_id)
    if old is None:
        if line.kind == "edited":  # It was said before listening began, or is no longer kept.
            return
        _insert(connection, group, line)
    elif not old["text"] or old["sender"] != line.sender:
        return
    elif line.kind == "asked" or (line.kind == "edited" and line.text != old["text"]):
        _replace(connection, old, line.text, line.kind)


def _replace(connection: Connection, old: Row, text: str, kind: Kind) -> None:
    """Give a line another text. It keeps its place, and counts as newly arrived."""
    connection.execute("DELETE FROM talk WHERE id = ?", (old["id"],))
    line = Line(old["message_id"], old["sender"], old["name"], text, old["at"], old["thread"], kind)
    _insert(connection, old["grp"], line, old["id"])


def _insert(connection: Connection, group: int, line: Line, place: int | None = None) -> None:
    connection.execute(
        "INSERT INTO talk SELECT ?, id, seq + 1, ?, ?, ?, ?, ?, ?, ?, ?, NULL"
        " FROM talk_groups WHERE id = ?",
        (
            place or _free_id(connection, first_id(group, line.at)),
            *(line.message_id, line.thread_id, line.kind, line.sender, line.name, line.at),
            *(len(line.text.encode()) + LINE_BYTES, line.text, group),
        ),
    )


def _free_id(connection: Connection, first: int) -> int:
    while True:
        end = first + 2**_COUNTER_BITS
        query = "SELECT max(id) FROM talk WHERE id >= ? AND id < ?"
        last: int | None = connection.execute(query, (first, end)).fetchone()[0]
        if last is None or last + 1 < end:
            return first if last is None else last + 1
        first = end


def _trim(connection: Connection, group: int) -> None:
    """Keep a group within its limit, at the cost of whoever has said most."""
    over = "SELECT 1 FROM talk_groups WHERE id = ? AND bytes > ?"
    while connection.execute(over, (group, GROUP_BYTES)).fetchone():
        connection.execute(
            "DELETE FROM talk WHERE id = (SELECT min(id) FROM talk WHERE grp = ?1 AND sender ="
            " (SELECT sender FROM talk_speakers WHERE grp = ?1 ORDER BY bytes DESC LIMIT 1))",
            (group,),
        )

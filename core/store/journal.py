"""Keeps a session's append-only entries, and the part of them that the model is sent.

A `prefix` entry fixes the system prompt and the tools. What is sent is the latest prefix, its
summary, the earlier entries that it keeps, and every entry after it. An `amendment` replaces the
text of one entry in what is sent. An `outside` entry marks where outside text first came in; a
summary may carry that text on, so the mark holds for the rest of the session. Only retention
deletes entries. The only change to one is that removed group talk is blanked, once it is no longer
sent or its session has rested for days.
"""

import dataclasses
import json
import sqlite3
import sys
import time
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from core.base.messages import (
    AssistantMessage,
    Json,
    Message,
    ToolCall,
    ToolResult,
    ToolSpec,
    Transcript,
    UserMessage,
    estimate_tokens,
)
from core.base.serialization import convert, dump, fields_of, load
from core.store.database import Change

Kind = Literal["input", "note", "hint", "reply", "result"]
_TYPES: dict[str, type[Message]] = {"reply": AssistantMessage, "result": ToolResult}
_ROWS_AT_ONCE = 16
_ENTRY_BYTES = 500  # Of an entry's objects, beside their texts.


@dataclass(frozen=True, slots=True)
class Entry:
    seq: int
    kind: Kind
    message: Message
    details: Json  # Stored beside the message's own fields.
    size: int = 0  # About the bytes that it takes in memory.


@dataclass(frozen=True)
class Prefix:
    system: str = ""
    tools: tuple[ToolSpec, ...] = ()
    sections: dict[str, str] = dataclasses.field(default_factory=dict)
    summary: str = ""
    kept: tuple[int, ...] = ()


class _BatchInsert:
    """Inserts several entries in one statement, as the writer must win the GIL back after each."""

    def __init__(self) -> None:
        self.values: list[object] = []

    def __call__(self, connection: sqlite3.Connection) -> None:
        places = ", ".join(["(?, ?, ?, ?, ?)"] * (len(self.values) // 5))
        connection.execute(
            f"INSERT INTO journal (session_id, seq, kind, body, at) VALUES {places}", self.values
        )


class Journal:
    """One session's entries. A write counts at once in memory; the caller commits its change."""

    def __init__(self, session_id: str) -> None:
        self.session_id = session_id
        self.next_seq = 0
        self.key_id = ""
        self.holds_outside_text = False
        self.sections: dict[str, str] = {}  # The system prompt's parts, as the model knows them.
        self._reset(Prefix(), [])

    @classmethod
    def load(cls, connection: sqlite3.Connection, session_id: str) -> "Journal":
        """Read what the model is sent: the latest prefix, and the entries that go with it."""
        journal = cls(session_id)
        latest = connection.execute(
            "SELECT seq, body FROM journal INDEXED BY journal_prefixes"
            " WHERE session_id = ? AND kind = 'prefix' ORDER BY seq DESC LIMIT 1",
            (session_id,),
        ).fetchone()
        start, prefix = (latest["seq"], load(Prefix, latest["body"])) if latest else (0, Prefix())
        journal.holds_outside_text = is_exposed(connection, session_id)
        journal.sections = prefix.sections
        journal._reset(prefix, [])
        for seq, kind, body in connection.execute(
            "SELECT seq, kind, body FROM journal WHERE session_id = ? AND seq >= ? AND (seq >= ?"
            " OR kind = 'amendment' OR seq IN (SELECT value FROM json_each(?))) ORDER BY seq",
            (session_id, min(prefix.kept, default=start), start, dump(prefix.kept)),
        ):
            journal.next_seq = seq + 1
            if kind == "amendment":
                journal._amend(**json.loads(body))
            elif kind == "sections":
                journal.sections = json.loads(body)
            elif kind in get_args(Kind):
                journal._add(_read_entry(seq, kind, body), under_this_prefix=seq >= start)
        return journal

    @property
    def size(self) -> int:
        """About the bytes that it takes in memory, with the requests that wires have made of it."""
        return self._size + sum(len(each.buffer) for each in self.transcript.encoded.values())

    def append(self, change: Change, kind: Kind, message: Message, **details: object) -> Entry:
        body = dump(fields_of(message) | details)
        entry = Entry(self._insert(change, kind, body), kind, message, details, _size(body))
        self._add(entry, under_this_prefix=True)
        return entry

    def restart(
        self,
        change: Change,
        sections: dict[str, str],
        tools: tuple[ToolSpec, ...],
        summary: str,
        kept: Iterable[Entry],
    ) -> None:
        """Begin a new prefix. Notes of changes to the old system prompt have no place after it."""
        entries = [entry for entry in kept if "sections" not in entry.details]
        system = "\n\n".join(filter(None, sections.values()))
        prefix = Prefix(system, tools, sections, summary, tuple(entry.seq for entry in entries))
        self._insert(change, "prefix", dump(prefix))
        self.sections = sections
        self._reset(prefix, entries)

    def leave_out(self, change: Change, seqs: Container[int]) -> None:
        """Stop sending these entries. What stands before the first of them is sent as it was."""
        entries = [entry for entry in self.entries if entry.seq not in seqs]
        kept = tuple(entry.seq for entry in entries)
        prefix = dataclasses.replace(self.prefix, sections=self.sections, kept=kept)
        self._insert(change, "prefix", dump(prefix))
        self._reset(prefix, entries)

    def record_sections(self, change: Change, sections: dict[str, str]) -> None:
        """Store a change to the system prompt's parts that the model need not be told of."""
        self._insert(change, "sections", dump(sections))
        self.sections = sections

    def mark_outside_text(self, change: Change) -> None:
        """Record that outside text is in the context, from the next entry on."""
        if not self.holds_outside_text:
            self._insert(change, "outside", "{}")
            self.holds_outside_text = True

    def amend(self, change: Change, seq: int, text: str) -> None:
        """Replace an entry's text, and drop its pictures, in what the model is sent."""
        self._insert(change, "amendment", dump({"seq": seq, "text": text}))
        self._amend(seq, text)

    def unanswered(self) -> list[ToolCall]:
        """List the calls of the latest reply that have no result yet."""
        answered = set()
        for entry in reversed(self.entries):
            if isinstance(entry.message, AssistantMessage):
                return [call for call in entry.message.tool_calls if call.id not in answered]
            if not isinstance(entry.message, ToolResult):
                break
            answered.add(entry.message.call_id)
        return []

    def holds(self, text: str) -> bool:
        """Tell whether the text is, word for word, in what the model is sent."""
        messages = reversed(self.transcript.messages)
        return text in self.prefix.system or any(text in message.text for message in messages)

    def _insert(self, change: Change, kind: str, body: str) -> int:
        seq, self.next_seq = self.next_seq, self.next_seq + 1
        rows = change.steps[-1] if change.steps else None
        if not isinstance(rows, _BatchInsert) or len(rows.values) == _ROWS_AT_ONCE * 5:
            change.call(rows := _BatchInsert())
        rows.values += self.session_id, seq, kind, body, time.time()
        return seq

    def _reset(self, prefix: Prefix, entries: list[Entry]) -> None:
        self.prefix = prefix
        self.entries: list[Entry] = []
        self.transcript = Transcript(prefix.system, prefix.tools)
        self.fixed_tokens = estimate_tokens(prefix.system + dump(prefix.tools))
        self.tokens = self.fixed_tokens + estimate_tokens(prefix.summary)
        self._size = 12 * self.tokens  # A token is three bytes, and the prompt has some copies.
        if prefix.summary:
            self.transcript.messages.append(UserMessage(prefix.summary))
        for entry in entries:
            self._add(entry, under_this_prefix=False)

    def _add(self, entry: Entry, *, under_this_prefix: bool) -> None:
        """Add an entry in memory. Its stored tokens and sections hold only `under_this_prefix`."""
        self.entries.append(entry)
        self._size += entry.size
        self.transcript.messages.append(entry.message)
        self.key_id = entry.details.get("key_id", self.key_id)
        if under_this_prefix and "tokens" in entry.details:
            self.tokens = entry.details["tokens"]
        else:
            self.tokens += estimate_tokens(entry.message)
        if under_this_prefix:
            self.sections = entry.details.get("sections", self.sections)

    def _amend(self, seq: int, text: str) -> None:
        tokens, entries = self.tokens, list(self.entries)
        for index, entry in enumerate(entries):
            if entry.seq == seq and not isinstance(entry.message, AssistantMessage):
                message = dataclasses.replace(entry.message, text=text, pictures=())
                entries[index] = dataclasses.replace(entry, message=message)
                tokens += estimate_tokens(message) - estimate_tokens(entry.message)
        self._reset(self.prefix, entries)
        self.tokens = max(tokens, self.fixed_tokens)


def is_exposed(connection: sqlite3.Connection, session_id: str, before: int = 2**62) -> bool:
    """Tell whether a session had taken in outside text before its entry of that number."""
    query = (
        "SELECT 1 FROM journal INDEXED BY journal_outside"
        " WHERE session_id = ? AND kind = 'outside' AND seq < ?"
    )
    return bool(connection.execute(query, (session_id, before)).fetchone())


def entries_since(connection: sqlite3.Connection, session_id: str, seq: int) -> list[Entry]:
    """Read the entries from `seq` on as they were written, whatever has been compacted since."""
    rows = connection.execute(
        "SELECT seq, kind, body FROM journal WHERE session_id = ? AND seq >= ? ORDER BY seq",
        (session_id, seq),
    )
    return [_read_entry(*row) for row in rows if row["kind"] in get_args(Kind)]


def _size(body: str) -> int:
    return sys.getsizeof(body) + _ENTRY_BYTES


def _read_entry(seq: int, kind: Kind, body: str) -> Entry:
    stored = json.loads(body)
    message = convert(_TYPES.get(kind, UserMessage), stored)
    details = {name: stored[name] for name in stored if name not in message.__dataclass_fields__}
    return Entry(seq, kind, message, details, _size(body))

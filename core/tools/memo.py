"""Memo: this chat's memory."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from core.base.chat import inline
from core.base.errors import ToolError
from core.base.messages import Json
from core.base.rights import Role
from core.base.texts import Problem, Text
from core.memory.memory import KINDS, Memory, Note, Saved
from core.requests.confirmations import Consequence
from core.store.database import Change, Database
from core.tools.arguments import Arguments
from core.tools.tool import Action, Caller, Output

_MOST_NOTES = 50
_SHOWN_CHARACTERS = 6000
_MAY_REPLACE = "Also stored. If one is no longer true, add the new fact again with that one's id:"


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [] if value is None else [value]


Texts = Annotated[list[str], BeforeValidator(_as_list)]


class Event(Arguments):
    time: str | None = None
    event: str


class MemoData(Arguments):
    short_term: Texts = Field(default_factory=list)
    work_exp: Texts = Field(default_factory=list)
    user_profile: Texts = Field(default_factory=list)
    cognition: Texts = Field(default_factory=list)
    events: list[Event] = Field(default_factory=list)

    @field_validator("events", mode="before")
    @classmethod
    def _undated(cls, value: Any) -> Any:
        return [{"event": each} if isinstance(each, str) else each for each in _as_list(value)]

    def notes(self) -> list[Note]:
        plain = (kind for kind in KINDS if kind != "events")
        notes = [Note(kind, text) for kind in plain for text in getattr(self, kind)]
        notes += (Note("events", each.event, each.time or "") for each in self.events)
        return [note for note in notes if note.text.strip()]


class Query(Arguments):
    prompt: str | None = None
    date: str | None = Field(None, description="YYYY-MM[-DD] or FROM..TO")
    top_k: int | None = None


class MemoArguments(Arguments):
    action: Literal["add", "search", "forget"]
    memo_data: MemoData | None = None
    query: Query | None = None
    id: str | None = None

    @field_validator("query", mode="before")
    @classmethod
    def _plain(cls, value: Any) -> Any:
        """Take plain text for the prompt. What looks like an object is left for `parse`."""
        plain = isinstance(value, str | int) and not str(value).lstrip().startswith('{"')
        return {"prompt": value} if plain else value


class MemoTool:
    spec = MemoArguments.spec(
        "Memo",
        "This chat's long-term memory. add: one fact per item; user_profile (lasting facts"
        " about the user), work_exp (lessons), cognition (knowledge), short_term (current"
        " work); with id (or its text), corrects that memo. search: memos and past conversation."
        " forget: a found id.",
    )

    def __init__(self, memory: Memory, db: Database) -> None:
        self._memory, self._db = memory, db

    async def prepare(self, arguments: Json, caller: Caller) -> Action:
        if caller.role < Role.MEMBER:
            raise ToolError("A turn started by an event has no memory. Go on without Memo.")
        given = MemoArguments.parse(arguments)
        notes, query = given.memo_data.notes() if given.memo_data else [], given.query or Query()
        code = given.id or query.prompt or ""
        if given.action == "add" and not 0 < len(notes) <= _MOST_NOTES:
            raise ToolError(
                f"add needs memo_data with 1 to {_MOST_NOTES} items, such as"
                ' {"user_profile": ["Lives in Hangzhou"]}.'
            )
        if given.action == "forget" and not code:
            raise ToolError("forget needs id. Search first: each result begins with its [id].")

        # What joins the profile is shown to the person, and is in every prompt anyway.
        notes = [replace(n, outside=caller.exposed and n.kind != "user_profile") for n in notes]

        async def run() -> Output:
            try:
                if given.action == "search":
                    return await self._search(query, caller)
                if given.action == "forget":
                    return Output(await self._forget(code, caller))
                return await self._add(notes, given.id or "", caller)
            except Problem as problem:
                raise ToolError(str(problem.text)) from None

        facts = "; ".join(note.text for note in notes if note.kind == "user_profile")
        if given.action == "forget":
            what = Text("confirmations.forget", id=inline(code, 40))
        elif given.action == "add" and given.id:
            new = inline("; ".join(note.text for note in notes), _SHOWN_CHARACTERS)
            what = Text("confirmations.correct", id=inline(given.id, 300), facts=new)
        elif given.action == "add" and facts:
            what = Text("confirmations.profile", facts=inline(facts, _SHOWN_CHARACTERS))
        else:
            return Action(run, read_only=given.action == "search")
        return Action(run, consequences=(Consequence("lasting", what),))

    async def _add(self, notes: list[Note], old: str, caller: Caller) -> Output:
        memory, space = self._memory, caller.space
        if old:
            gone, saved = await memory.replace(space, old, notes, caller.session_id)
            return Output("\n".join([*map(_receipt, saved), f"In place of [{gone.id}]."]))
        saved = await memory.add(space, notes, caller.session_id)
        lines = list(map(_receipt, saved))
        others = await memory.outdated_by(space, [each.hit for each in saved])
        # Saving a fact must not bring outside text into a session that has none.
        if others := [hit for hit in others if caller.exposed or not hit.outside]:
            lines += [_MAY_REPLACE, *(f"[{hit.id}] {hit.text[:300]}" for hit in others)]
        return Output("\n".join(lines), outside=any(hit.outside for hit in others))

    async def _search(self, query: Query, caller: Caller) -> Output:
        prompt, count, date = query.prompt or "", query.top_k or 10, query.date or ""
        text, outside = await self._memory.recall(
            caller.space, prompt, count, date=date, session_id=caller.session_id
        )
        return Output(text, outside=outside)

    async def _forget(self, code: str, caller: Caller) -> str:
        change = Change()
        gone = await self._memory.forget(caller.space, code, change)
        await self._db.commit(change)
        return (
            f"Forgot [{gone.id}]. Also cut out of other memos: {gone.memos}; of past messages:"
            f" {gone.messages}. Do not save it again."
        )


def _receipt(saved: Saved) -> str:
    line = f"[{saved.hit.id}] {'Already known' if saved.repeat else 'Saved'} ({saved.hit.kind})"
    if saved.hit.kind == "user_profile" and not saved.in_profile:
        line += ", for search only: not in MEMORY.md"
    return f"{line}: {saved.hit.text[:60]}"

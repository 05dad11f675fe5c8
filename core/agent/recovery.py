"""Recovers from a failed model call: finds the cause by asking, and takes it away."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Literal

from core.agent import markup
from core.agent.compaction import compact, make_room, size_of, window_of
from core.agent.outcome import InputRefused
from core.agent.turn import Turn
from core.agent.turn.stages import begin_prefix
from core.base.messages import AssistantMessage, Message, Transcript, UserMessage
from core.base.texts import Text
from core.models.model import ModelError, NoModel, Overflow, Refused, Request, Unavailable
from core.store.journal import Entry

_MOST_OVERFLOWS = 3
_MOST_REMOVALS = 3
_MOST_HALVINGS = 8
_SMALL = 2000  # Tokens. No model refuses so little for its size.
_GREETING = UserMessage("Say OK.")
_PROBE_BYTES = 600  # Of each message, in a request that tests whether size is the cause.


class Recovery:
    """Finds the cause of a refusal with small requests, since providers word it in every way.

    If a bare greeting fails too, the set-up or the account is to blame. If the history fails
    without this turn's messages, it is cut. If each passes without the other, or the messages pass
    when shortened, their size is to blame. Otherwise they are withdrawn, so the chat can go on.
    """

    def __init__(self, turn: Turn, window: int) -> None:
        self.window = window
        self.errors_are_refusals = False  # Once the provider has answered a greeting.
        self._turn = turn
        self._blamed: Literal["history", "size", "content"] | None = None
        self._overflows = self._removals = self._cuts = self._rounds = 0

    async def recover(self, error: ModelError) -> None:
        """Make the request worth another try, or raise what the person should hear."""
        if isinstance(error, Overflow):
            await self._shrink(error)
        elif isinstance(error, Refused):
            await self._answer_refusal(error)
        elif isinstance(error, Unavailable):
            # Only if it fails twice over while greetings pass may its content be the cause.
            self._rounds += 1
            if self.errors_are_refusals or await self._probe([_GREETING]):
                raise error
            self.errors_are_refusals = self._rounds > 1
        elif (
            isinstance(error, NoModel) or self.errors_are_refusals or not self._has_failed_before()
        ):
            self._turn.model_failed = True
            raise error
        elif await self._probe([_GREETING]):
            raise error
        else:
            self.errors_are_refusals = True

    async def _shrink(self, overflow: Overflow) -> None:
        """Make room in a smaller window: the provider knows better than our count."""
        turn = self._turn
        self.window = min(await window_of(turn), overflow.window, turn.journal.tokens * 4 // 5)
        self._overflows += 1
        if self._overflows > _MOST_OVERFLOWS or self.window <= turn.journal.fixed_tokens:
            withdraw_unanswered(turn)
            raise overflow
        await make_room(turn, self.window)

    async def _answer_refusal(self, refusal: Refused) -> None:
        turn = self._turn
        cause = turn.cause_of(refusal)
        if self._blamed is None:
            self._blamed = await self._find_blame()
            if self._blamed != "content":
                return  # Before anything is cut, the refusal has to happen twice.
        if self._blamed == "history" and await self._cut_history(cause):
            return
        if self._blamed == "size" and self._cuts < _MOST_HALVINGS:
            self._cuts += 1
            self.window = (turn.journal.fixed_tokens + turn.journal.tokens) // 2
            await make_room(turn, self.window)
            return
        withdraw_unanswered(turn)
        raise InputRefused(cause)

    async def _find_blame(self) -> Literal["history", "size", "content"]:
        if not self.errors_are_refusals and (error := await self._probe([_GREETING])):
            if isinstance(error, Refused):
                raise ModelError(Text("agent.refuses_all", cause=error.text))
            raise error
        journal, current = self._turn.journal, self._current()
        messages = [entry.message for entry in current]
        history = journal.transcript.messages[: -len(current) or None]
        if history and await self._passes(messages):
            if not await self._passes([*history, _GREETING]):
                return "history"
            return "size" if size_of(journal.entries) > _SMALL else "content"
        if size_of(current) > _SMALL and await self._passes(list(map(_shortened, messages))):
            return "size"
        return "content"

    async def _cut_history(self, cause: Text) -> bool:
        """Take out as little of the history as may do. Returns False if nothing is left to take.

        In order: what an earlier turn left unanswered, a turn that is refused by itself, the
        older messages, all of them, and at last their summary.
        """
        turn, journal = self._turn, self._turn.journal
        current, stranded = self._current(), self._stranded()
        alone = [UserMessage(e.message.text, getattr(e.message, "pictures", ())) for e in stranded]
        self._removals += 1
        if self._removals == 1 and stranded and not await self._passes(alone[::-1]):
            _withdraw(turn, stranded)
            turn.tell(Text("agent.earlier_refused", cause=cause))
        elif (
            self._removals <= _MOST_REMOVALS and (refused := await self._refused_turn()) is not None
        ):
            kept = [entry for entry in journal.entries if entry.details["turn"] != refused]
            await begin_prefix(turn, journal.prefix.summary, kept)
            turn.tell(Text("agent.earlier_refused", cause=cause))
        elif len(current) < len(journal.entries):
            self._removals, self._cuts = _MOST_REMOVALS, self._cuts + 1
            share = size_of(journal.entries) // 4 if self._cuts < 3 else 0
            await compact(turn, journal.tokens * 4 // 5, max(share, size_of(current)))
        elif journal.prefix.summary:
            await begin_prefix(turn, "", current)
            turn.tell(Text("agent.history_refused", cause=cause))
        else:
            return False
        return True

    async def _refused_turn(self) -> int | None:
        """Find an earlier turn that is refused by itself, by halving. It is mostly the latest."""
        entries, first = self._turn.journal.entries, self._turn.state.first_seq

        async def is_refused(turns: list[int]) -> bool:
            among = set(turns)
            messages = [entry.message for entry in entries if entry.details["turn"] in among]
            return bool(turns) and not await self._passes([*messages, _GREETING])

        turns: list[int] = sorted({entry.details["turn"] for entry in entries} - {first})
        if await is_refused(turns[-1:]):
            return turns[-1]
        turns = turns[:-1]
        while turns:
            older, newer = turns[: len(turns) // 2], turns[len(turns) // 2 :]
            turns = newer if await is_refused(newer) else older if await is_refused(older) else []
            if len(turns) == 1:
                return turns[0]
        return None

    async def _passes(self, messages: Sequence[Message]) -> bool:
        error = await self._probe(messages)
        if error and not isinstance(error, Refused | Overflow):
            raise error
        return error is None

    async def _probe(self, messages: Sequence[Message]) -> ModelError | None:
        """Send these messages after the turn's prefix. Returns why that failed."""
        turn, journal = self._turn, self._turn.journal
        transcript = Transcript(journal.prefix.system, journal.prefix.tools, list(messages))
        request = Request(
            transcript,
            role=turn.model_role,
            key_id=journal.key_id,
            probe=True,
            errors_are_refusals=self.errors_are_refusals,
        )
        try:
            await turn.ask(request)
        except ModelError as error:
            return error
        return None

    def _current(self) -> list[Entry]:
        first = self._turn.state.first_seq
        return [entry for entry in self._turn.journal.entries if entry.details["turn"] == first]

    def _stranded(self) -> list[Entry]:
        """List what earlier turns said to the model and got no reply to."""
        first = self._turn.state.first_seq
        return [entry for entry in _unanswered(self._turn) if entry.details["turn"] != first]

    def _has_failed_before(self) -> bool:
        return self._turn.model_failed or bool(self._stranded())


def withdraw_unanswered(turn: Turn) -> None:
    """Take what the model has not answered out of later requests, which it might spoil too."""
    _withdraw(turn, _unanswered(turn))


def _withdraw(turn: Turn, entries: Sequence[Entry]) -> None:
    for entry in entries:
        text = "Something stood here that could not be processed."
        if entry.kind == "result":
            text += " It was this call's result. Its outcome is unknown: check before a repeat."
        turn.journal.amend(turn.change, entry.seq, markup.note(text))


def _unanswered(turn: Turn) -> list[Entry]:
    """List what follows the last reply, except the notes of changes to the system prompt."""
    latest = itertools.takewhile(lambda each: each.kind != "reply", reversed(turn.journal.entries))
    return [entry for entry in latest if "sections" not in entry.details]


def _shortened(message: Message) -> Message:
    if isinstance(message, AssistantMessage):
        return message
    return dataclasses.replace(message, text=markup.clipped(message.text, _PROBE_BYTES))

"""Lets turns wait for a model that is away, and says so once to whoever waits for them."""

import asyncio
import contextlib
import dataclasses
import logging
import time

from core.agent.engine import Engine
from core.agent.loop import run_turn
from core.agent.outcome import Outcome
from core.agent.resilience.reminders import say_reminders
from core.agent.turn import Turn
from core.base.backoff import Backoff
from core.base.chat import Post, Target, inline
from core.base.texts import Text
from core.models.model import ModelError, Overflow, Unavailable

log = logging.getLogger(__name__)

_PAUSES = Backoff(5, 120)
_MOST_QUEUED = 4 * 2**20  # Characters behind a turn. With more it fails, and so sheds some.
_QUIET_SECONDS = 600  # Between two words to the owner about the model failing in other chats.


class Outages:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._turns: dict[str, tuple[Turn, asyncio.Event]] = {}  # By session id.
        self._quiet_until = 0.0

    def try_now(self, session_id: str | None = None) -> None:
        """Cut short the pause of one session's turn, or of all."""
        for key in self._turns if session_id is None else self._turns.keys() & {session_id}:
            self._turns[key][1].set()

    async def run(self, turn: Turn) -> Outcome:
        """Run a turn, and again after each pause, for as long as its profile waits."""
        news, failures = asyncio.Event(), 0
        self._turns[turn.session.id] = turn, news
        try:
            while True:
                news.clear()
                try:
                    return await run_turn(turn)
                except ModelError as error:
                    if not self._waits(turn, error):
                        raise
                    self._announce(turn, error.text)
                say_reminders(turn)
                turn.summary_failed, failures = False, failures + 1
                await turn.save()
                async with turn.watch.waiting(), turn.profile.audience.resting():
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(news.wait(), _PAUSES.pause(failures))
        finally:
            del self._turns[turn.session.id]

    def explain(self, turn: Turn, error: ModelError) -> Text:
        """Say why a turn ends unanswered. Only the owner hears the cause, naming their account."""
        self._report(turn, error.text)
        is_owners = turn.session.conversation.reaches_only_the_owner
        if isinstance(error, Unavailable) and turn.state.outage_since:
            cause = error.text if is_owners else Text("agent.model_away")
            return Text("agent.waited_in_vain", cause=cause, hours=self._hours)
        return error.text if is_owners else Text("agent.model_failed")

    @property
    def _hours(self) -> float:
        return self._engine.settings().limits.outage_hours

    def _waits(self, turn: Turn, error: ModelError) -> bool:
        """Tell whether the turn is to wait. Its time counts from the latest message's first try."""
        state, now = turn.state, time.time()
        if turn.profile.in_outage == "outlast":
            return not isinstance(error, Overflow)
        if turn.profile.in_outage == "fail" or not isinstance(error, Unavailable):
            return False
        if sum(len(item.text) for item in turn.untaken()) > _MOST_QUEUED:
            state.outage_since = 0
            return False
        if self._hours and not 0 < state.outage_since <= now:
            state.outage_since = now
        return now - state.outage_since < self._hours * 3600

    def _announce(self, turn: Turn, cause: Text) -> None:
        """Tell those who have not heard. Several turns that wait for one chat share one word."""
        state, chats, change = turn.state, self._engine.chats, turn.change
        is_owners = turn.session.conversation.reaches_only_the_owner
        outlasts = turn.profile.in_outage == "outlast"
        if not state.outage_told:
            self._report(turn, Text("agent.events_wait", cause=cause) if outlasts else cause)
        shown = cause if is_owners else Text("agent.model_away")
        post = Post(Text("agent.waiting_for_model", cause=shown, hours=self._hours))
        askers: list[Target | None] = [*state.askers] or [None]
        for asker in [each for each in askers if each not in state.outage_told]:
            if not (asker and chats.release(change, asker, post)) and not self._has_heard(asker):
                if asker:
                    chats.tell(change, [asker], post)
                elif is_owners:
                    chats.tell_owner(change, post)
            state.outage_told.append(asker)

    def _has_heard(self, asker: Target | None) -> bool:
        """Tell whether a chat has heard. None, the owner's chats, hears only of their turns."""
        return any(
            _chat(told) == _chat(asker)
            for turn, _ in self._turns.values()
            if asker or turn.session.conversation.reaches_only_the_owner
            for told in turn.state.outage_told
        )

    def _report(self, turn: Turn, cause: Text) -> None:
        """Log the cause, and tell the owner if the turn is another chat's."""
        log.warning("%s", cause)
        conversation, chats = turn.session.conversation, self._engine.chats
        if not conversation.reaches_only_the_owner and time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            text = Text(
                "agent.model_failed_in", chat=inline(chats.name_of(conversation)), cause=cause
            )
            chats.tell_owner(turn.change, Post(text))


def _chat(asker: Target | None) -> Target | None:
    return asker and dataclasses.replace(asker, reply_to=None)

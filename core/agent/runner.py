"""Takes one turn from its opening to its stored end, however its work turns out."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import replace

from core.agent import markup
from core.agent.calls import close_calls
from core.agent.compaction import compact_on_request
from core.agent.desks import Desk
from core.agent.engine import Engine
from core.agent.groups.askers import next_input
from core.agent.groups.giving_way import (
    answer,
    answer_meanwhile,
    end_put_off,
    note_put_off,
    unless_an_owner_waits,
)
from core.agent.outcome import Outcome
from core.agent.profile import ProfileSource
from core.agent.resilience.outages import Outages
from core.agent.resilience.reminders import with_reminders
from core.agent.resilience.set_aside import set_aside
from core.agent.resilience.strikes import MOST_STRIKES, CloseWatch, Suspects
from core.agent.resilience.unanswered import shed_unanswered
from core.agent.state import TurnState
from core.agent.turn import Turn
from core.agent.turn.inputs import take_new_input
from core.agent.versions import Versions
from core.agent.words import said
from core.base.charges import charge_to
from core.base.chat import inline
from core.base.conversation import Conversation
from core.base.messages import UserMessage
from core.base.rights import Role
from core.base.serialization import load
from core.base.shares import work_for
from core.base.texts import Problem, Text
from core.models.model import ModelError
from core.store.database import Change
from core.store.journal import Journal, entries_since

log = logging.getLogger(__name__)


class TurnRunner:
    def __init__(
        self,
        engine: Engine,
        profiles: Mapping[type[Conversation], ProfileSource],
        is_running: Callable[[], bool],
    ) -> None:
        self._engine, self._profiles, self._is_running = engine, profiles, is_running
        self.versions, self.outages = Versions(engine.db), Outages(engine)
        self._suspects = Suspects()
        self.turns_ended = 0

    async def run(self, desk: Desk) -> None:
        """Run the turn that the desk was left with, or its next one, and store its end."""
        engine, session = self._engine, desk.session
        if desk.journal is None:
            desk.journal = await engine.db.read(lambda db: Journal.load(db, session.id))
        desk.turn = turn = await self._open(desk, desk.journal)
        if turn is None:
            return
        outcome = await self._outcome(desk, turn)

        work_for(turn.claimant)
        close_calls(turn)
        if (put_off := turn.state.put_off) and not put_off.is_awaited:
            # It ended while an owner was answered, and so did what had been put off for that.
            if outcome.stop == "cancelled":
                _take_stopped(desk, turn)
            await answer_meanwhile(turn, outcome)
            outcome = replace(outcome, answer=said(turn))
        note_put_off(turn)
        engine.approvals.withdraw(turn.change, session.id)
        engine.confirmations.withdraw(turn.change, session.id)
        if outcome.stop == "cancelled":
            _take_stopped(desk, turn)
            turn.append("note", UserMessage(markup.note("The person stopped this turn.")))
        elif not turn.inputs() and not turn.state.compacting:
            take_new_input(turn)  # It failed before it took any, and would only fail again.
        shed_unanswered(turn)
        exposed = turn.journal.holds_outside_text
        outcome = with_reminders(outcome, turn.state.reminders, exposed=exposed)
        if any("alarm" in entry.details for entry in turn.inputs()):
            outcome = replace(outcome, rings=True)
        await answer(turn, outcome)
        await turn.save(ended=True)
        self.turns_ended += 1

    async def give_up(self, desk: Desk) -> None:
        """Refuse the input of a session that cannot be read: there is no journal to put it in."""
        engine, change, items = self._engine, Change(), desk.due
        profile = await self._profiles[type(desk.session.conversation)](desk.session)
        for item in items:
            engine.inbox.consume(change, item.key)
        change.sql("UPDATE sessions SET busy = 0 WHERE id = ?", desk.session.id)
        askers = [item.asker for item in items if item.asker]
        outcome = Outcome(notice=Text("agent.session_broken"), stop="refusal")
        reminders = [item.reminder for item in items if item.reminder]
        outcome = with_reminders(outcome, reminders, exposed=any(item.outside for item in items))
        await profile.audience.answer(change, desk.session, askers, outcome, None)
        await engine.db.commit(change)
        desk.unfinished = False
        for item in items:
            del desk.waiting[item.key]

    async def _open(self, desk: Desk, journal: Journal) -> Turn | None:
        """Open the turn that was left unfinished, or else a new one."""
        engine, session = self._engine, desk.session
        stored = None
        if desk.unfinished:
            stored = await engine.db.read(lambda db: stored_state(db, session.id, "AND busy"))
        if stored is None and not desk.due:
            desk.unfinished = False
            return None
        paradigm = session.paradigm_in_use(engine.settings())
        state = stored or TurnState(journal.next_seq, Role.OWNER, paradigm)
        profile = await self._profiles[type(session.conversation)](session)
        named = await profile.paradigms.hooks_for(state.paradigm)
        usual = engine.settings().chat(session.space).paradigm or None
        hooks = named or await profile.paradigms.hooks_for(usual)
        hooks = hooks or await profile.paradigms.hooks_for(None)
        assert hooks
        if state.version:
            named = hooks = await self.versions.recall(state.version, hooks)
        turn = Turn(engine, profile, session, journal, desk.waiting, state, hooks)
        if hooks.version and not state.version:
            state.version = self.versions.keep(turn.change, hooks)
        if stored:
            first = state.first_seq
            for entry in await engine.db.read(lambda db: entries_since(db, session.id, first)):
                turn.remember(entry)
            state.crashes += desk.crashed and state.at_work
        elif not desk.due:  # It was dismissed meanwhile.
            desk.unfinished = False
            return None
        elif desk.due[0].kind == "compact":
            state.compacting = True
            turn.take(desk.due[0])
        else:
            turn.join(next_input(turn, desk.due))
        if desk.crashed or state.crashes or state.at_work:
            state.at_work, turn.watch = False, CloseWatch(state, turn.save, self._suspects)
        if not stored:
            close_calls(turn)
        if not named:
            turn.tell(Text("agent.paradigm_gone", name=inline(state.paradigm)))
            if session.paradigm == state.paradigm:
                engine.sessions.set_paradigm(turn.change, session, None)
            state.paradigm = None if usual == state.paradigm else usual
        desk.unfinished = desk.crashed = False
        return turn

    async def _outcome(self, desk: Desk, turn: Turn) -> Outcome:
        state = turn.state
        while state.crashes < MOST_STRIKES and not desk.stopped:
            desk.work = asyncio.create_task(self._work(turn))
            try:
                return await desk.work
            except asyncio.CancelledError:
                if not self._is_running() or not desk.stopped:
                    raise
            except ModelError as error:
                return Outcome(said(turn), self.outages.explain(turn, error), "refusal")
            except Problem as problem:
                return Outcome.failed(problem, said(turn))
            except Exception:
                log.exception("A turn of session %s crashed", turn.session.id)
                state.crashes += 1
            finally:
                desk.work = None
        if desk.stopped:
            return Outcome(said(turn), stop="cancelled")
        return set_aside(turn)

    async def _work(self, turn: Turn) -> Outcome:
        await turn.watch.begin()
        work_for(turn.claimant)
        charge_to(turn.session.id, turn.profile.run_id)
        if turn.state.compacting:
            done = await unless_an_owner_waits(turn, compact_on_request(turn))
            return done or Outcome(notice=Text("agent.compact_gave_way"))
        try:
            return await self.outages.run(turn)
        finally:
            await end_put_off(turn)


def _take_stopped(desk: Desk, turn: Turn) -> None:
    """Take the waiting input that a stop ends together with the turn."""
    if desk.stopping:
        take_new_input(turn, also=lambda item: any(ends(item) for ends in desk.stopping))


def stored_state(db: sqlite3.Connection, session_id: str, also: str = "") -> TurnState | None:
    row = db.execute(f"SELECT turn FROM sessions WHERE id = ? {also}", (session_id,)).fetchone()
    return load(TurnState, row["turn"]) if row and row["turn"] else None

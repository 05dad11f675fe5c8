"""Runs turns: one at a time in a session, any number of sessions at once, and on after a crash."""

import asyncio
import logging
import sqlite3
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from core.agent import markup
from core.agent.askers import next_input, tell_those_who_wait
from core.agent.calls import close_calls
from core.agent.compaction import compact_on_request
from core.agent.engine import Engine
from core.agent.giving_way import (
    answer,
    answer_meanwhile,
    end_put_off,
    note_put_off,
    unless_an_owner_waits,
)
from core.agent.outcome import Outcome
from core.agent.profile import ProfileSource
from core.agent.resilience.outages import Outages
from core.agent.resilience.reminders import Patience, say_reminders, with_reminders
from core.agent.resilience.set_aside import set_aside
from core.agent.resilience.strikes import MOST_STRIKES, CloseWatch, Suspects
from core.agent.resilience.unanswered import shed_unanswered
from core.agent.state import TurnState
from core.agent.turn import Turn
from core.agent.versions import Versions
from core.agent.words import said
from core.base.charges import charge_to
from core.base.chat import inline
from core.base.conversation import Conversation, GroupChat
from core.base.messages import UserMessage
from core.base.rights import Role, Space
from core.base.serialization import load
from core.base.shares import work_for
from core.base.tasks import Workers
from core.base.texts import Problem, Text
from core.models.model import ModelError
from core.store.database import Change
from core.store.inbox import Input
from core.store.journal import Journal, entries_since
from core.store.sessions import Session

log = logging.getLogger(__name__)

_MOST_FAILURES = 3  # In a row, of a session that cannot be read.
_IDLE_BYTES = 32 * 2**20  # Of journals in memory. Any other is read when its chat next speaks.
_DESK_BYTES = 2**12


@dataclass
class _Desk:
    """A session that has work, or had some lately."""

    session: Session
    waiting: dict[str, Input] = field(default_factory=dict)
    journal: Journal | None = None
    idle_bytes: int = 0  # What it took when it became idle.
    unfinished: bool = False  # The database holds an open turn.
    crashed: bool = False  # A crash of the service cut its work short.
    patience: Patience = field(default_factory=Patience)
    work: asyncio.Task[Outcome] | None = None
    turn: Turn | None = None
    stopped: asyncio.Event | None = None  # There while a stop is wanted; set once it is stored.
    # Each of those stops picks what it also ends, of other people's input that waits.
    stopping: list[Callable[[Input], bool]] = field(default_factory=list)

    @property
    def due(self) -> list[Input]:
        return [item for item in self.waiting.values() if item.kind != "report"]

    @property
    def has_work(self) -> bool:
        return self.unfinished or bool(self.due)


class Agent:
    """Works through the inbox. `profiles` says how, for each kind of conversation."""

    def __init__(
        self, engine: Engine, profiles: Mapping[type[Conversation], ProfileSource]
    ) -> None:
        self._engine, self._profiles, self._versions = engine, profiles, Versions(engine.db)
        self._desks: dict[str, _Desk] = {}  # By session id, as are the workers.
        self._workers = Workers(self._serve)
        self._idle: OrderedDict[Conversation, _Desk] = OrderedDict()
        self._idle_bytes = 0
        self._outages, self._suspects = Outages(engine), Suspects()
        self._running = False
        self.turns_ended = 0
        engine.inbox.on_arrival.append(self._receive)

    async def start(self, *, after_crash: bool) -> None:
        """Go on with whatever the last run left."""
        engine = self._engine
        await self._versions.drop_unused()
        for session in await engine.sessions.busy():
            desk = self._desk(session)
            desk.unfinished, desk.crashed = True, after_crash
        stored: dict[str, dict[str, Input]] = {}
        for session_id, item in await engine.inbox.waiting():
            stored.setdefault(session_id, {})[item.key] = item
        for session_id, items in stored.items():
            if found := await engine.sessions.get(session_id):
                desk = self._desk(found)
                desk.waiting = items | desk.waiting  # Before what a quick sensor has just brought.
                desk.crashed = after_crash and desk.has_work
        self._running = True
        for desk in self._desks.values():
            self._wake(desk)

    async def stop(self, within: Conversation | Space) -> bool:
        """End the running turns of a conversation or a space, and wait until that is stored."""
        ends = self.interrupt(within)
        await asyncio.gather(*(end.wait() for end in ends))
        return bool(ends)

    async def stop_for(self, conversation: Conversation, role: Role, sender: str) -> bool:
        """Stop a conversation's turn at a person's word. An owner's reaches a group's threads.

        Other people's messages that wait behind it still get their turns. A member whose own wait
        takes back only those. Raises `Problem` if a member would stop the answer to an owner.
        """
        desks = [self._desks[each] for each in self._workers]
        here = [desk for desk in desks if desk.session.conversation == conversation]
        if role < Role.OWNER:
            for desk, turn in ((desk, desk.turn) for desk in here if desk.turn):
                if await self._take_back(desk, turn, sender):
                    return True
                if turn.serves_an_owner or turn.owners_message():
                    raise Problem(Text("agent.owners_turn"))
        elif isinstance(conversation, GroupChat) and not conversation.thread_id:
            chats = (desk for desk in desks if isinstance(desk.session.conversation, GroupChat))
            here = [desk for desk in chats if desk.session.space == conversation.space]
        ends = [self._interrupt(desk, lambda item: item.sender == sender) for desk in here]
        await asyncio.gather(*(end.wait() for end in ends))
        return bool(here)

    async def _take_back(self, desk: _Desk, turn: Turn, sender: str) -> bool:
        """Drop a person's messages that wait for another's turn, and tell whether any did."""
        waiting = (item for item in turn.untaken() if item.kind == "message")
        items = [item for item in waiting if item.sender == sender and not turn.is_for(item)]
        if not items or sender in turn.state.people:
            return False
        change, askers = Change(), [item.asker for item in items if item.asker]
        for item in items:
            self._engine.inbox.consume(change, desk.waiting.pop(item.key).key)
        stopped = Outcome(stop="cancelled")
        await turn.profile.audience.answer(change, desk.session, askers, stopped, None)
        await self._engine.db.commit_with_retries(change)
        return True

    def interrupt(self, within: Conversation | Space) -> list[asyncio.Event]:
        """Begin to end those turns. Each event is set once its turn's end is stored."""
        return [
            self._interrupt(desk, lambda item: True)
            for desk in map(self._desks.__getitem__, self._workers)
            if within in (desk.session.conversation, desk.session.space)
        ]

    def _interrupt(self, desk: _Desk, ends_too: Callable[[Input], bool] | None) -> asyncio.Event:
        desk.stopping += filter(None, [ends_too])
        desk.stopped = desk.stopped or asyncio.Event()
        if desk.work:
            desk.work.cancel()
        return desk.stopped

    async def dismiss(self, is_meant: Callable[[Session, str], bool]) -> list[Input]:
        """Drop the inputs and end the turns that `is_meant` picks by session and sender.

        Their alarms stay silent. Returns the inputs that no turn had taken.
        """
        change, dropped, ends = Change(), [], []
        for desk in self._desks.values():
            turn = desk.turn
            for item in turn.untaken() if turn else list(desk.waiting.values()):
                if item.kind != "report" and is_meant(desk.session, item.sender):
                    dropped.append(desk.waiting.pop(item.key))
                    self._engine.inbox.consume(change, item.key)
            is_whole = is_meant(desk.session, "")
            if turn and is_whole:
                turn.state.reminders = []
            if desk.session.id in self._workers and (
                is_whole or (turn and _is_for(turn, is_meant))
            ):
                ends.append(self._interrupt(desk, (lambda item: True) if is_whole else None))
        await self._engine.db.commit_with_retries(change)
        await asyncio.gather(*(end.wait() for end in ends))
        return dropped

    def try_model_again(self) -> None:
        """Have the turns that wait for a model ask it now."""
        self._outages.try_now()

    async def remind(self) -> None:
        """Speak for alarms and to people that are held up. The service calls this every second."""
        for desk in map(self._desks.__getitem__, self._workers):
            if desk.turn and desk.work and tell_those_who_wait(desk.turn):
                desk.turn.save()
            if desk.turn and desk.work and desk.patience.is_over(desk.turn):
                desk.patience = Patience()
                say_reminders(desk.turn)
                desk.turn.save()

    def running(self) -> set[str]:
        """Give the ids of the sessions that are at work."""
        return set(self._workers)

    def waiting(self, session: Session | None = None) -> int:
        desks = [self._desks.get(session.id)] if session else self._desks.values()
        return sum(len(desk.due) for desk in desks if desk)

    async def latest_turn(self, session: Session) -> TurnState | None:
        return await self._engine.db.read(lambda db: _stored_state(db, session.id))

    async def context_tokens(self, session: Session) -> int:
        desk = self._desks.get(session.id)
        if desk and desk.journal:
            return desk.journal.tokens
        return (await self._engine.db.read(lambda db: Journal.load(db, session.id))).tokens

    async def close(self) -> None:
        """Stop working. Turns stay open in the database, for the next start to finish."""
        self._running = False
        await self._workers.close()

    def _receive(self, session: Session, item: Input) -> None:
        desk = self._desk(session)
        desk.waiting[item.key] = item
        if desk.turn:
            desk.turn.news.set()
        if item.kind == "message":
            self._outages.try_now(session.id)
        self._wake(desk)
        if not (desk.has_work or session.id in self._workers):  # A report starts no turn.
            self._rest(desk)

    def _desk(self, session: Session) -> _Desk:
        if session.id not in self._desks:
            self._desks[session.id] = _Desk(session)
        desk = self._desks[session.id]
        if self._idle.get(session.conversation) is desk:
            self._idle_bytes -= self._idle.pop(session.conversation).idle_bytes
        return desk

    def _rest(self, desk: _Desk) -> None:
        """Mark a desk as idle. Of a conversation's, only the one that worked last is kept,
        and of all as many of the latest as fit."""
        conversation = desk.session.conversation
        if self._idle.get(conversation) is desk:
            self._idle_bytes -= self._idle.pop(conversation).idle_bytes
        elif conversation in self._idle:
            self._evict(conversation)
        desk.idle_bytes = _DESK_BYTES + (desk.journal.size if desk.journal else 0)
        self._idle[conversation] = desk
        self._idle_bytes += desk.idle_bytes
        while self._idle_bytes > _IDLE_BYTES and len(self._idle) > 1:
            self._evict(next(iter(self._idle)))

    def _evict(self, conversation: Conversation) -> None:
        desk = self._idle.pop(conversation)
        self._idle_bytes -= desk.idle_bytes
        desk.journal = None
        if not desk.waiting:
            del self._desks[desk.session.id]

    def _wake(self, desk: _Desk) -> None:
        if self._running and desk.has_work:
            self._workers.wake(desk.session.id)

    async def _serve(self, session_id: str) -> None:
        """Run a session's next turn. If this raises, it is called again after a pause."""
        desk = self._desks[session_id]
        try:
            if self._workers.failures(session_id) >= _MOST_FAILURES:
                await self._give_up(desk)
            elif desk.has_work:
                await self._one_turn(desk)
        except Exception:
            desk.journal, desk.unfinished = None, True
            raise
        finally:
            if desk.turn:
                desk.turn.abandon()
            desk.turn, desk.patience = None, Patience()
            if desk.stopped and self._running:
                desk.stopped.set()
                desk.stopped, desk.stopping = None, []
        if desk.has_work:
            self._wake(desk)
        else:
            self._rest(desk)

    async def _one_turn(self, desk: _Desk) -> None:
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
            turn.take_new_input()  # It failed before it took any, and would only fail again.
        shed_unanswered(turn)
        exposed = turn.journal.holds_outside_text
        outcome = with_reminders(outcome, turn.state.reminders, exposed=exposed)
        if any("alarm" in entry.details for entry in turn.inputs()):
            outcome = replace(outcome, rings=True)
        await answer(turn, outcome)
        await turn.save(ended=True)
        self.turns_ended += 1

    async def _open(self, desk: _Desk, journal: Journal) -> Turn | None:
        """Open the turn that was left unfinished, or else a new one."""
        engine, session = self._engine, desk.session
        stored = None
        if desk.unfinished:
            stored = await engine.db.read(lambda db: _stored_state(db, session.id, "AND busy"))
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
            named = hooks = await self._versions.recall(state.version, hooks)
        turn = Turn(engine, profile, session, journal, desk.waiting, state, hooks)
        if hooks.version and not state.version:
            state.version = self._versions.keep(turn.change, hooks)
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

    async def _outcome(self, desk: _Desk, turn: Turn) -> Outcome:
        state = turn.state
        while state.crashes < MOST_STRIKES and not desk.stopped:
            desk.work = asyncio.create_task(self._work(turn))
            try:
                return await desk.work
            except asyncio.CancelledError:
                if not self._running or not desk.stopped:
                    raise
            except ModelError as error:
                return Outcome(said(turn), self._outages.explain(turn, error), "refusal")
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
            return await self._outages.run(turn)
        finally:
            await end_put_off(turn)

    async def _give_up(self, desk: _Desk) -> None:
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


def _take_stopped(desk: _Desk, turn: Turn) -> None:
    """Take the waiting input that a stop ends together with the turn."""
    if desk.stopping:
        turn.take_new_input(also=lambda item: any(ends(item) for ends in desk.stopping))


def _is_for(turn: Turn, is_meant: Callable[[Session, str], bool]) -> bool:
    """Tell whether a turn works only for those who are meant, or for one of them as an owner."""
    meant = [is_meant(turn.session, each) for each in turn.state.people]
    return any(meant) and (all(meant) or turn.state.role is Role.OWNER)


def _stored_state(db: sqlite3.Connection, session_id: str, also: str = "") -> TurnState | None:
    row = db.execute(f"SELECT turn FROM sessions WHERE id = ? {also}", (session_id,)).fetchone()
    return load(TurnState, row["turn"]) if row and row["turn"] else None

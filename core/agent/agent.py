"""Runs turns: one at a time in a session, any number of sessions at once, and on after a crash."""

import asyncio
from collections.abc import Callable, Mapping

from core.agent.desks import Desk, Desks
from core.agent.engine import Engine
from core.agent.groups.askers import tell_those_who_wait
from core.agent.outcome import Outcome
from core.agent.profile import ProfileSource
from core.agent.resilience.reminders import Patience, say_reminders
from core.agent.runner import TurnRunner, stored_state
from core.agent.state import TurnState
from core.agent.turn import Turn
from core.base.conversation import Conversation, GroupChat
from core.base.rights import Role, Space
from core.base.tasks import Workers
from core.base.texts import Problem, Text
from core.store.database import Change
from core.store.inbox import Input
from core.store.journal import Journal
from core.store.sessions import Session

_MOST_FAILURES = 3  # In a row, of a session that cannot be read.


class Agent:
    """Works through the inbox. `profiles` says how, for each kind of conversation."""

    def __init__(
        self, engine: Engine, profiles: Mapping[type[Conversation], ProfileSource]
    ) -> None:
        self._engine, self._desks, self._running = engine, Desks(), False
        self._runner = TurnRunner(engine, profiles, lambda: self._running)
        self._workers = Workers(self._serve)  # By session id.
        engine.inbox.on_arrival.append(self._receive)
        engine.talk.on_blanked.append(self._desks.drop_journal)

    @property
    def turns_ended(self) -> int:
        return self._runner.turns_ended

    async def start(self, *, after_crash: bool) -> None:
        """Go on with whatever the last run left."""
        engine = self._engine
        await self._runner.versions.drop_unused()
        for session in await engine.sessions.busy():
            desk = self._desks.of(session)
            desk.unfinished, desk.crashed = True, after_crash
        stored: dict[str, dict[str, Input]] = {}
        for session_id, item in await engine.inbox.waiting():
            stored.setdefault(session_id, {})[item.key] = item
        for session_id, items in stored.items():
            if found := await engine.sessions.get(session_id):
                desk = self._desks.of(found)
                desk.waiting = items | desk.waiting  # Before what a quick sensor has just brought.
                desk.crashed = after_crash and desk.has_work
        self._running = True
        for desk in self._desks.by_id.values():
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
        desks = self._working()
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

    async def _take_back(self, desk: Desk, turn: Turn, sender: str) -> bool:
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
            for desk in self._working()
            if within in (desk.session.conversation, desk.session.space)
        ]

    def _interrupt(self, desk: Desk, ends_too: Callable[[Input], bool] | None) -> asyncio.Event:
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
        for desk in self._desks.by_id.values():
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
        self._runner.outages.try_now()

    async def remind(self) -> None:
        """Speak for alarms and to people that are held up. The service calls this every second."""
        for desk in self._working():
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
        desks = [self._desks.by_id.get(session.id)] if session else self._desks.by_id.values()
        return sum(len(desk.due) for desk in desks if desk)

    async def latest_turn(self, session: Session) -> TurnState | None:
        return await self._engine.db.read(lambda db: stored_state(db, session.id))

    async def context_tokens(self, session: Session) -> int:
        desk = self._desks.by_id.get(session.id)
        if desk and desk.journal:
            return desk.journal.tokens
        return (await self._engine.db.read(lambda db: Journal.load(db, session.id))).tokens

    async def close(self) -> None:
        """Stop working. Turns stay open in the database, for the next start to finish."""
        self._running = False
        await self._workers.close()

    def _receive(self, session: Session, item: Input) -> None:
        desk = self._desks.of(session)
        desk.waiting[item.key] = item
        if desk.turn:
            desk.turn.news.set()
        if item.kind == "message":
            self._runner.outages.try_now(session.id)
        self._wake(desk)
        if not (desk.has_work or session.id in self._workers):  # A report starts no turn.
            self._desks.rest(desk)

    def _working(self) -> list[Desk]:
        return [self._desks.by_id[each] for each in self._workers]

    def _wake(self, desk: Desk) -> None:
        if self._running and desk.has_work:
            self._workers.wake(desk.session.id)

    async def _serve(self, session_id: str) -> None:
        """Run a session's next turn. If this raises, it is called again after a pause."""
        desk = self._desks.by_id[session_id]
        try:
            if self._workers.failures(session_id) >= _MOST_FAILURES:
                await self._runner.give_up(desk)
            elif desk.has_work:
                await self._runner.run(desk)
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
            self._desks.rest(desk)


def _is_for(turn: Turn, is_meant: Callable[[Session, str], bool]) -> bool:
    """Tell whether a turn works only for those who are meant, or for one of them as an owner."""
    meant = [is_meant(turn.session, each) for each in turn.state.people]
    return any(meant) and (all(meant) or turn.state.role is Role.OWNER)

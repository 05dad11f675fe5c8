"""While the owner is away, the agent works through `SOLO.md` and `GOAL.md` by itself."""

import asyncio
import dataclasses
import json
import re
import time
import uuid
from collections.abc import Sequence
from datetime import datetime

from bot.automation.alarms.timetable import Due, Slot
from bot.automation.audiences import Unwatched
from bot.automation.briefing import Briefing
from bot.automation.destinations import OWNERS_PLACE, Destinations
from bot.automation.heartbeat.limits import BudgetedModel, BudgetSpent, RestrictedTools
from bot.automation.heartbeat.silence import says_nothing
from bot.bundled import HOME_TEMPLATE
from bot.delivery.notices import Notices
from core.agent.agent import Agent
from core.agent.engine import Engine
from core.agent.markup import clipped
from core.agent.outcome import Outcome
from core.alarms.heartbeat import Pulse
from core.base.chat import Post, Target
from core.base.conversation import HEARTBEAT, OWNER_CHAT, Conversation, HeartbeatRounds
from core.base.rights import OWNER_SPACE, Role
from core.base.texts import Problem, Text
from core.config.files import JsonFile, read_text
from core.config.home import Home
from core.store.database import Change, StoreError
from core.store.inbox import Input
from core.store.key_values import KeyValues
from core.store.sessions import Session

_REPORTS = "heartbeat reports"
_REPORTS_KEPT = 5
_MODEL_CALLS = 30
_LONGEST_ORDERS = 32_000  # Bytes. Rules must not be cut to fit, so more is refused.
_HINT = (
    "This is your heartbeat: the owner is away, and nobody is waiting. Keep to the absolute rules"
    " of SOLO.md, then do its expected activities and advance GOAL.md. Your answer interrupts the"
    " owner, so give one only for a new result, a problem or a question. Otherwise answer exactly"
    " NOTHING_TO_REPORT."
)


class NoGoals(Problem):
    pass


class Heartbeat(Unwatched):
    def __init__(
        self,
        home: Home,
        file: JsonFile[Pulse],
        engine: Engine,
        agent: Agent,
        key_values: KeyValues,
        notices: Notices,
        destinations: Destinations,
    ) -> None:
        """Before the agent starts."""
        super().__init__(engine.audience)
        self.file = file
        self._home, self._engine, self._agent = home, engine, agent
        self._key_values, self._notices, self._destinations = key_values, notices, destinations
        self._owner_spoke = time.time()
        self._beating = False
        self._seen: Pulse | None = None
        self._slots: list[Slot] = []
        agent.delegate(HeartbeatRounds, self._engine_of)

    @property
    def is_listening(self) -> bool:
        """Whether it matters that the owner speaks."""
        return self._beating or self.file.value.active

    async def give_way(self) -> None:
        self._owner_spoke = time.time()
        await self.stop()

    async def stop(self) -> bool:
        return await self._agent.stop(HEARTBEAT)

    async def switch_off(self) -> None:
        """If the file cannot be changed this raises, but rounds stop until it is next edited."""
        await self.file.current()
        try:
            await self.file.edit(lambda data: data.update(active=False))
        except Problem as problem:
            self.file.value = self.file.value.model_copy(update={"active": False})
            raise Problem(Text("heartbeat.off_for_now", cause=problem.text)) from None
        finally:
            await self.stop()

    async def hindrance(self) -> Text | None:
        """What in the two files would keep a round from starting."""
        try:
            await asyncio.to_thread(self._orders)
        except Problem as problem:
            return problem.text
        return None

    async def slots(self) -> Sequence[Slot]:
        if (pulse := await self.file.current()) is not self._seen:
            every = pulse.interval
            slot = Slot("heartbeat:", str(every), lambda t: t + every, self._ring, time.time())
            self._seen, self._slots = pulse, [slot] if pulse.active else []
        return self._slots

    async def spent_today(self) -> int:
        query = (
            "SELECT total(prompt + output) FROM usage JOIN sessions ON id = session_id"
            " WHERE usage.space = ? AND day = ? AND conversation = ?"
        )
        day = self._engine.ledger.today()
        return int((await self._engine.db.rows(query, OWNER_SPACE.key, day, HEARTBEAT.key))[0][0])

    async def beat(self, change: Change, asker: Target | None = None) -> None:
        """Each beat has a session of its own, so that its context never grows."""
        if await self._is_busy(HEARTBEAT):
            raise Problem(Text("heartbeat.busy"))
        if await self._tokens_left() <= 0:
            raise BudgetSpent(Text("heartbeat.budget_spent"))
        text = await asyncio.to_thread(self._orders)
        if reports := await self._reports():
            text += "\n\n# Your latest reports, not to be repeated\n" + "\n---\n".join(reports)
        session = await self._engine.sessions.begin(change, HEARTBEAT, "Heartbeat")
        item = Input(uuid.uuid4().hex, "alarm", Role.OWNER, text, "heartbeat", asker)
        self._agent.submit(change, session, item)

    async def answer(
        self,
        change: Change,
        session: Session,
        askers: Sequence[Target],
        outcome: Outcome,
        key: str | None,
    ) -> None:
        self._beating, report = False, outcome.answer.strip()
        if report and not says_nothing(report):
            heading = Text("heartbeat.report", text=report)
            await self._chats.answer(change, session, (), Outcome(notice=heading), None)
            await self._destinations.quote(change, OWNERS_PLACE, "heartbeat", report)
            reports = [*await self._reports(), clipped(report, 600)][-_REPORTS_KEPT:]
            self._key_values.set(change, _REPORTS, json.dumps(reports))
        elif outcome.notice and outcome.stop != "end_turn" and outcome.notice.key != "agent.empty":
            if askers:
                failure = Post(Text("heartbeat.failed", cause=outcome.notice))
                self._chats.tell(change, askers, failure)
            elif outcome.notice.key != "heartbeat.budget_spent":
                self._complain(outcome.notice)

    async def _ring(self, change: Change, due: Due) -> float | None:
        pulse = self.file.value
        if time.time() < self._owner_spoke + pulse.interval:
            return self._owner_spoke
        quiet = pulse.is_quiet(datetime.now(self._engine.settings().zone))
        if quiet or await self._is_busy(OWNER_CHAT) or await self._is_busy(HEARTBEAT):
            return None
        try:
            await self.beat(change)
        except StoreError:
            raise
        except Problem as problem:
            if not isinstance(problem, BudgetSpent | NoGoals):
                self._complain(problem.text)
        return None

    def _complain(self, cause: Text) -> None:
        topic = f"heartbeat {self._engine.ledger.today()} {cause.key}"
        self._notices.tell_once(topic, Text("heartbeat.failed", cause=cause))

    async def _is_busy(self, conversation: Conversation) -> bool:
        session = await self._engine.sessions.active(conversation)
        return session is not None and session.id in self._agent.running()

    async def _tokens_left(self) -> int:
        return (await self.file.current()).daily_token_budget - await self.spent_today()

    async def _reports(self) -> list[str]:
        return list(json.loads(await self._key_values.get(_REPORTS) or "[]"))

    def _orders(self) -> str:
        """Blocks."""
        parts, bounds = [], self._engine.settings().limits.bounds
        for name in ("SOLO.md", "GOAL.md"):
            text = read_text(self._home.root / "core" / name, f"core/{name}", bounds)
            if len(text.encode()) > _LONGEST_ORDERS:
                raise Problem(Text("heartbeat.too_long", name=name, limit=_LONGEST_ORDERS))
            if text := re.sub(r"(?s)<!--.*?(-->|\Z)", "", text).strip():
                parts.append(f"# {name}\n{text}")
        bundled = read_text(HOME_TEMPLATE / "core/SOLO.md", "SOLO.md", bounds)
        if not parts or " ".join(parts).split() == ["#", "SOLO.md", *bundled.split()]:
            raise NoGoals(Text("heartbeat.no_goals"))  # The bundled rules only serve goals.
        return "\n\n".join(parts)

    async def _engine_of(self, session: Session) -> Engine:
        engine, self._beating = self._engine, True
        settings = engine.settings()
        calls = {"model_calls": min(settings.limits.model_calls, _MODEL_CALLS)}
        brief = settings.model_copy(update={"limits": settings.limits.model_copy(update=calls)})
        return dataclasses.replace(
            engine,
            settings=lambda: brief,
            model=BudgetedModel(engine.model, self._tokens_left),
            paradigms=Briefing("heartbeat", engine.paradigms, _HINT),
            toolbox=RestrictedTools(engine.toolbox),
            audience=self,
        )

"""Starts rounds of work on `SOLO.md` and `GOAL.md` while the owner is away."""

import asyncio
import re
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from bot.automation.alarms.timetable import Due, Slot
from bot.automation.heartbeat.limits import BudgetSpent
from bot.automation.heartbeat.rounds import Rounds
from bot.bundled import HOME_TEMPLATE
from core.agent.agent import Agent
from core.agent.engine import Engine
from core.alarms.heartbeat import HeartbeatConfig
from core.base.chat import Target
from core.base.conversation import HEARTBEAT, OWNER_CHAT, Conversation
from core.base.rights import Role
from core.base.texts import Problem, Text
from core.config.files import JsonFile, read_text
from core.config.home import Home
from core.store import links
from core.store.database import Change, StoreError
from core.store.inbox import Input
from core.store.sessions import Session

_LONGEST_ORDERS = 32_000  # Bytes. Rules must not be cut to fit, so more is refused.


class NoGoals(Problem):
    """There is nothing for a round to do."""


@dataclass
class Heartbeat:
    home: Home
    file: JsonFile[HeartbeatConfig]
    engine: Engine
    agent: Agent
    rounds: Rounds

    def __post_init__(self) -> None:
        self._owner_spoke = time.time()
        self._seen: HeartbeatConfig | None = None
        self._overruled: HeartbeatConfig | None = None  # It says on, and could not be changed.
        self._slots: list[Slot] = []
        self.engine.inbox.on_arrival.append(self._give_way)

    def is_on(self, pulse: HeartbeatConfig) -> bool:
        return pulse.active and pulse is not self._overruled

    async def switch_off(self) -> None:
        """Stop the rounds. If the file cannot be changed this raises, but they stop for now."""
        await self.file.current()
        try:
            await self.file.edit(lambda data: data.update(active=False))
        except Problem as problem:
            self._overruled, self._seen = self.file.value, None
            raise Problem(Text("heartbeat.off_for_now", cause=problem.text)) from None
        finally:
            await self.agent.stop(HEARTBEAT)

    async def hindrance(self) -> Text | None:
        """Say what in the two files would keep a round from starting."""
        try:
            await asyncio.to_thread(self._orders)
        except Problem as problem:
            return problem.text
        return None

    async def slots(self) -> Sequence[Slot]:
        if (pulse := await self.file.current()) is not self._seen:
            every = pulse.interval
            slot = Slot("heartbeat:", str(every), lambda t: t + every, self._ring, time.time())
            self._seen, self._slots = pulse, [slot] if self.is_on(pulse) else []
        return self._slots

    async def beat(self, change: Change, asker: Target | None = None) -> None:
        """Start a round, in a session of its own so that its context never grows."""
        if await self._is_busy(HEARTBEAT):
            raise Problem(Text("heartbeat.busy"))
        if await self.rounds.tokens_left() <= 0:
            raise BudgetSpent(Text("heartbeat.budget_spent"))
        text = await asyncio.to_thread(self._orders)
        links.supply(change, HEARTBEAT.space, links.digests_in(text))
        outside = await self.rounds.are_reports_exposed()
        if reports := await self.rounds.latest_reports():
            text += "\n\n# Your latest reports, not to be repeated\n" + "\n---\n".join(reports)
        session = await self.engine.sessions.begin(change, HEARTBEAT, "Heartbeat")
        item = Input(
            uuid.uuid4().hex, "alarm", Role.OWNER, text, "heartbeat", asker, outside=outside
        )
        self.engine.inbox.submit(change, session, item)

    async def _ring(self, change: Change, due: Due) -> float | None:
        pulse = self.file.value
        if 0 <= time.time() - self._owner_spoke < pulse.interval:
            return self._owner_spoke
        quiet = pulse.is_quiet(datetime.now(self.engine.settings().zone))
        if quiet or await self._is_busy(OWNER_CHAT) or await self._is_busy(HEARTBEAT):
            return None
        try:
            await self.beat(change)
        except StoreError:
            raise
        except Problem as problem:
            if not isinstance(problem, BudgetSpent | NoGoals):
                self.rounds.report_failure(problem.text)
        return None

    def _give_way(self, session: Session, item: Input) -> None:
        """End a round when the owner speaks. A command, which may approve it, is no input."""
        if item.kind == "message" and session.conversation == OWNER_CHAT:
            self._owner_spoke = time.time()
            self.agent.interrupt(HEARTBEAT)

    async def _is_busy(self, conversation: Conversation) -> bool:
        session = await self.engine.sessions.active(conversation)
        return session is not None and session.id in self.agent.running()

    def _orders(self) -> str:
        """Read the two files as the round's input. This blocks."""
        parts, bounds = [], self.engine.settings().limits.bounds
        for name in ("SOLO.md", "GOAL.md"):
            text = read_text(self.home.root / "core" / name, f"core/{name}", bounds)
            if len(text.encode()) > _LONGEST_ORDERS:
                raise Problem(Text("heartbeat.too_long", name=name, limit=_LONGEST_ORDERS))
            if text := re.sub(r"(?s)<!--.*?(-->|\Z)", "", text).strip():
                parts.append(f"# {name}\n{text}")
        bundled = read_text(HOME_TEMPLATE / "core/SOLO.md", "SOLO.md", bounds)
        if not parts or " ".join(parts).split() == ["#", "SOLO.md", *bundled.split()]:
            raise NoGoals(Text("heartbeat.no_goals"))  # The bundled rules only serve goals.
        return "\n\n".join(parts)

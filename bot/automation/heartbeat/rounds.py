"""Shapes the turn of one heartbeat round, keeps its budget, and passes on what it reports."""

import json
from collections.abc import Sequence

from bot.automation.briefing import Briefing
from bot.automation.destinations import OWNERS_PLACE, Destinations
from bot.automation.heartbeat.limits import BudgetedModel, BudgetSpent, RestrictedTools
from bot.automation.heartbeat.silence import says_nothing
from bot.delivery.notices import Notices
from core.agent.audience import Audience
from core.agent.engine import Engine
from core.agent.markup import clipped
from core.agent.outcome import EmptyAnswer, Outcome
from core.agent.profile import Profile
from core.alarms.heartbeat import HeartbeatConfig
from core.base.chat import Post, Target
from core.base.conversation import HEARTBEAT, OWNER_CHAT
from core.base.rights import OWNER_SPACE
from core.base.texts import Text
from core.config.files import JsonFile
from core.store.database import Change
from core.store.key_values import KeyValues
from core.store.sessions import Session

_REPORTS = "heartbeat reports"
_EXPOSED = "heartbeat reports exposed"
_REPORTS_KEPT = 5
_MODEL_CALLS = 30
_WINDOW = 40_000
_HINT = (
    "This is your heartbeat: the owner is away, and nobody is waiting. Keep to the absolute rules"
    " of SOLO.md, then do its expected activities and advance GOAL.md. All that you write, also"
    " beside tool calls, interrupts the owner, so write only of a new result, a problem or a"
    " question. With none, answer exactly NOTHING_TO_REPORT."
)


class Rounds(Audience):
    def __init__(
        self,
        file: JsonFile[HeartbeatConfig],
        engine: Engine,
        chat: Profile,
        key_values: KeyValues,
        notices: Notices,
        destinations: Destinations,
    ) -> None:
        """`chat` is the profile of a chat's turns, which a round's restricts."""
        self._file, self._engine, self._chat = file, engine, chat
        self._key_values, self._notices, self._destinations = key_values, notices, destinations
        self.profile = Profile(
            BudgetedModel(chat.model, self.tokens_left),
            Briefing("heartbeat", chat.paradigms, _HINT),
            RestrictedTools(chat.toolbox),
            audience=self,
            most_model_calls=_MODEL_CALLS,
            largest_window=_WINDOW,
            in_outage="fail",  # The next round does its work.
            offers_another_try=False,
            acts_for=OWNER_CHAT,
        )

    async def spent_today(self) -> int:
        query = (
            "SELECT total(prompt + output) FROM usage JOIN sessions ON id = session_id"
            " WHERE usage.space = ? AND day = ? AND conversation = ?"
        )
        day = self._engine.ledger.today()
        return int((await self._engine.db.rows(query, OWNER_SPACE.key, day, HEARTBEAT.key))[0][0])

    async def tokens_left(self) -> int:
        return (await self._file.current()).daily_token_budget - await self.spent_today()

    async def latest_reports(self) -> list[str]:
        return list(json.loads(await self._key_values.get(_REPORTS) or "[]"))

    async def are_reports_exposed(self) -> bool:
        """Tell whether outside text may have dictated the latest reports."""
        return await self._key_values.get(_EXPOSED) is not None

    async def answer(
        self,
        change: Change,
        session: Session,
        askers: Sequence[Target],
        outcome: Outcome,
        key: str | None,
    ) -> None:
        """Give the owner a round's report, if it has one, or say why it failed."""
        chats, report = self._chat.audience, outcome.answer
        if says_nothing(outcome.last_words):  # What it said before that is still for the owner.
            report = report.removesuffix(outcome.last_words).strip()
        if report and outcome.stop != "cancelled" and not says_nothing(report):
            heading = Text("heartbeat.report", text=report)
            await chats.answer(change, session, (), Outcome(notice=heading), None)
            await self._destinations.quote(
                change, OWNERS_PLACE, "heartbeat", report, outside=outcome.exposed
            )
            reports = [*await self.latest_reports(), clipped(report, 600)][-_REPORTS_KEPT:]
            self._key_values.set(change, _REPORTS, json.dumps(reports))
            if outcome.exposed:  # Each later round reads the reports, and so passes that on.
                self._key_values.set(change, _EXPOSED)
        elif outcome.stop == "end_turn" or isinstance(outcome.problem, EmptyAnswer):
            return
        elif outcome.notice and askers:
            chats.tell(change, askers, Post(Text("heartbeat.failed", cause=outcome.notice)))
        elif outcome.notice and not isinstance(outcome.problem, BudgetSpent):
            self.report_failure(outcome.notice)

    def report_failure(self, cause: Text) -> None:
        """Tell the owner why a round failed, once a day for each kind of cause."""
        self._notices.tell_daily(f"heartbeat {cause.key}", Text("heartbeat.failed", cause=cause))

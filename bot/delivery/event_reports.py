"""Gives the owner what the agent makes of a sensor's events."""

from collections.abc import Sequence

from bot.delivery.routing import Replies
from core.agent.audience import Audience
from core.agent.outcome import Outcome
from core.base.chat import Post, Target
from core.base.conversation import OWNER_CHAT, SensorEvents
from core.base.texts import Text
from core.store import links
from core.store.database import Change
from core.store.inbox import Inbox, Input
from core.store.sessions import Session, Sessions


class EventReports(Audience):
    def __init__(self, replies: Replies, inbox: Inbox, sessions: Sessions) -> None:
        self._replies, self._inbox, self._sessions = replies, inbox, sessions

    async def answer(
        self,
        change: Change,
        session: Session,
        askers: Sequence[Target],
        outcome: Outcome,
        key: str | None,
    ) -> None:
        """Send the report, and put it into the owner's session as outside text."""
        assert isinstance(session.conversation, SensorEvents)
        if text := self._replies.rendered(outcome.text):
            source, owners = session.conversation.sensor, await self._sessions.enter(OWNER_CHAT)
            report = Text("gateway.report", source=source, text=text)
            self._replies.tell_owner(change, Post(report, outcome.buttons))
            self._inbox.submit(change, owners, Input.report(source, text))
            links.supply(change, owners.space, links.digests_in(text))  # It knew nothing private.

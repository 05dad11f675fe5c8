"""Ends what runs or waits for someone who has lost their access."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from bot.delivery.routing import Replies
from bot.media.held_messages import HeldMessages
from core.agent.agent import Agent
from core.base.chat import Post
from core.base.conversation import OWNER_CHAT
from core.base.rights import Role, Space
from core.harness.runs.operations import Runs
from core.harness.runs.records import UNFINISHED, Actor
from core.requests.request import RequestKind
from core.requests.requests import Requests
from core.store.database import Change
from core.store.sessions import Session

_MOST_RUNS = 10_000

Pick = Callable[[Space, str], bool]  # By where it is, and on whose word; "" for nobody's.


@dataclass(frozen=True)
class Dismissal:
    held: HeldMessages
    agent: Agent
    runs: Runs
    requests: Requests
    replies: Replies
    unattended: Sequence[RequestKind[Any]]  # The requests that no turn withdraws as it ends.

    async def end_work(self, change: Change, by: str, pick: Pick) -> None:
        """End the messages, turns, runs and questions that `pick` picks. `by` is audited."""

        def is_meant(session: Session, sender: str) -> bool:
            return pick(session.space, sender)

        # In the order in which a message passes them, so that none slips through between.
        for item in [*await self.held.dismiss(is_meant), *await self.agent.dismiss(is_meant)]:
            if item.asker:
                self.replies.respond(change, item.asker, Post(""), "cancelled")
        actor = Actor(Role.OWNER, OWNER_CHAT, by)  # An admin's word too ends them in any chat.
        for run in await self.runs.listing(None, UNFINISHED, _MOST_RUNS):
            if pick(run.space, run.author):
                await self.runs.cancel(change, actor, run)
        for kind in self.unattended:
            for request in self.requests.all_open(kind):
                people = request.answerers.people
                if pick(request.waiter.conversation.space, people[0] if len(people) == 1 else ""):
                    self.requests.expire(change, request)

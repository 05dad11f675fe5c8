"""Lets a command ask a person for something, and take their next message as the answer."""

import time
import uuid
from dataclasses import dataclass

from bot.access.people import Principal
from core.requests.request import Answerers, Request, RequestKind, Waiter
from core.requests.requests import Requests
from core.store.database import Change

OPEN_MINUTES = 10


@dataclass(frozen=True)
class UnfinishedCommand:
    """A command that lacks its last words."""

    text: str


COMMAND_QUESTION = RequestKind("command question", UnfinishedCommand)


@dataclass(frozen=True)
class CommandQuestions:
    """Keeps at most one open question for each person in each chat or thread."""

    requests: Requests

    def begun_by(self, who: Principal) -> str | None:
        """Return the command so far, to which the person's message is to be added."""
        request = self._asked_of(who)
        return request.body.text if request else None

    def ask(self, change: Change, who: Principal, begun: str) -> None:
        """Wait for the rest of a command, in place of any earlier one."""
        self.drop(change, who)
        request = Request(
            COMMAND_QUESTION,
            uuid.uuid4().hex,
            UnfinishedCommand(begun),
            Waiter("command", who.conversation),
            who.target,
            Answerers(people=(who.identity,)),
            expires=time.time() + OPEN_MINUTES * 60,
        )
        self.requests.open(change, request)

    def drop(self, change: Change, who: Principal) -> bool:
        """Withdraw the person's question, and tell whether one was open."""
        if request := self._asked_of(who):
            self.requests.withdraw(change, request)
        return request is not None

    def _asked_of(self, who: Principal) -> Request[UnfinishedCommand] | None:
        for request in self.requests.open_in(COMMAND_QUESTION, who.target):
            in_thread = request.chat and request.chat.thread_id == who.target.thread_id
            if in_thread and request.answerers.include(who.identity, who.role):
                return request
        return None

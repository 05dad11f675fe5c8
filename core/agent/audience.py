"""The seam between a turn and the people who wait for it."""

import contextlib
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from core.agent.outcome import Outcome
from core.base.chat import Post, Target
from core.base.messages import ToolCall
from core.requests.approvals import RequestAudience
from core.store.database import Change
from core.store.sessions import Session


@dataclass(frozen=True)
class Draft:
    key: str
    text: str  # The reply so far.
    call: ToolCall | None = None  # The tool in progress.
    exposed: bool = False  # Outside text may have dictated it.


@dataclass(frozen=True)
class Thought:
    text: str


@dataclass(frozen=True)
class ToolStarted:
    call: ToolCall


@dataclass(frozen=True)
class ToolEnded:
    call: ToolCall
    failed: bool


@dataclass(frozen=True)
class WindowUsed:
    tokens: int
    window: int


Progress = Draft | Thought | ToolStarted | ToolEnded | WindowUsed


class Audience(Protocol):
    """Hears a turn. One that inherits from this and defines only `answer` hears only the end."""

    async def answer(
        self,
        change: Change,
        session: Session,
        askers: Sequence[Target],
        outcome: Outcome,
        key: str | None,
    ) -> None:
        """Take the end of a turn, whose drafts had this key. The text may be empty."""
        ...

    def tell(self, change: Change, askers: Sequence[Target], post: Post) -> None:
        """Take a notice in the middle of a turn."""
        return

    def show(self, session: Session, askers: Sequence[Target], progress: Progress) -> None:
        """Take progress, which is not stored."""
        return

    def resting(self) -> AbstractAsyncContextManager[None]:
        """Surround a pause in which the turn waits for its model to come back."""
        return contextlib.nullcontext()


class Chats(RequestAudience, Protocol):
    """The chats themselves."""

    def remind(self, change: Change, chat: Target | None, post: Post) -> None:
        """Send an alarm's words to a chat, or else to the owner, even if their replies are off."""
        ...

    def release(self, change: Change, asker: Target, post: Post) -> bool:
        """If a program blocks until this asker is answered, end that with a post, and say so."""
        ...

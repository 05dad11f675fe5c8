"""The seam between a turn and the people who wait for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from core.agent.outcome import Outcome
from core.base.chat import Post, Target
from core.base.messages import ToolCall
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

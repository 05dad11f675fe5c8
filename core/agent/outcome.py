"""How a turn ended."""

from dataclasses import dataclass
from typing import Literal

from core.base.chat import Button, StopReason
from core.base.messages import Json
from core.base.texts import Problem, Text


class EmptyAnswer(Problem):
    """The model ended the turn without a word."""


class InputRefused(Problem):
    """The provider refuses what the turn was given."""

    def __init__(self, cause: Text) -> None:
        super().__init__(Text("agent.refused", cause=cause))
        self.cause = cause


@dataclass(frozen=True)
class Sources:
    """What the model had before it, as far as that tells its own `@Name`s from relayed ones."""

    asked: str = ""  # People's own words in this turn.
    read: tuple[str, ...] = ()  # Tools' results, and this turn's quoted messages and reports.
    heard: tuple[str, ...] = ()  # The group's talk, earlier quotes and reports, and the summary.


@dataclass(frozen=True)
class Outcome:
    answer: str = ""  # All that the model said.
    notice: Text | None = None  # Ours, after them.
    stop: StopReason = "end_turn"
    # `yielded`: the answer is a question. `released`: the end checks used up their replays.
    pending: Literal["yielded", "released"] | None = None
    summary: str | Json | None = None  # As given to `finish_task`.
    last_words: str = ""  # The part of `answer` with which the model ended the turn.
    conclusion: str = ""  # That, after any earlier ending that a check sent back.
    problem: Problem | None = None  # What ended it, if one did.
    exposed: bool = False  # Outside text may have dictated the model's words.
    sources: Sources = Sources()  # Only if it is exposed, and has an `@`.
    buttons: tuple[Button, ...] = ()
    rings: bool = False  # It answers an alarm, which reaches a chat whose replies are off too.

    @classmethod
    def failed(cls, problem: Problem, answer: str = "") -> "Outcome":
        """Describe a turn that a problem ended."""
        return cls(answer, problem.text, "refusal", problem=problem)

    @property
    def text(self) -> Text | str:
        if self.answer and self.notice:
            return Text("agent.and_notice", answer=self.answer, notice=self.notice)
        return self.notice or self.answer

"""The seam between the loop and the paradigm that shapes it."""

import functools
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Protocol

from core.base.messages import ToolCall
from core.tools.tool import Action, Caller, Output


class Stage(StrEnum):
    SYSTEM_PROMPT = "on_build_system_prompt"
    INPUT_RECEIVED = "on_input_received"
    LOOP_START = "on_loop_start"
    LOOP_EPOCH = "on_loop_epoch"
    TOOL_CALLING = "on_tool_calling"
    LOOP_END = "on_loop_end"


class Fired(NamedTuple):
    """One hook's run, as `/trace` shows it. Stored with the turn, so its texts are short."""

    stage: str
    epoch: int
    hook: str
    passed: bool
    injected: str = ""
    error: str = ""


@dataclass
class Verdict:
    hints: list[str] = field(default_factory=list)
    # At on_loop_end, the checks that failed, named for the person; the turn is sent back.
    unmet: list[str] = field(default_factory=list)
    # At on_tool_calling, the prompts that become the calls' result instead of running them.
    held_back: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Heard:
    text: str
    from_person: bool


class ChatBrief(NamedTuple):
    """What the system prompt says of the chat that a turn works for."""

    instructions: str = ""  # The chat's own, which add to the persona.
    description: str = ""  # What kind of chat it is, and what it can reach.


class TurnView(Protocol):
    """What hooks may know of a turn, and do in it."""

    @property
    def caller(self) -> Caller: ...

    @property
    def chat(self) -> ChatBrief: ...

    @property
    def epoch(self) -> int: ...

    def query(self) -> str:
        """Give the turn's latest message from a person, in their own words."""
        ...

    def batch(self) -> Sequence[Heard]:
        """List the input and hints that the model has not seen yet."""
        ...

    def calls_made(self) -> Sequence[tuple[ToolCall, bool]]:
        """List this turn's calls that were not held back, each with whether it succeeded."""
        ...

    def calls_pending(self) -> Sequence[ToolCall]: ...

    def expose(self, *, this_turn: bool = True) -> None:
        """Record that outside text enters the context: new in this turn, or read before."""
        ...

    def trace(self, fired: Fired) -> None: ...

    async def once(self, key: str, shown: str, prepare: Callable[[], Awaitable[Action]]) -> Output:
        """Do a hook's action as a tool call is done: never twice, even across a crash.

        It has the turn's rights, and for an approval the owner sees `shown`. `key` tells it from
        the other hooks of its stage. Raises `ToolError`, also past `limits.hook_seconds`.
        """
        ...


class Hooks(ABC):
    """One version of one paradigm. No method raises: a hook that does has failed."""

    name: str
    max_replays: int
    version = ""  # Of hooks that people edit. A turn stores it, to finish under it after a restart.

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.version.encode()).hexdigest()[:32]

    async def as_of(self, version: str) -> "Hooks":
        return self

    @abstractmethod
    async def sections(self, turn: TurnView, told: Mapping[str, str] | None) -> dict[str, str]:
        """Give the system prompt's parts in order, each under a stable title.

        `told` is None for a new prefix. At the start of any other turn it is the last result, and
        the loop appends a note of whatever differs.
        """

    @abstractmethod
    async def fire(self, stage: Stage, turn: TurnView) -> Verdict: ...


class HookSource(Protocol):
    async def hooks_for(self, name: str | None) -> Hooks | None:
        """Give a paradigm as it is now, or None if it is gone. The default (no name) never is."""
        ...

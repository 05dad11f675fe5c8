"""The seam between the agent and what it can do.

A call has two steps. `prepare` checks it and changes nothing; the `Action` that it returns does
the work. Between the two the engine asks for approval and records that the call has begun, which
is how a restart knows what may be run again. What a tool says is for the model, and in English.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from core.base.chat import Target
from core.base.conversation import Conversation
from core.base.messages import Json, Picture, ToolSpec
from core.base.rights import Author, Role, Space
from core.base.texts import Text
from core.requests.approvals import Approval
from core.requests.confirmations import Consequence


async def _connect_freely(host: str) -> None:
    return


@dataclass(frozen=True)
class Caller:
    """The turn on whose behalf a tool is called."""

    role: Role
    conversation: Conversation  # Where what it sets up, such as an alarm or a run, belongs.
    session_id: str
    links: frozenset[str] = frozenset()  # The addresses in an event, which alone it may fetch.
    progress: Callable[[Text], None] = lambda text: None  # Tells the person about a long wait.
    taskspace: str = "/agent_vm"  # Its working folder, as the sandbox sees it.
    asker: Target | None = None  # The chat that spoke last in the turn.
    by_alarm: bool = False  # An alarm started the turn, and no person has spoken in it.
    run_id: str = ""  # Of the run whose agent this is.
    sender: str = ""  # The identity of the person who spoke last.
    alarm_author: str = ""  # In a group, of the person whose alarm started the turn.
    exposed: bool = False  # Its context holds outside text, which may have dictated the call.
    window: int = 0  # The tokens that its model takes, if that is known.
    # Waits, if need be for the person, until a command may reach a host. Raises `ToolError`.
    may_connect: Callable[[str], Awaitable[None]] = _connect_freely
    # The same for a host that outside text may have chosen, though the context holds none.
    confirm_host: Callable[[str], Awaitable[None]] = _connect_freely

    @property
    def space(self) -> Space:
        return self.conversation.space

    @property
    def author(self) -> Author:
        """Whose it is if the call sets something up, and whose things it may change."""
        return Author(self.sender or self.alarm_author, is_model=True)


@dataclass(frozen=True)
class Output:
    text: str
    pictures: tuple[Picture, ...] = ()
    failed: bool = False
    extra_bytes: int = 0  # By how much it may pass `limits.tool_output_bytes`.
    instructions: tuple[str, ...] = ()  # Paragraphs that follow `text` unless the model has them.
    outside: bool = False  # It holds outside text, though its action does not always read any.
    may_echo_outside: bool = False  # It counts as outside text that an earlier turn read.
    supplies_links: bool = False  # The model cannot have put the addresses in it there.
    data: Any = field(default=None, compare=False)  # The result as data, for a graph's node.


@dataclass(frozen=True)
class Action:
    run: Callable[[], Awaitable[Output]]  # Cancelling it ends whatever it started.
    read_only: bool = False  # May run beside others, and again after a crash.
    approval: Approval | None = None
    consequences: tuple[Consequence, ...] = ()
    reads_outside: bool = False  # Whatever it gives is outside text, even an error.
    asks_model: bool = False  # It spends its time waiting for a model.

    @classmethod
    def giving(cls, output: Output) -> "Action":
        """Make the action of a call whose result is known already."""

        async def run() -> Output:
            return output

        return cls(run, read_only=True)


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec:
        """Describe the tool. This never varies: it is part of every session's prefix."""
        ...

    async def prepare(self, arguments: Json, caller: Caller) -> Action:
        """Check a call and change nothing. Raises `ToolError`."""
        ...

"""One attempt at a node, and what came of it. Both are data, and can travel (see `wire.py`).

An attempt has one job and one result. A node that needs something ends its attempt by saying so;
once it has that, it runs again from the top, in the next attempt.
"""

from dataclasses import dataclass, field
from typing import Literal

from core.base.conversation import Conversation
from core.base.messages import Json
from core.base.rights import Role
from core.base.texts import Language
from core.harness.runs.records import Person, Push, Question
from core.requests.approvals import Resource


@dataclass(frozen=True, kw_only=True)
class Job:
    """Everything that a runner is told."""

    run_id: str
    node_id: str
    attempt: int
    type: str
    config: Json
    # By port: what the edges brought, and `NodeSchema.presets` for the ports without one.
    # A `task_input` gets the run's inputs here.
    inputs: Json
    role: Role
    conversation: Conversation
    language: Language  # Of the result's words.
    env: Json = field(default_factory=dict)  # The graph's secrets.
    core: str = ""  # The graph's model.
    force_push_msgs: list[str] = field(default_factory=list)  # Replies and instructions so far.
    pushes: tuple[Push, ...] = ()  # The same, with who gave each.
    asked: tuple[Person, ...] = ()  # Those whom the node's question has named.
    started_by: str = ""  # As in `Run`.
    wired: tuple[str, ...] = ()  # The ports that have an edge, even if it has brought nothing.
    approved: tuple[str, ...] = ()  # The `digest` of each `NeedsApproval` that was granted.
    resumed: Json | None = None  # After `Suspended`, its details and what the wait gave. Or `woke`.
    # It has side effects, and was handed over before the service stopped. The runner gives the
    # result if it has one, or else fails it. It must not repeat a side effect.
    in_doubt: bool = False
    # Outside text may have dictated its inputs. A fetch then needs a confirmation, and a command
    # may connect only to `open_hosts`.
    exposed: bool = False
    open_hosts: tuple[str, ...] = ()
    timeout: float | None = None  # The runner fails an attempt that takes more seconds than this.

    @property
    def key(self) -> tuple[str, str, int]:
        """Identify the attempt. A restart of the service does not change this."""
        return self.run_id, self.node_id, self.attempt


@dataclass(frozen=True, kw_only=True)
class _Report:
    log: list[str] = field(default_factory=list)
    tokens: int = 0


@dataclass(frozen=True)
class Done(_Report):
    """The node has completed."""

    # A port that is left out is empty; null is a value. A `task_output` gives the run's outputs.
    outputs: Json
    files: list[str] = field(default_factory=list)  # For the chat: workspace paths, /agent_vm/...


@dataclass(frozen=True)
class Failed(_Report):
    """The node has failed."""

    error: str  # In words for a person.
    retryable: bool = False  # `retries` apply: it may pass, and no side effect is left in doubt.


@dataclass(frozen=True)
class NeedsApproval(_Report):
    """The node stopped before an action that an owner must allow, and had no side effect."""

    what: str
    shown: str  # The action's exact arguments.
    grant: str  # As in `Approval`.
    digest: str  # Of this very action, so that the approval covers no other.
    address: str = ""  # As in `Consequence`.
    resource: Resource | None = None  # As in `Approval`.
    # If so, it is for the run's own people to confirm, and this is the kind of `Consequence`.
    confirms: Literal["way out", "destructive"] | None = None


@dataclass(frozen=True)
class NeedsAnswer(_Report):
    """The node asks people. Their reply will be the last of `force_push_msgs`.

    If the question `collects`, the node runs again only when all of its people have replied.
    """

    question: Question
    until: float | None = None  # With no reply by then, it runs again as after `NeedsTime`.
    reminds: float | None = None  # At this time those who have not replied are reminded.


@dataclass(frozen=True)
class NeedsTime(_Report):
    """The node runs again at a Unix time, or as soon after it as the service is up.

    Its job's `resumed` is then `{"woke": until}`. Meanwhile it holds no slot, task or memory.
    """

    until: float
    note: str = ""  # For the run's card.


@dataclass(frozen=True)
class Suspended(_Report):
    """The node waits for something else, such as an agent."""

    on: str  # The name of a `Wait`.
    details: Json = field(default_factory=dict)  # For that wait. They are stored.


Result = Done | Failed | NeedsApproval | NeedsAnswer | NeedsTime | Suspended
Ending = Done | Failed | NeedsAnswer | NeedsTime  # After these, nothing works on the node.

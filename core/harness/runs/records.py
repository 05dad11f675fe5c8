"""What is known of a run and of its nodes. The database holds these field for field."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from core.base.chat import Target
from core.base.conversation import OWNER_CHAT, Conversation, DirectChat
from core.base.messages import Json
from core.base.rights import Author, Role, Space, highest_role
from core.harness.fields import Field
from core.harness.values import BETWEEN_NAMES
from core.requests.request import Answerers


class State(StrEnum):
    READY = "READY"
    RUNNING = "RUNNING"
    WAITING = "WAITING"
    COMPLETED = "COMPLETED"
    ERROR = "ERROR"
    SKIPPED = "SKIPPED"
    CANCELLED = "CANCELLED"  # Of runs only, which are never READY or SKIPPED.


SETTLED = (State.COMPLETED, State.SKIPPED)
UNFINISHED = (State.RUNNING, State.WAITING)
OWNER = "owner"  # Stands for the owner where an identity would: a terminal's has none.
# Two kinds of `answered_by` for which the node's record says who was asked.
ONE_OF, EACH_OF = "one of", "each of"


@dataclass(frozen=True)
class Actor:
    """Whoever starts or steers a run. One in the owner's space may steer any chat's."""

    role: Role
    conversation: Conversation
    identity: str = ""
    target: Target | None = None
    is_model: bool = False
    by_alarm: bool = False
    depth: int = 0  # For a run's agent, one more than that run's.
    exposed: bool = False  # A model, whose context holds outside text.
    on_behalf_of: str = ""  # For a model, the identity of the person who spoke last.
    name: str = ""  # As the messenger shows them.
    waits: bool = False  # Their message is answered only when the run ends or asks.
    alarm_author: str = ""  # The identity of whoever set up the webhook, or the group's alarm.
    other_accounts: tuple[str, ...] = ()  # The person's further identities.

    @property
    def author(self) -> str:
        """Give the identity of the person who acts, be it through a model or an alarm."""
        return self.identity or self.on_behalf_of or self.alarm_author

    def is_among(self, answerers: Answerers) -> bool:
        return answerers.include_any((self.identity, *self.other_accounts), self.role)

    @property
    def signature(self) -> str:
        """Name the actor for the audit record."""
        if self.is_model:
            return Author(self.author, is_model=True).signature
        return self.identity or (self.target.sensor if self.target else "admin API")

    @property
    def display_name(self) -> str:
        """Name the actor for other people, to whom the owner's way in means nothing."""
        is_owner = self.role is Role.OWNER and not self.is_model
        return self.name or (OWNER if is_owner else self.signature)

    @property
    def waiting(self) -> tuple[Target, ...]:
        """Give the message, if any, whose answer is to wait for the run."""
        return (self.target,) if self.waits and self.target else ()

    @property
    def space(self) -> Space:
        return self.conversation.space

    @property
    def rights(self) -> Role:
        """The actor's role, as far as their space allows."""
        return min(self.role, highest_role(self.space))


THE_OWNER = Actor(Role.OWNER, OWNER_CHAT)


@dataclass(frozen=True)
class Parent:
    """The node that started a child run, and what the child has from it."""

    run: str
    node: str
    batch: int  # As in `Children`.
    position: int  # The child's item or round, from 0.
    ancestors: tuple[str, ...]  # From the root down to `run`.
    behind: str = ""  # The strictest `answered_by` of the questions that the node is behind.
    outside: bool = False  # The child's inputs may hold outside text.


@dataclass(frozen=True)
class Children:
    """Where a node's child runs stand. The node goes through them in passes, by position."""

    batch: int  # The node's `life` when it began them. A rollback leaves them behind.
    graph: str
    version: str  # For those that it starts; "" after a repair, which reads the file again.
    total: int  # Its items, or its rounds so far.
    next: int = 0  # The position that this pass has come to.
    safe_only: bool = False  # Nobody asked for this pass, so it repeats only what is `retryable`.
    done: int = 0
    failed: int = 0
    asking: bool = False  # All that are under way wait for people.
    answered_by: str = ""  # As in `Run`, of them all. So the node counts as a question.
    reads_outside: bool = False  # Likewise.


@dataclass(frozen=True)
class Run:
    """One run of one version of a graph."""

    id: str
    graph: str
    version: str
    title: str
    conversation: Conversation
    starter: str  # An identity; "" if no one person is known to have started it.
    target: Target | None
    role: Role
    created: float
    admitted: bool  # If not, nothing runs until an owner approves.
    state: State = State.RUNNING
    ended: float | None = None
    revivals: int = 0  # Goes up whenever it is taken up again after it has ended.
    error: str = ""  # The run's own, which is no node's.
    by_alarm: bool = False  # Then its agents may set none, or alarms would breed.
    steered: int = 0  # How often it has been answered or repaired.
    by_model: bool = False  # A model started it.
    depth: int = 0  # How many runs' agents, one after another, have led to it.
    held: int = 0  # The number of the order that waits for an owner's approval to revive it.
    was: State | None = None  # Its state before that order.
    exposed: bool = (
        False  # A model that had read outside text gave its inputs, or some value since.
    )
    reads_outside: bool = True  # Its graph has a node that can bring in outside text.
    has_side_effects: bool = True
    people: tuple[str, ...] = ()  # Whom it works for, and who confirms its actions.
    starter_name: str = ""
    awaited_by: tuple[Target, ...] = ()  # Messages that are answered when it next ends or asks.
    alarm_author: str = ""  # As in `Actor`.
    at_rest: bool = False  # It needs no executor until an order comes, or it `wakes`.
    wakes: float | None = None  # The earliest of its nodes' times.
    parent: Parent | None = None
    children: int = 0  # How many it has started, which numbers them.
    answered_by: str = ""  # Of a child: the strictest of the questions in it and below it, if any.
    # The nodes that named a graph with a question when it began, each with the strictest.
    asks_below: tuple[tuple[str, str], ...] = ()
    has_asked: bool = False
    has_asked_directly: bool = False  # So a question of its may have a card in another chat.

    @property
    def root(self) -> str:
        """Give the id of the run that people started, and follow."""
        return self.parent.ancestors[0] if self.parent else self.id

    @property
    def asker(self) -> str:
        """Give the identity of whoever asked for it, by a command or through a model, or ""."""
        return self.starter or "".join(self.people[:1])

    @property
    def author(self) -> str:
        """Give the identity of whoever set it going, also by an alarm; "" if that is not known."""
        chat = self.conversation
        return (
            self.asker or self.alarm_author or (chat.person if isinstance(chat, DirectChat) else "")
        )

    @property
    def is_unattended(self) -> bool:
        """Tell whether a schedule or a webhook started it, and nobody has revived it since."""
        return self.by_alarm and not self.by_model and not self.revivals

    @property
    def started_by(self) -> str:
        """Name its `author` so that a node can find them again; "" if no person is known."""
        is_owners = self.conversation == OWNER_CHAT and not self.by_alarm
        return Person(self.author or OWNER * is_owners, self.starter_name).shown

    @property
    def attempt(self) -> int:
        """Give the number that a button names, so that it acts on nothing that came after it."""
        return self.steered + 1

    @property
    def space(self) -> Space:
        return self.conversation.space


@dataclass(frozen=True)
class EarlierAnswer:
    """What a question was answered before it was cleared, and who had it cleared."""

    text: str
    by: str
    cleared_by: str


@dataclass(frozen=True)
class Person:
    """Someone who is asked by name."""

    identity: str  # The owner's is `OWNER`.
    name: str = ""
    is_here: bool = False  # They are asked in the run's chat, and not directly.
    account: str = ""  # The identity by which the run's group knows them.
    is_guest: bool = False  # Their direct chat is open to them for this answer alone.
    as_admin: bool = False  # They may answer only while they are one.

    @property
    def shown(self) -> str:
        """Give `Name (identity)`, which reads as one person whatever commas the name has."""
        parts = (part.strip().lstrip("@＠ ") for part in BETWEEN_NAMES.split(self.name))
        name = " ".join(filter(None, parts))
        has_both = self.identity and name not in ("", self.identity)
        return f"{name} ({self.identity})" if has_both else self.identity


@dataclass(frozen=True)
class Question:
    """What a node asks people."""

    text: str
    context: str = ""  # What the person is asked about.
    options: tuple[str, ...] = ()
    answered_by: str = "anyone"
    number: int = 1  # Tells this asking from the node's others.
    earlier: EarlierAnswer | None = None
    people: tuple[Person, ...] = ()  # Those named who have yet to answer. None: the whole chat.
    only_options: bool = False
    fields: tuple[Field, ...] = ()
    closes: float | None = None  # Its deadline, for people to read.

    @property
    def collects(self) -> bool:
        return self.answered_by == EACH_OF

    def goes_to_owner(self, run: Run) -> bool:
        """Tell whether the owner is asked, and not the chat that started the run."""
        return self.answered_by == "owner" and not run.conversation.reaches_only_the_owner


@dataclass(frozen=True)
class Push:
    """A person's reply or instruction."""

    key: str
    text: str
    by: str = ""  # Their name.
    identity: str = ""  # As in `Person`.
    is_option: bool = False  # It holds none of their own words.


@dataclass(slots=True)
class NodeRecord:
    """Where one node of a run stands."""

    state: State = State.READY
    error: str = ""  # It also stays while a retry is awaited, and if `on_error` has handled it.
    question: Question | None = None
    started: float | None = None  # Of the work under way, which `seconds` does not count yet.
    seconds: float = 0
    tokens: int = 0
    pushed: tuple[Push, ...] = ()
    attempt: int = 0  # Goes up with each new job. After a restart the same job has the same one.
    life: int = 0  # Goes up when it starts afresh, and leaves behind what it has waited for.
    begun: bool = False  # This attempt may have had side effects.
    approved: tuple[str, ...] = ()  # As in `Job`.
    waits_for: str = ""  # The `Wait` on which it was last suspended, even if that is over.
    suspension: Json | None = None  # The details for that wait, until it is over.
    resumed: Json | None = None  # As in `Job`.
    logged: int = 0
    since: int = 1  # The run's `attempt` when it last changed its state or was instructed.
    earlier: EarlierAnswer | None = None
    wakes: float | None = None  # When it stops waiting and runs again, with `resumed`.
    deadline: float | None = None  # When its `timeout` ends the present wait.
    reminds: float | None = None  # When those who have not answered its question are reminded.
    asked: tuple[Person, ...] = ()  # All whom its question has named, even if that is over.
    retried: int = 0  # How many of its `retries` it has used.
    retryable: bool = False  # Of its `error`, as in `Failed`.
    note: str = ""  # For people: what it waits for, if not for them.
    children: Children | None = None
    outputs: Json = field(default_factory=dict)

    @property
    def next_time(self) -> float | None:
        """The time at which it moves on by itself."""
        times = self.wakes, self.deadline, self.reminds
        return min((at for at in times if at is not None), default=None)

    @property
    def has_failures(self) -> bool:
        """Whether a retry has something to do: it has failed, or gone on without some children."""
        if self.state is State.COMPLETED and self.children:
            return self.children.done < self.children.total
        return self.state is State.ERROR

    def changed_after(self, run_attempt: int | None) -> bool:
        """Tell whether it has moved on since that attempt of its run, if one is named."""
        return run_attempt is not None and self.since > run_attempt


@dataclass(frozen=True)
class Hop:
    """One step from a run down to a child."""

    node: str
    batch: int
    child: str


@dataclass(frozen=True)
class Order:
    """An operation that is stored until the run's executor carries it out."""

    kind: Literal["reply", "inject", "retry", "rollback", "cancel"]
    actor: Actor
    # The nodes meant, each with its attempt as the actor saw it.
    attempts: dict[str, int] = field(default_factory=dict)
    push: Push | None = None
    configs: dict[str, Json] = field(default_factory=dict)  # Mended ones, and the mended `env`.
    env: Json = field(default_factory=dict)
    needs_approval: bool = False  # If it revives the run.
    run_attempt: int | None = None  # It is void if its node has changed in a later one.
    # If it is meant for a child, the way there. Each run on it waits for that child again.
    route: tuple[Hop, ...] = ()
    by_parent: bool = False  # It follows from what has happened to the parent.
    safe_only: bool = False  # As in `Children`.


@dataclass(frozen=True)
class LogLine:
    """One line of a node's log."""

    node: str
    at: float
    text: str

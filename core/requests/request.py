"""A question to a person: what waits for it, where it was asked, who may answer, and until when."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

from core.base.chat import Target
from core.base.conversation import Conversation
from core.base.rights import Role

Body = TypeVar("Body")
State = Literal["open", "answered", "expired", "withdrawn"]


@dataclass(frozen=True)
class RequestKind(Generic[Body]):
    """One use of requests, such as approvals. The package that asks declares it."""

    name: str  # Stored, so it cannot change.
    body: type[Body]  # A dataclass. Open ones stay in memory, so keep long texts out of it.
    keep_settled: bool = False  # Until retention prunes it. Otherwise it is deleted at once.


@dataclass(frozen=True)
class Waiter:
    """What waits for the answer: a session's turn, a run or its node, a command, an install."""

    id: str
    conversation: Conversation


@dataclass(frozen=True)
class Answerers:
    """Who may answer: anyone who has at least `role`, and the `people` with these identities."""

    role: Role | None = None
    people: tuple[str, ...] = ()

    def include(self, identity: str, role: Role) -> bool:
        """Tell whether this person may answer."""
        return identity in self.people or (self.role is not None and role >= self.role)

    def include_any(self, accounts: Iterable[str], role: Role) -> bool:
        """Tell whether the person who has these identities may answer."""
        return any(self.include(identity, role) for identity in accounts)


OWNERS = Answerers(Role.OWNER)


@dataclass(frozen=True)
class Answer:
    """What a person answered."""

    value: str
    by: str
    comment: str = ""


@dataclass(frozen=True)
class Request(Generic[Body]):
    """One question, which one answer settles. To hear from several people, open one for each."""

    kind: RequestKind[Body]
    id: str  # Unique in its kind.
    body: Body
    waiter: Waiter
    chat: Target | None  # Where it was asked. None stands for all of the owner's chats.
    answerers: Answerers
    expires: float | None = None  # None: never.
    key: str | None = None  # Unique in its kind: by this the waiter finds it after a restart.
    asked: float = field(default_factory=time.time)
    state: State = "open"
    answer: Answer | None = None

    @property
    def is_open(self) -> bool:
        """Tell whether it can still be answered."""
        return self.state == "open" and (self.expires is None or self.expires > time.time())

"""Shares out a limited resource, so that nobody can keep the others waiting.

Work is done for a `Claimant`. Each way in (a sensor's call, a turn, a node) names it with
`working_for`, and whatever that work takes, however deep down, is counted for them.
"""

import asyncio
import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple, Self

from core.base.rights import Role, Space


class Claimant(NamedTuple):
    """Whom work is for. An owner is bound by no share, in whichever chat."""

    role: Role
    space: Space
    speaker: str = ""  # An identity. Work that nobody in particular asked for has none.

    @property
    def is_an_owner(self) -> bool:
        """Whether it is an owner in person, and not the service or an alarm."""
        return self.role is Role.OWNER and bool(self.speaker)

    def at_intake(self) -> "Claimant":
        """Give shares of their own to a person's new messages, which others queue behind.

        Otherwise those would wait for all the slow work that the person has asked for earlier.
        """
        space = Space(f"intake {self.space.key}")
        return Claimant(self.role, space, self.speaker and f"intake {self.speaker}")


SERVICE = Claimant(Role.OWNER, Space("service"))  # The service's own work.
_current = ContextVar("claimant", default=SERVICE)


def current_claimant() -> Claimant:
    return _current.get()


def work_for(claimant: Claimant) -> None:
    """Count for `claimant` whatever the present task takes from now on."""
    _current.set(claimant)


@contextlib.contextmanager
def working_for(claimant: Claimant) -> Iterator[None]:
    """Count what this block takes for `claimant`, and what the tasks that it starts take."""
    token = _current.set(claimant)
    try:
        yield
    finally:
        _current.reset(token)


class Size(NamedTuple):
    """How much there is of a resource, and how much of it anyone but an owner may hold."""

    total: int
    reserve: int  # Only owners and the service can take this part.
    per_chat: int
    per_speaker: int  # In all chats together.

    @classmethod
    def of(cls, total: int) -> Self:
        """Reserve a quarter. A chat may hold two thirds of the rest, and a speaker one third."""
        reserve = min(-(-total // 4), total - 1)
        rest = total - reserve
        return cls(total, reserve, -(-2 * rest // 3), -(-rest // 3))

    @classmethod
    def undivided(cls, total: int) -> Self:
        """Size what has only one user."""
        return cls(total, 0, total, total)


@dataclass(eq=False, slots=True)
class _Account:
    key: Hashable
    since: int  # When it was opened, or last served.
    claims: int = 0
    held: int = 0


class Claim:
    """A place in the queue, and then a part of the resource. Release it, granted or not.

    As `async with`, it waits for its turn, and is released at the block's end.
    """

    def __init__(self, shares: "Shares", claimant: Claimant, amount: int) -> None:
        self.claimant, self.amount, self.granted = claimant, amount, False
        self.on_grant: Callable[[], object] | None = None  # For a grant that comes later.
        self._shares: Shares | None = shares

    async def wait(self) -> None:
        """Wait until it is granted. If this is cancelled, the claim is released."""
        if not self.granted:
            turn = asyncio.Event()
            self.on_grant = turn.set
            try:
                await turn.wait()
            except asyncio.CancelledError:
                self.release()
                raise

    def correct(self, amount: int) -> None:
        """Count what a granted claim turned out to take, even if that passes a limit."""
        if self._shares and self.granted:
            self._shares._count(self, amount - self.amount)
            self.amount = amount
            self._shares._serve()

    def release(self) -> None:
        """Give back what it holds, or leave the queue. A second call does nothing."""
        shares, self._shares = self._shares, None
        if shares:
            shares._release(self)

    async def __aenter__(self) -> Self:
        await self.wait()
        return self

    async def __aexit__(self, *error: object) -> None:
        self.release()


class Shares:
    """One limited resource. Use it on the event loop only.

    Of those who wait, the chat that holds least goes next, and in it the speaker who holds least.
    Among equals an owner goes first, and then whoever was served longest ago. One claimant's claims
    keep their order. A claim for more than a share is granted when it has that share to itself.
    """

    def __init__(self, size: Size | Callable[[], Size]) -> None:
        self._size = size if callable(size) else lambda: size  # It may follow the settings.
        self._held = self._held_by_others = 0  # "Others" are all but owners.
        self._accounts: dict[Hashable, _Account] = {}
        self._waiting: dict[Claimant, deque[Claim]] = {}
        self._clock = itertools.count()

    def claim(self, claimant: Claimant | None = None, amount: int = 1) -> Claim:
        """Ask for `amount`, by default for the current claimant. It may be granted at once."""
        claim = Claim(self, claimant or _current.get(), amount)
        for key in _keys(claim.claimant):
            if key not in self._accounts:
                self._accounts[key] = _Account(key, next(self._clock))
            self._accounts[key].claims += 1
        queue = self._waiting.setdefault(claim.claimant, deque())
        queue.append(claim)
        if len(queue) == 1:
            self._serve()
        return claim

    def claim_if_free(self) -> Claim | None:
        """Take one for the current claimant, if that needs no waiting."""
        if (claim := self.claim()).granted:
            return claim
        claim.release()
        return None

    def waiting(self, claimant: Claimant | None = None) -> int:
        """Count the claims not granted yet, one claimant's or all, so a queue can be bounded."""
        if claimant:
            return len(self._waiting.get(claimant, ()))
        return sum(map(len, self._waiting.values()))

    def _release(self, claim: Claim) -> None:
        if claim.granted:
            self._count(claim, -claim.amount)
        else:
            self._dequeue(claim)
        for account in self._accounts_of(claim.claimant):
            account.claims -= 1
            if not account.claims:
                del self._accounts[account.key]
        self._serve()

    def _serve(self) -> None:
        while self._waiting and (claim := self._next()):
            self._dequeue(claim)
            self._count(claim, claim.amount)
            for account in self._accounts_of(claim.claimant):
                account.since = next(self._clock)
            claim.granted = True
            if claim.on_grant:
                claim.on_grant()

    def _next(self) -> Claim | None:
        """Pick the claim to grant. Small claims do not pass a large one, unless an owner's."""
        size = self._size()
        heads = [queue[0] for queue in self._waiting.values() if self._in_share(queue[0], size)]
        is_first = True
        for claim in sorted(heads, key=self._rank):
            is_owners = claim.claimant.role is Role.OWNER
            if not _fits(claim, self._held, size.total):
                if is_owners:
                    return None
            elif is_owners or (
                is_first and _fits(claim, self._held_by_others, size.total - size.reserve)
            ):
                return claim
            is_first = False
        return None

    def _in_share(self, claim: Claim, size: Size) -> bool:
        if claim.claimant.role is Role.OWNER:
            return True
        chat, speaker = self._accounts_of(claim.claimant)
        return _fits(claim, chat.held, size.per_chat) and _fits(
            claim, speaker.held, size.per_speaker
        )

    def _rank(self, claim: Claim) -> tuple[int, ...]:
        chat, speaker = self._accounts_of(claim.claimant)
        is_others = claim.claimant.role is not Role.OWNER
        return chat.held, is_others, chat.since, speaker.held, speaker.since

    def _count(self, claim: Claim, amount: int) -> None:
        self._held += amount
        if claim.claimant.role is not Role.OWNER:
            self._held_by_others += amount
        for account in self._accounts_of(claim.claimant):
            account.held += amount

    def _dequeue(self, claim: Claim) -> None:
        queue = self._waiting[claim.claimant]
        queue.remove(claim)
        if not queue:
            del self._waiting[claim.claimant]

    def _accounts_of(self, claimant: Claimant) -> tuple[_Account, _Account]:
        chat, speaker = _keys(claimant)
        return self._accounts[chat], self._accounts[speaker]


def _keys(claimant: Claimant) -> tuple[Hashable, Hashable]:
    """Name a claimant's two accounts. What an owner takes in a group is not the group's."""
    is_owner, space = claimant.role is Role.OWNER, claimant.space.key
    return ("chat", is_owner, space), ("speaker", is_owner, claimant.speaker or space)


def _fits(claim: Claim, held: int, limit: int) -> bool:
    return not held or held + claim.amount <= limit

"""Privilege (a `Role`) and whose data it is (a `Space`).

Where an answer goes is a third matter: see `conversation.py`, and `Target` in `chat.py`.
"""

import hashlib
import re
from dataclasses import dataclass
from enum import IntEnum


class Role(IntEnum):
    """Ordered, so that the rights of several inputs together are their `min`."""

    STRANGER = 0
    EVENT = 1
    MEMBER = 2
    OWNER = 3


@dataclass(frozen=True)
class Space:
    """One workspace and one memory: the owners', a group's, a member's, or an event source's."""

    key: str

    @property
    def slug(self) -> str:
        """A name for folders and containers. Chat ids can hold any character, hence the hash."""
        readable = re.sub(r"[^a-z0-9]+", "-", self.key.lower())[:32].strip("-")
        return f"{readable}-{hashlib.sha256(self.key.encode()).hexdigest()[:12]}"


OWNER_SPACE = Space("owner")


def highest_role(space: Space) -> Role:
    """Give the most that anything may do in a space: in one that others write to, a member's."""
    return Role.OWNER if space == OWNER_SPACE else Role.MEMBER


@dataclass(frozen=True)
class Author:
    """Who sets something up or changes it, by a command or through a model."""

    identity: str = ""  # "" if no one person is known.
    is_model: bool = False

    @property
    def signature(self) -> str:
        """Name them for the audit record."""
        if self.is_model:
            return f"agent for {self.identity}" if self.identity else "agent"
        return self.identity


NOBODY = Author()

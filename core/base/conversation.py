"""The kinds of conversation. Each has its sessions, and works among the data of one space.

Keys are stored in the database and in `cron.json`, and folders are named after them, so their
spelling never changes. Only this file knows it.
"""

import functools
from dataclasses import dataclass
from typing import Any

from pydantic_core import core_schema

from core.base.rights import OWNER_SPACE, Space


class Conversation:
    """A place where turns happen. Two are equal if their keys are."""

    @property
    def space(self) -> Space:
        """Whose workspace and memory it uses."""
        raise NotImplementedError

    @functools.cached_property
    def key(self) -> str:
        return self.space.key

    @property
    def reaches_only_the_owner(self) -> bool:
        """Whether what is said here may name the owner's paths, hosts and accounts."""
        return self.space == OWNER_SPACE

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Conversation) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def stored(self) -> dict[str, str]:
        """Give the arguments from which `read_conversation` makes it again."""
        return {"space": self.space.key, "key": self.key}

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(
            lambda given: given if isinstance(given, cls) else read_conversation(**given),
            serialization=core_schema.plain_serializer_function_ser_schema(cls.stored),
        )


@dataclass(frozen=True, eq=False)
class OwnerChat(Conversation):
    """All of the owner's direct chats together, on whichever messengers."""

    space = OWNER_SPACE


@dataclass(frozen=True, eq=False)
class DirectChat(Conversation):
    """A member's own chat, whatever id the platform gives it."""

    person: str  # An identity.

    @functools.cached_property
    def space(self) -> Space:
        return Space(f"{self.person}:direct")


@dataclass(frozen=True, eq=False)
class GroupChat(Conversation):
    """A group, or a thread in it. With no `chat_id`: all who reach a sensor that names nobody."""

    sensor: str
    chat_id: str
    thread_id: str | None = None

    @property
    def identity(self) -> str:
        return f"{self.sensor}:{self.chat_id}"

    @functools.cached_property
    def space(self) -> Space:
        return Space(self.identity)

    @functools.cached_property
    def key(self) -> str:
        return f"{self.identity}#{self.thread_id}" if self.thread_id else self.identity


@dataclass(frozen=True, eq=False)
class SensorEvents(Conversation):
    """What one sensor observes, apart from everybody's data."""

    sensor: str

    @property
    def space(self) -> Space:
        return Space(f"event:{self.sensor}")


@dataclass(frozen=True, eq=False)
class FeedReading(Conversation):
    """The reading of one chat's feeds, apart from that chat's data."""

    chat: Conversation

    @property
    def space(self) -> Space:
        return Space(f"feeds/{self.chat.space.key}")

    @functools.cached_property
    def key(self) -> str:
        return f"feeds/{self.chat.key}"


@dataclass(frozen=True, eq=False)
class HeartbeatRounds(Conversation):
    """What the agent does by itself while the owner is away."""

    space = OWNER_SPACE
    key = "heartbeat/"


@dataclass(frozen=True, eq=False)
class NodeWork(Conversation):
    """The work of one agent node. A node that is cleared begins a new `life`."""

    run_space: Space
    run_id: str
    life: int
    node: str

    @property
    def space(self) -> Space:
        return self.run_space

    @functools.cached_property
    def key(self) -> str:
        return f"run/{self.run_id}/{self.life}/{self.node}"


OWNER_CHAT = OwnerChat()
HEARTBEAT = HeartbeatRounds()
PEOPLES_CHATS = (OwnerChat, DirectChat, GroupChat)
NODE_KEYS = "run/*"  # For SQL's GLOB.


def read_conversation(space: str, key: str) -> Conversation:
    """Make a conversation from its stored key and its space's."""
    if key.startswith("run/"):
        _, run_id, life, node = key.split("/", 3)
        return NodeWork(Space(space), run_id, int(life), node)
    if space.startswith("feeds/"):
        return FeedReading(read_conversation(*(k.removeprefix("feeds/") for k in (space, key))))
    if space == OWNER_SPACE.key:
        return HEARTBEAT if key == HEARTBEAT.key else OWNER_CHAT
    sensor, _, rest = space.partition(":")
    if sensor == "event":  # No sensor may have that name.
        return SensorEvents(rest)
    if rest.endswith(":direct"):
        return DirectChat(space.removesuffix(":direct"))
    thread_id = key.removeprefix(f"{space}#")
    return GroupChat(sensor, rest, thread_id if thread_id != key else None)


def main_conversation(space: Space) -> Conversation:
    """Give the conversation that a space is named after: a group's own, say, not a thread's."""
    return read_conversation(space.key, space.key)


def is_a_groups(space: Space) -> bool:
    """Tell whether a space is shared by people who can be told apart."""
    chat = main_conversation(space)
    return isinstance(chat, GroupChat) and bool(chat.chat_id)


def is_run_by_admins(space: Space) -> bool:
    """Tell whether a space is a member's or a group's. A sensor's events are the owner's."""
    return isinstance(main_conversation(space), DirectChat | GroupChat)

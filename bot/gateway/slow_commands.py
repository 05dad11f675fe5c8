"""Keeps the commands that have stepped aside for slow work, until their answers are committed."""

import asyncio
from dataclasses import dataclass, field, replace

from core.base.messages import Json
from core.base.rights import Role
from core.base.serialization import dump, load
from core.base.texts import Problem, Text
from core.store.database import Change
from core.store.key_values import KeyValues

_PREFIX = "slow command "
_MOST_OF_A_MEMBER = 10


@dataclass(frozen=True)
class SlowCommand:
    """A command as it is stored. Its sender's rights are looked up again after a restart."""

    key: str  # Its message's.
    sensor: str
    origin: Json
    name: str
    words: str  # Without any secret.
    has_secret: bool  # Its true words are then only in memory.
    files: tuple[str, ...]
    pressed: bool
    last: bool  # Its answer is the last to its message, which may hold several commands.
    at: float
    restarts: int = 0

    @property
    def speaker(self) -> tuple[str, str, str]:
        return self.sensor, self.origin["chat_id"], self.origin["sender_id"]


@dataclass
class SlowCommands:
    _key_values: KeyValues
    _left: list[SlowCommand] = field(init=False, default_factory=list)
    _under_way: dict[str, tuple[SlowCommand, asyncio.Event]] = field(
        init=False, default_factory=dict
    )

    async def start(self) -> None:
        """Read what the last run left unfinished."""
        stored = (await self._key_values.under(_PREFIX)).values()
        self._left = sorted((load(SlowCommand, each) for each in stored), key=lambda c: c.at)

    def take_left(self, change: Change, sensor: str) -> list[SlowCommand]:
        """Give, once, a sensor's commands that the last run left, and count the restart."""
        taken = [replace(c, restarts=c.restarts + 1) for c in self._left if c.sensor == sensor]
        self._left = [each for each in self._left if each.sensor != sensor]
        for command in taken:
            self.keep(change, command)
        return taken

    def require_room(self, command: SlowCommand, role: Role) -> None:
        own = sum(each.speaker == command.speaker for each, _ in self._under_way.values())
        if role < Role.OWNER and own >= _MOST_OF_A_MEMBER:
            raise Problem(Text("gateway.too_many_slow", limit=_MOST_OF_A_MEMBER))

    def keep(self, change: Change, command: SlowCommand) -> None:
        self._key_values.set(change, _PREFIX + command.key, dump(command))

    def drop(self, change: Change, key: str) -> None:
        self._key_values.clear(change, _PREFIX + key)

    def begin(self, command: SlowCommand) -> list[asyncio.Event]:
        """Count it as under way. It must wait for the ends of those that this returns.

        They are its sender's of the same name, and those that were pasted before it.
        """
        ahead = [
            end
            for each, end in self._under_way.values()
            if each.speaker == command.speaker
            and (each.name == command.name or _message(each.key) == _message(command.key))
        ]
        self._under_way[command.key] = command, asyncio.Event()
        return ahead

    def follows_one(self, key: str) -> bool:
        """Tell whether a command was pasted after one that is under way."""
        return any(_message(each) == _message(key) for each in self._under_way)

    def end(self, key: str) -> None:
        if found := self._under_way.pop(key, None):
            found[1].set()


def pasted_key(key: str, number: int) -> str:
    """Make the key of one of the commands that a message holds before its last."""
    return f"{key}#{number}"


def _message(key: str) -> str:
    return key[: key.rindex("]")]  # A message's own key is a list in JSON.

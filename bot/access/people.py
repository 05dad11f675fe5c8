"""Who a message is from, what they may do, and which conversation it belongs to."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from bot.sensor_protocol.manifest import Sensor
from bot.sensor_protocol.messages import Origin
from core.base.chat import Target
from core.base.conversation import OWNER_CHAT, Conversation, DirectChat, GroupChat, SensorEvents
from core.base.rights import Role, Space, highest_role
from core.base.shares import Claimant
from core.base.texts import Problem, Text
from core.config.files import JsonFile
from core.config.settings import Settings, identity_of

Listing = Literal["owners", "members", "groups"]
LISTINGS: tuple[Listing, ...] = ("owners", "members", "groups")


@dataclass(frozen=True)
class Principal:
    role: Role
    identity: str  # "" if the sensor cannot say who is speaking.
    name: str
    conversation: Conversation
    group: str  # The group's identity; "" in a direct chat.
    target: Target
    group_name: str = ""
    is_admin: bool = False  # Their role is a member's: it is commands that let them do more.

    @property
    def manages(self) -> bool:
        """Whether they are the owner or an admin."""
        return self.role is Role.OWNER or self.is_admin

    @property
    def space(self) -> Space:
        return self.conversation.space

    @property
    def claimant(self) -> Claimant:
        return Claimant(self.role, self.space, self.identity)

    @property
    def speaker(self) -> str:
        """A name by which the model tells a group's people apart, even if the sensor gives none."""
        if self.name or not self.group:
            return self.name
        return f"person-{hashlib.sha256(self.identity.encode()).hexdigest()[:4]}"

    @property
    def turn_role(self) -> Role:
        """The person's role, as far as their space allows."""
        return min(self.role, highest_role(self.space))


class Access:
    def __init__(self, settings: JsonFile[Settings]) -> None:
        self._settings = settings

    def identify(self, sensor: Sensor, origin: Origin) -> Principal:
        settings = self._settings.value
        identity = f"{sensor.name}:{origin.sender_id}" if origin.sender_id else ""
        group = f"{sensor.name}:{origin.chat_id}" if origin.chat_type == "group" else ""
        is_admin = False
        if sensor.type != "message":
            role = Role.EVENT
        elif not (identity or origin.chat_id or group):
            role = Role.OWNER if sensor.trusted else Role.MEMBER
        elif identity in settings.owners:
            role = Role.OWNER
        elif (is_admin := settings.manages(identity)) or (
            group in settings.groups if group else identity in settings.members
        ):
            role = Role.MEMBER
        else:
            role = Role.STRANGER
        target = Target(
            sensor.name, origin.chat_id, origin.thread_id or None, origin.message_id or None
        )
        conversation = _conversation(role, identity, target, in_group=bool(group))
        name, title = origin.sender_name, origin.chat_name
        return Principal(role, identity, name, conversation, group, target, title, is_admin)

    def require_known(self, sensor: Sensor, origin: Origin) -> Principal:
        """Identify a sender, and raise `Problem` for a stranger."""
        if (who := self.identify(sensor, origin)).role is Role.STRANGER:
            raise Problem(Text("gateway.stranger"))
        return who

    async def admit(self, listing: Listing, identity: str) -> None:
        """Put an identity on one list, and take it off the others."""

        def change(data: dict[str, Any]) -> None:
            _remove(data, identity, ["groups"] if listing == "groups" else ["owners", "members"])
            data[listing] = [*data.get(listing, []), identity]

        await self._settings.edit(change)

    async def revoke(self, identity: str) -> None:
        await self._settings.edit(lambda data: _remove(data, identity, LISTINGS))


def _conversation(role: Role, identity: str, chat: Target, *, in_group: bool) -> Conversation:
    if role is Role.EVENT:
        return SensorEvents(chat.sensor)
    if in_group:
        return GroupChat(chat.sensor, chat.chat_id, chat.thread_id)
    if role is Role.OWNER:
        return OWNER_CHAT
    return DirectChat(identity) if identity else GroupChat(chat.sensor, chat.chat_id)


def _remove(data: dict[str, Any], identity: str, listings: Iterable[str]) -> None:
    for listing in data.keys() & listings:
        data[listing] = [each for each in data[listing] if identity_of(each) != identity]

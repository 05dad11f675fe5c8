"""Who a message is from, what they may do, and which conversation it belongs to."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass

from bot.sensor_protocol.manifest import Sensor
from bot.sensor_protocol.messages import Origin
from core.base.chat import Target
from core.base.conversation import OWNER_CHAT, Conversation, DirectChat, GroupChat, SensorEvents
from core.base.rights import Role, Space, highest_role
from core.base.shares import Claimant
from core.base.texts import Problem, Text
from core.config.files import JsonFile
from core.config.settings import Settings, organisation_of
from core.requests.request import Answerers

# For how long an account that its organisation vouched for lets in those linked to it.
_VOUCH_SECONDS = 30 * 86_400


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
    is_colleague: bool = False  # The sensor vouches that they are of its own organisation.
    other_accounts: tuple[str, ...] = ()  # A member's further identities.

    def is_among(self, answerers: Answerers) -> bool:
        return answerers.include_any((self.identity, *self.other_accounts), self.role)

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
    def __init__(self, settings: JsonFile[Settings], vouched_at: Callable[[str], float]) -> None:
        self._settings, self._vouched_at = settings, vouched_at

    def identify(self, sensor: Sensor, origin: Origin) -> Principal:
        settings = self._settings.value
        identity = f"{sensor.name}:{origin.sender_id}" if origin.sender_id else ""
        group = f"{sensor.name}:{origin.chat_id}" if origin.chat_type == "group" else ""
        colleague = origin.colleague and "organisation" in sensor.can and not origin.anonymous
        if sensor.type != "message":
            role = Role.EVENT
        elif not (identity or origin.chat_id or group):
            role = Role.OWNER if sensor.trusted else Role.MEMBER
        elif identity in settings.owners:
            role = Role.OWNER
        elif group:
            is_let_in = group in settings.groups and not settings.is_blocked(identity, group)
            role = Role.MEMBER if is_let_in or settings.manages(identity) else Role.STRANGER
        else:
            role = Role.MEMBER if identity and self._admits(identity, colleague) else Role.STRANGER
        target = Target(
            sensor.name, origin.chat_id, origin.thread_id or None, origin.message_id or None
        )
        accounts = settings.accounts(identity) if role is Role.MEMBER else [identity]
        conversation = _conversation(role, accounts[0], target, in_group=bool(group))
        return Principal(
            *(role, identity, origin.sender_name, conversation, group, target, origin.chat_name),
            is_admin=role is Role.MEMBER and settings.manages(identity),
            is_colleague=colleague,
            other_accounts=tuple(each for each in accounts if each != identity),
        )

    def require_known(self, sensor: Sensor, origin: Origin) -> Principal:
        """Identify a sender, and raise `Problem` for a stranger."""
        if (who := self.identify(sensor, origin)).role is Role.STRANGER:
            raise Problem(Text("gateway.stranger"))
        return who

    def admits(self, identity: str) -> bool:
        """Tell whether an account may use its direct chat, going by its earlier messages."""
        return self._admits(identity, bool(self._vouched_at(identity)))

    def _admits(self, identity: str, colleague: bool) -> bool:
        settings = self._settings.value
        accounts = settings.accounts(identity)
        if settings.manages(identity) or any(each in settings.members for each in accounts):
            return True
        # Someone who leaves the organisation loses that account, and in time the linked ones.
        since = time.time() - _VOUCH_SECONDS
        vouched = (
            each
            for each in accounts
            if (colleague if each == identity else self._vouched_at(each) > since)
        )
        is_let_in = any(organisation_of(each) in settings.members for each in vouched)
        return is_let_in and not settings.is_blocked(identity)


def _conversation(role: Role, person: str, chat: Target, *, in_group: bool) -> Conversation:
    if role is Role.EVENT:
        return SensorEvents(chat.sensor)
    if in_group:
        return GroupChat(chat.sensor, chat.chat_id, chat.thread_id)
    if role is Role.OWNER:
        return OWNER_CHAT
    return DirectChat(person) if person else GroupChat(chat.sensor, chat.chat_id)

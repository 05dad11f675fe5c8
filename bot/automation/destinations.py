"""Finds the chat that an alarm or a feed belongs to, if it still has access."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from bot.access.chats import Chats
from bot.access.people import Access
from bot.delivery.routing import Replies
from bot.sensor_protocol.manifest import Sensor
from core.alarms.entry import Alarm
from core.base.chat import Post, Target
from core.base.conversation import (
    OWNER_CHAT,
    Conversation,
    DirectChat,
    GroupChat,
    HeartbeatRounds,
    OwnerChat,
)
from core.base.rights import Space
from core.config.settings import Settings
from core.store.database import Change
from core.store.inbox import Inbox, Input
from core.store.sessions import Sessions


@dataclass(frozen=True)
class Destination:
    conversation: Conversation
    target: Target | None  # None: all the owner's chats.

    @property
    def space(self) -> Space:
        return self.conversation.space


OWNERS_PLACE = Destination(OWNER_CHAT, None)


@dataclass
class Destinations:
    settings: Callable[[], Settings]
    sensors: Mapping[str, Sensor]
    access: Access
    chats: Chats
    sessions: Sessions
    replies: Replies
    inbox: Inbox

    def find(self, conversation: Conversation) -> Destination | None:
        """Find where a conversation is heard now. None if it has lost its access."""
        settings = self.settings()
        match conversation:
            case OwnerChat() | HeartbeatRounds():
                return OWNERS_PLACE
            case GroupChat(sensor, chat_id, thread) if conversation.identity in settings.groups:
                return Destination(conversation, Target(sensor, chat_id, thread))
            case GroupChat(sensor, "") if sensor in self.sensors and self.sensors[sensor].enabled:
                return Destination(conversation, Target(sensor, ""))
            case DirectChat(person):
                # An account that has since joined another person keeps its own alarms to itself.
                is_main = settings.person(person) == person and person not in settings.owners
                accounts = filter(
                    self.access.admits, settings.accounts(person) if is_main else [person]
                )
                if chat := self.chats.latest(accounts):
                    return Destination(conversation, Target(chat.sensor, chat.chat_id))
        return None

    def of_alarm(self, alarm: Alarm) -> Destination | None:
        """Find where an alarm or a feed is heard. None also while its author is shut out."""
        if self.settings().is_blocked(alarm.author, alarm.space.key):
            return None
        return self.find(alarm.conversation)

    def tell(self, change: Change, place: Destination, post: Post) -> None:
        if place.target is None:
            self.replies.tell_owner(change, post)
        elif self.replies.is_bound(place.target):
            self.replies.send(change, place.target, post)

    async def submit(self, change: Change, place: Destination, item: Input) -> None:
        session = await self.sessions.enter(place.conversation)
        self.inbox.submit(change, session, item)

    async def quote(
        self, change: Change, place: Destination, source: str, report: str, *, outside: bool = True
    ) -> None:
        """Note a report in the chat's session, as outside text, so that one can ask about it."""
        await self.submit(change, place, Input.report(source, report, outside=outside))

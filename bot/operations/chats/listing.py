"""Lists the chats that can be set up, each with its name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from bot.access.chats import Chats
from bot.access.people import Access, Principal
from bot.delivery.directory import named
from core.base.conversation import DirectChat, GroupChat
from core.base.rights import OWNER_SPACE, Role, Space
from core.base.texts import Problem, Text
from core.config.chats import OWNER_KEY, ChatConfig
from core.config.settings import Settings

Kind = Literal["group", "person", "owner"]


@dataclass(frozen=True)
class ListedChat:
    identity: str  # A group's, or a person's main one.
    name: str
    kind: Kind
    is_let_in: bool
    platform_name: str  # The messenger's, which `name` is unless the chat was given one.

    @property
    def space(self) -> Space:
        if self.kind == "owner":
            return OWNER_SPACE
        return Space(self.identity) if self.kind == "group" else DirectChat(self.identity).space

    @property
    def label(self) -> str:
        return named(self.name, self.identity)


@dataclass(frozen=True)
class ChatListing:
    settings: Callable[[], Settings]
    config: ChatConfig
    chats: Chats
    access: Access

    def every(self) -> list[ListedChat]:
        """List the groups and then the people: those let in, and any other that has an entry."""
        settings = self.settings()
        listed = [*settings.groups, *settings.owners, *settings.admins, *settings.members]
        listed += filter(self.access.admits, self.chats.peers())
        identities = (*listed, *self.config.file.value.root)
        found = [self._listed(each) for each in identities if not each.endswith(":*")]
        return sorted(
            {each.space: each for each in found}.values(), key=lambda c: c.kind != "group"
        )

    def open_to(self, who: Principal) -> list[ListedChat]:
        """List those that a person may set up. An admin's are the groups, members and their own.

        The entry of a person who is not let in is left out too: it may once have been the owner's.
        """
        if who.role is Role.OWNER:
            return self.every()
        settings = self.settings()
        own = settings.person(who.identity)

        def is_a_members(chat: ListedChat) -> bool:
            return chat.kind == "person" and chat.is_let_in and not settings.manages(chat.identity)

        return [
            c for c in self.every() if c.kind == "group" or c.identity == own or is_a_members(c)
        ]

    def here(self, who: Principal) -> ListedChat:
        """Give the chat in which a person speaks. Raises `Problem` if it has no identity."""
        if who.space == OWNER_SPACE:
            return self._listed(OWNER_KEY)
        if isinstance(group := who.conversation, GroupChat):
            if not group.chat_id:
                raise Problem(Text("chats.no_identity"))
            known_as = self.chats.platform_name(group.identity) or who.group_name
            name = self.chats.given_name(group.identity) or known_as
            is_let_in = group.identity in self.settings().groups
            return ListedChat(group.identity, name, "group", is_let_in, known_as)
        return self._listed(who.identity)

    def _listed(self, identity: str) -> ListedChat:
        settings = self.settings()
        if identity == OWNER_KEY or identity in settings.owners:
            first = next(iter(settings.owners), OWNER_KEY)
            name, known_as = self.chats.name_of(first), self.chats.platform_name(first)
            return ListedChat(first, name, "owner", True, known_as)
        identity = settings.person(identity)
        allowed = identity in settings.groups or self.access.admits(identity)
        # An entry alone does not say which it is. A group is the one that may have every key.
        is_person = identity not in settings.groups and (allowed or self.chats.with_peer(identity))
        kind: Kind = "person" if is_person else "group"
        name, known_as = self.chats.name_of(identity), self.chats.platform_name(identity)
        return ListedChat(identity, name, kind, allowed, known_as)

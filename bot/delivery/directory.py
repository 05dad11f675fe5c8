"""Finds the chats in which the owner and others can be reached, and names a chat."""

from collections.abc import Callable, Mapping

from bot.access.chats import Chats
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.manifest import TERMINAL, Sensor
from core.base.chat import Target
from core.base.conversation import DirectChat, main_conversation
from core.base.rights import OWNER_SPACE, Space
from core.base.texts import Language
from core.config.settings import Settings

_LONGEST_NAME = 30


class Directory:
    def __init__(
        self,
        settings: Callable[[], Settings],
        sensors: Mapping[str, Sensor],
        links: Mapping[str, Link],
        chats: Chats,
    ) -> None:
        self._settings, self._sensors, self._links, self._chats = settings, sensors, links, chats
        self._refusing: set[Target] = set()  # Owners' accounts that could not be written to first.

    def owner_chats(self, *, ringing: bool = False) -> list[Target]:
        """List the owner's bound chats, but none of a disabled sensor or a closed terminal.

        An alarm that is `ringing` takes the unbound ones, if there are no others.
        """
        live = {name: each for name, each in self._sensors.items() if each.enabled}
        direct = (
            chat for owner in self._settings().owners for chat in self._chats.with_peer(owner)
        )
        targets = [Target(chat.sensor, chat.chat_id) for chat in direct if chat.sensor in live]
        targets += [
            Target(name, "")
            for name, sensor in live.items()
            if sensor.trusted and "express" in sensor.can and self._chats.get(name, "")
        ]
        if TERMINAL in self._links:
            targets.append(Target(TERMINAL, ""))
        known = {target: self._chats.get(target.sensor, target.chat_id) for target in targets}
        bound = [target for target, chat in known.items() if chat is None or chat.bound]
        return list(known) if ringing and not bound else bound

    def direct_chats(self, identity: str) -> list[Target]:
        """List the bound direct chats of a person's accounts, but none of a disabled sensor."""
        return [
            Target(chat.sensor, chat.chat_id)
            for account in self._settings().accounts(identity)
            for chat in self._chats.with_peer(account)
            if chat.bound and (sensor := self._sensors.get(chat.sensor)) and sensor.enabled
        ]

    def chats_of(self, identity: str) -> list[Target]:
        """List a person's direct chats, or else one that a messenger can open with them."""
        return self.direct_chats(identity) or self._unopened(identity)[:1]

    def chat_with(self, identity: str) -> Target | None:
        """Pick one chat in which to write to a person, if possible on this account's messenger."""
        chats = self.direct_chats(identity)[::-1] or self._unopened(identity)
        sensor = identity.partition(":")[0]
        return min(chats, key=lambda chat: chat.sensor != sensor, default=None)

    def notice_chats(self) -> list[Target]:
        """List the owner's chats, or while there are none the sensors' default ones, or else one
        that a connected messenger can open."""
        links = (link for link in self._links.values() if link.default_chat)
        chats = self.owner_chats() or [
            Target(link.sensor.name, link.default_chat) for link in links
        ]
        return chats or [chat for chat in self._owners_unopened() if self._may_work(chat)][:1]

    def still_in(self, space: Space, chat: Target) -> Target | None:
        """Give the chat, or another of the space's if its account has since been parted from it.

        None is whichever chat of the owner's.
        """
        peer = chat.chat_id and self._chats.peer_in(chat)
        if not peer or space in (self._settings().private_space(peer), DirectChat(peer).space):
            return chat
        if not isinstance(private := main_conversation(space), DirectChat):
            return None if space == OWNER_SPACE else chat
        own = self._chats.latest([private.person])
        return Target(own.sensor, own.chat_id) if own else Target(*private.person.split(":", 1))

    def give_up_owner_at(self, chat: Target) -> bool:
        """Note that a chat cannot be opened, and say whether it was to be the owner's first."""
        link = self._links.get(chat.sensor)
        if chat not in self._owners_unopened() or (link and link.default_chat == chat.chat_id):
            return False
        self._refusing.add(chat)
        return True

    def chat_name(self, chat: Target) -> str:
        """Name a chat for the owner, by its person or group and their identity."""
        identity = self._chats.peer_in(chat) or f"{chat.sensor}:{chat.chat_id}"
        return named(self._chats.name_of(identity), identity)

    def language(self, place: Target | Space | None) -> Language:
        """Give the language of a chat or a space. None is whichever chat of the owner's."""
        space = self._space_of(place) if isinstance(place, Target) else place or OWNER_SPACE
        return self._settings().language_in(space)

    def _space_of(self, chat: Target) -> Space:
        settings, sensor = self._settings(), self._sensors.get(chat.sensor)
        if peer := self._chats.peer_in(chat):
            return settings.private_space(peer)
        if chat.sensor == TERMINAL or (sensor and sensor.trusted and not chat.chat_id):
            return OWNER_SPACE
        return Space(f"{chat.sensor}:{chat.chat_id}")

    def _unopened(self, identity: str) -> list[Target]:
        """List the direct chats that messengers can open with a person who has none at all.

        Their own id stands for each. One who has a chat and has turned its replies off gets none.
        """
        accounts = self._settings().accounts(identity)
        if any(map(self._chats.with_peer, accounts)):
            return []
        return [
            Target(name, person)
            for name, _, person in (account.partition(":") for account in accounts)
            if (sensor := self._sensors.get(name)) and sensor.enabled and "direct" in sensor.can
        ]

    def _owners_unopened(self) -> list[Target]:
        return [chat for owner in self._settings().owners[:1] for chat in self._unopened(owner)]

    def _may_work(self, chat: Target) -> bool:
        link = self._links.get(chat.sensor)
        return link is not None and link.state == "connected" and chat not in self._refusing


def named(name: str, identity: str) -> str:
    """Put a name, if there is one, before the identity that makes it certain."""
    identity = identity.rstrip(":")
    return f"{name[:_LONGEST_NAME]} ({identity})" if name else identity

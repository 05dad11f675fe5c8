"""Finds the chats in which the owner can be reached, and names a chat for them."""

from collections.abc import Callable, Mapping

from bot.access.chats import Chats
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.manifest import TERMINAL, Sensor
from core.base.chat import Target
from core.base.conversation import DirectChat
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

    def admin_chats(self) -> list[Target]:
        """List the direct chats of the admins, without the owner's."""
        settings = self._settings()
        admins = (each for each in settings.admins if each not in settings.owners)
        return list(dict.fromkeys(chat for admin in admins for chat in self.direct_chats(admin)))

    def notice_chats(self) -> list[Target]:
        """List the owner's chats, or while there are none the sensors' default ones."""
        links = (link for link in self._links.values() if link.default_chat)
        return self.owner_chats() or [Target(link.sensor.name, link.default_chat) for link in links]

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
            return OWNER_SPACE if peer in settings.owners else DirectChat(peer).space
        if chat.sensor == TERMINAL or (sensor and sensor.trusted and not chat.chat_id):
            return OWNER_SPACE
        return Space(f"{chat.sensor}:{chat.chat_id}")


def named(name: str, identity: str) -> str:
    """Put a name, if there is one, before the identity that makes it certain."""
    identity = identity.rstrip(":")
    return f"{name[:_LONGEST_NAME]} ({identity})" if name else identity

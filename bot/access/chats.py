"""The chats that have spoken, and whether each wants replies."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from bot.access.people import Principal
from core.base.chat import Target
from core.base.conversation import DirectChat, GroupChat, main_conversation
from core.base.rights import OWNER_SPACE, Space
from core.base.serialization import dump, load
from core.config.settings import Settings
from core.store.database import Change, Database

_DAY = 86_400


@dataclass(frozen=True)
class KnownChat:
    sensor: str
    chat_id: str
    peer: str  # The identity of the one person in it; "" in a group, or if the sensor cannot say.
    name: str = ""
    bound: bool = True
    colleague: bool = False  # Its sensor vouches that the peer is of its own organisation.
    # When a colleague, or someone with several accounts, last wrote here: right to within a day,
    # and latest for the account that they last used.
    used: float = 0


class Chats:
    def __init__(self, db: Database, settings: Callable[[], Settings]) -> None:
        self._db, self._settings = db, settings
        self._noted: dict[tuple[str, str], KnownChat] = {}  # Until their change is committed.
        self._known: dict[tuple[str, str], KnownChat] = {}
        self._by_peer: dict[str, dict[tuple[str, str], KnownChat]] = {}

    async def start(self) -> None:
        for (body,) in await self._db.rows("SELECT body FROM chats"):
            self._remember(load(KnownChat, body))

    def get(self, sensor: str, chat_id: str) -> KnownChat | None:
        return self._known.get((sensor, chat_id))

    def with_peer(self, identity: str) -> list[KnownChat]:
        return list(self._by_peer.get(identity, {}).values())

    def peers(self) -> list[str]:
        """List the people who have a direct chat."""
        return [peer for peer, chats in self._by_peer.items() if peer and chats]

    def latest(self, accounts: Iterable[str]) -> KnownChat | None:
        """Find the direct chat in which a person with these accounts last wrote."""
        chats = [chat for account in accounts for chat in self.with_peer(account)]
        return max(reversed(chats), key=lambda chat: chat.used, default=None)

    def vouched_at(self, identity: str) -> float:
        """Tell when an account last wrote as one of its sensor's organisation; 0 if it has not."""
        return max((chat.used for chat in self.with_peer(identity) if chat.colleague), default=0)

    def name_of(self, identity: str) -> str:
        """Give a person's or a group's name: that of `chats.json`, the platform's, or ""."""
        return self.given_name(identity) or self.platform_name(identity)

    def given_name(self, identity: str) -> str:
        """Give the `name` in `chats.json`. It is for that chat, the owner and admins to see."""
        settings = self._settings()
        key = OWNER_SPACE if identity in settings.owners else Space(settings.person(identity))
        return settings.chat(key).name

    def platform_name(self, identity: str) -> str:
        sensor, _, chat_id = identity.partition(":")
        accounts = [identity, *self._settings().accounts(identity)]
        chats = [chat for account in accounts for chat in self.with_peer(account)]
        if (group := self.get(sensor, chat_id)) and not group.peer:
            chats.append(group)
        return next((chat.name for chat in chats if chat.name), "")

    def title_of(self, space: Space) -> str:
        """Give the name of the group or the member whose space it is, or ""."""
        match main_conversation(space):
            case GroupChat() as group:
                return self.name_of(group.identity)
            case DirectChat(person):
                return self.name_of(person)
        return ""

    def peer_in(self, chat: Target) -> str:
        """Give the identity of the one person in a chat, from their very first message on."""
        key = chat.sensor, chat.chat_id
        known = self._noted.get(key) or self._known.get(key)
        return known.peer if known else ""

    def note(self, change: Change, who: Principal, *, bound: bool | None = None) -> None:
        """Record the chat that `who` speaks in. With no `bound` it stays as it is, or starts on."""
        sensor, chat_id = who.target.sensor, who.target.chat_id
        known = self.get(sensor, chat_id)
        if bound is None:
            bound = known is None or known.bound
        peer, name = ("", who.group_name) if who.group else (who.identity, who.name)
        name, colleague = name or (known.name if known else ""), bool(peer) and who.is_colleague
        used = known.used if known else 0
        if colleague or (peer and who.other_accounts):
            other, now = self.latest(who.other_accounts), time.time()
            used = used if used > max(now - _DAY, other.used if other else 0) else now
        chat = KnownChat(sensor, chat_id, peer, name, bound, colleague, used)
        if chat != known:
            self._noted[sensor, chat_id] = chat
            change.sql("INSERT OR REPLACE INTO chats VALUES (?, ?, ?)", sensor, chat_id, dump(chat))
            change.then(lambda: self._remember(chat))

    def _remember(self, chat: KnownChat) -> None:
        key = chat.sensor, chat.chat_id
        self._noted.pop(key, None)
        if earlier := self._known.get(key):
            del self._by_peer[earlier.peer][key]
        self._known[key] = self._by_peer.setdefault(chat.peer, {})[key] = chat

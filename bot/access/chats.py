"""The chats that have spoken, and whether each wants replies."""

from dataclasses import dataclass

from bot.access.people import Principal
from core.base.serialization import dump, load
from core.store.database import Change, Database


@dataclass(frozen=True)
class KnownChat:
    sensor: str
    chat_id: str
    peer: str  # The identity of the one person in it; "" in a group, or if the sensor cannot say.
    name: str = ""
    bound: bool = True


class Chats:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._known: dict[tuple[str, str], KnownChat] = {}
        self._by_peer: dict[str, dict[tuple[str, str], KnownChat]] = {}

    async def start(self) -> None:
        for (body,) in await self._db.rows("SELECT body FROM chats"):
            self._remember(load(KnownChat, body))

    def get(self, sensor: str, chat_id: str) -> KnownChat | None:
        return self._known.get((sensor, chat_id))

    def with_peer(self, identity: str) -> list[KnownChat]:
        return list(self._by_peer.get(identity, {}).values())

    def name_of(self, identity: str) -> str:
        """Give a person's name, or "" if none of their chats knows it."""
        return next((chat.name for chat in self.with_peer(identity) if chat.name), "")

    def note(self, change: Change, who: Principal, *, bound: bool | None = None) -> None:
        """Record the chat that `who` speaks in. With no `bound` it stays as it is, or starts on."""
        sensor, chat_id = who.target.sensor, who.target.chat_id
        known = self.get(sensor, chat_id)
        if bound is None:
            bound = known is None or known.bound
        peer, name = ("", who.group_name) if who.group else (who.identity, who.name)
        chat = KnownChat(sensor, chat_id, peer, name or (known.name if known else ""), bound)
        if chat != known:
            change.sql("INSERT OR REPLACE INTO chats VALUES (?, ?, ?)", sensor, chat_id, dump(chat))
            change.then(lambda: self._remember(chat))

    def _remember(self, chat: KnownChat) -> None:
        key = chat.sensor, chat.chat_id
        if earlier := self._known.get(key):
            del self._by_peer[earlier.peer][key]
        self._known[key] = self._by_peer.setdefault(chat.peer, {})[key] = chat

"""Changes one key of a chat, within what the person who asks may grant."""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bot.access.people import Principal
from bot.operations.chats.listing import ListedChat
from bot.operations.chats.names import NAMING_KEYS, Choices, meant
from bot.operations.configuring import values
from bot.operations.configuring.keys import Key
from core.base.chat import inline
from core.base.rights import Role
from core.base.texts import Problem, Text
from core.config.chats import CHATS_FILE, ChatConfig, ChatSettings
from core.config.document import Document
from core.config.schema import validate
from core.config.settings import Settings
from core.paradigm.library import DEFAULT

GRANTS = ("graphs", "mcp", "fetch_allow", "libraries")
SWITCHES = ("listen", "network")
_PRIVATE_NAMES = ("mcp", "libraries")  # A group is not shown those that it has not been given.
_NOTHING = ("none", "clear", "off", "无", "清空", "清除", "关闭")
_RANGE = re.compile(r"[\d.]+(/\d*)?")
_HOST = re.compile(
    r"(https?://)?((\*\.)?[\w.-]+|\[[\da-f:.]+\])([:：]\d{1,5})?(/\S*)?", re.IGNORECASE
)


@dataclass(frozen=True)
class ChatEditor:
    settings: Callable[[], Settings]
    config: ChatConfig
    choices: Choices

    async def offered(self, who: Principal, key: str) -> list[str]:
        """List the names that this person may give a key, and may be shown where they speak."""
        if who.group and key in (*_PRIVATE_NAMES, "fetch_allow"):
            return []
        if who.role is not Role.OWNER and key in GRANTS:
            return self._held(who, key)
        return await self.choices.of(key) if key in NAMING_KEYS else []

    async def change(self, who: Principal, chat: ListedChat, key: str, typed: str) -> ChatSettings:
        """Set a key to what was typed, or unset it. Raises `Problem`, and then nothing changes."""
        before = self.config.of(chat.space)
        if key == "listen" and chat.kind != "group" and not before.listen:
            raise Problem(Text("chats.only_groups_listen"))
        value = None if values.is_reset(typed) else await self._read(who, key, typed, before)
        if key == "network" and value and self.settings().sandbox_network == "none":
            raise Problem(Text("chats.no_network_at_all"))
        if who.role is not Role.OWNER:
            self._require_held(who, chat, key, value)
        return await self.config.edit(chat.space, key, value)

    async def _read(self, who: Principal, key: str, typed: str, before: ChatSettings) -> Any:
        """Work out a key's next value as the file will hold it. None unsets it."""
        present = getattr(before, key)
        if key != "budget" and key not in SWITCHES and typed.lower() in _NOTHING:
            return None
        value: Any = typed
        if key != "instructions":
            kind = list[str] if key in GRANTS else bool if key in SWITCHES else str
            shown_as = Key(f"/chat {key}", CHATS_FILE, (key,), kind, present, [])
            value = _read_value(shown_as, typed)
        value = getattr(validate(Document("/chat", "", {key: value}), ChatSettings)[0], key)
        if key in GRANTS:
            named = [
                each if each in present else await self._named(who, key, each) for each in value
            ]
            return list(dict.fromkeys(named)) or None
        if key in NAMING_KEYS and value:
            value = await self._named(who, key, value)
        return None if value == "" or (key, value) == ("paradigm", DEFAULT) else value

    async def _named(self, who: Principal, key: str, typed: str) -> str:
        if key == "fetch_allow":
            return _address(typed)
        shows_all = key not in _PRIVATE_NAMES or (who.role is Role.OWNER and not who.group)
        try:
            return meant(key, typed, await self.choices.of(key), lists_them=shows_all)
        except Problem:
            if shows_all or who.group:
                raise
        return meant(key, typed, await self.offered(who, key))

    def _require_held(self, who: Principal, chat: ListedChat, key: str, value: Any) -> None:
        """Refuse to let an admin open what is not open to their own private chat."""
        settings, before = self.settings(), self.config.of(chat.space)
        own = settings.private_space(who.identity)
        if key == "budget" and chat.space == own:
            raise Problem(Text("chats.own_budget"))
        if key == "network":
            opens = settings.has_network(chat.space, value)
            if opens and not any(settings.allowance(s).sandbox_network for s in (own, chat.space)):
                raise Problem(Text("chats.lacks_network"))
        elif key in GRANTS:
            held = {each.casefold() for each in (*self._held(who, key), *getattr(before, key))}
            if lacking := [each for each in value or () if each.casefold() not in held]:
                raise Problem(Text("chats.lacks", names=inline(", ".join(lacking), 300)))

    def _held(self, who: Principal, key: str) -> list[str]:
        settings = self.settings()
        if key == "libraries":
            return settings.libraries_held_by(who.identity)
        return list(getattr(settings.opened_to(settings.private_space(who.identity)), key))


def _read_value(key: Key, typed: str) -> Any:
    try:
        return values.read(key, typed, key.value)
    except Problem:  # Its advice would name /config.
        how = "chats.how_to_list" if key.is_list else "chats.want_switch"
        raise Problem(Text(how, command=key.name)) from None


def _address(typed: str) -> str:
    """Check an entry of `fetch_allow`: a host, a URL, an address or a range."""
    try:
        ipaddress.ip_network(typed, strict=False)
    except ValueError:
        if not _HOST.fullmatch(typed) or _RANGE.fullmatch(typed):
            raise Problem(Text("chats.bad_address")) from None
    return typed

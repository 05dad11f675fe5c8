"""The format of `chats.json`, and which of its entries holds for a space."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    RootModel,
    model_validator,
)

from core.base.chat import legible
from core.base.conversation import (
    DirectChat,
    FeedReading,
    GroupChat,
    OwnerChat,
    main_conversation,
)
from core.base.rights import OWNER_SPACE, Space
from core.base.texts import Language, Problem, Text
from core.config.budget import BudgetSetting
from core.config.document import Bounds
from core.config.files import JsonFile, Report, read_text
from core.config.home import Home
from core.config.named_files import keep_copy
from core.config.schema import STAMPS, Invalid, Section, fold_keys, near_miss
from core.config.settings import Settings, identity_of, language_code

CHATS_FILE = "chats.json"
OWNER_KEY = "owner"  # Names the owner's chat, as each of the owner's identities does.
LONGEST_NAME = 80
LONGEST_INSTRUCTIONS = 8000
LONGEST_LIST = 200


def _at_most(limit: int, field: str) -> AfterValidator:
    def check(value: Any) -> Any:
        if len(value) > limit:
            key = "chats.too_long" if isinstance(value, str) else "chats.too_many"
            raise Invalid(Text(key, field=field, limit=limit))
        return value

    return AfterValidator(check)


def _names(value: Any) -> Any:
    """Take one name for a list of one."""
    return [value] if isinstance(value, str) else value


def _distinct(names: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, names))))


_Word = Annotated[str, AfterValidator(lambda text: legible(" ".join(text.split())))]
_Names = Annotated[list[str], BeforeValidator(_names), AfterValidator(_distinct)]


class ChatSettings(Section):
    """One chat's entry. What is empty or None is left to `settings.json` and `model.json`."""

    name: Annotated[_Word, _at_most(LONGEST_NAME, "name")] = ""
    instructions: Annotated[
        str, AfterValidator(str.strip), _at_most(LONGEST_INSTRUCTIONS, "instructions")
    ] = ""
    model: _Word = ""
    paradigm: _Word = ""
    language: Annotated[Language | None, BeforeValidator(language_code)] = None
    listen: bool = False
    graphs: Annotated[_Names, _at_most(LONGEST_LIST, "graphs")] = Field(default_factory=list)
    mcp: Annotated[_Names, _at_most(LONGEST_LIST, "mcp")] = Field(default_factory=list)
    fetch_allow: Annotated[_Names, _at_most(LONGEST_LIST, "fetch_allow")] = Field(
        default_factory=list
    )
    network: bool | None = None
    budget: BudgetSetting = ""
    libraries: Annotated[_Names, _at_most(LONGEST_LIST, "libraries")] = Field(default_factory=list)

    @model_validator(mode="after")
    def _none_misspelled(self) -> Self:
        """Refuse a slip in a key. To ignore it would lift a budget, or delete a group's talk."""
        for word in self.known_keys() if self.model_extra else ():
            if word not in self.model_fields_set and (key := near_miss(word, self.model_extra)):
                raise Invalid(Text("chats.misspelled", key=key, word=word), key)
        return self

    @property
    def given(self) -> list[str]:
        """The keys that are set, in their usual order."""
        return [key for key in self.known_keys() if key in self.model_fields_set]


def chat_key(written: str) -> str:
    """Give the one spelling of an entry's key. Raises `Invalid`."""
    return OWNER_KEY if written.strip().lower() == OWNER_KEY else identity_of(written)


class ChatEntries(RootModel[dict[Annotated[str, AfterValidator(chat_key)], ChatSettings]]):
    model_config = ConfigDict(defer_build=True)
    root: dict[Annotated[str, AfterValidator(chat_key)], ChatSettings] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _each_chat_once(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        seen: set[str] = set()
        for written in data:
            try:
                key = chat_key(written)
            except Invalid as invalid:
                raise Invalid(invalid.text, written) from None
            if key in seen:
                raise Invalid(Text("config.repeated_key", key=key), written)
            seen.add(key)
        return {key: entry for key, entry in data.items() if entry is not None}


@functools.cache
def unset() -> ChatSettings:
    """Give the settings of a chat that has no entry."""
    return ChatSettings.model_construct()


# A feed's items are strangers' words, so their reading gets nothing else of what its chat has.
_FOR_FEEDS = ("name", "instructions", "model", "language", "fetch_allow", "budget")


class ChatsFile(JsonFile[ChatEntries]):
    """Keeps a copy of the last valid version.

    To go without it after a restart would lift budgets, and delete the talk of groups that listen.
    """

    def __init__(self, home: Home, report: Report, bounds: Callable[[], Bounds]) -> None:
        super().__init__(home, CHATS_FILE, ChatEntries, report, bounds)
        self.essential, self._copy = True, home.state / CHATS_FILE

    async def open(self) -> None:
        """Read the file, beginning from the copy in case the file is broken."""
        with contextlib.suppress(Problem):
            if source := await asyncio.to_thread(read_text, self._copy, self.name, self._bounds()):
                self.value, self._loaded = self.parse(source)[0], True
        await self.current()

    async def _reload(self, *, warn: bool = True) -> None:
        before = self.value
        await super()._reload(warn=warn)
        if self.value is not before:
            source = self.value.model_dump_json(exclude_unset=True, indent=2)
            await asyncio.to_thread(keep_copy, self._copy, source, self.name)


class SettingsFile(JsonFile[Settings]):
    """`settings.json`, joined with `chats.json` so that `Settings.chat` answers."""

    def __init__(self, home: Home, report: Report) -> None:
        super().__init__(home, "settings.json", Settings, report, lambda: self.value.limits.bounds)
        self._chats_file = ChatsFile(home, report, self._bounds)
        self.chats = ChatConfig(self._chats_file, lambda: self.value)

    def parse(self, source: str) -> tuple[Settings, list[Text]]:
        settings, warnings = super().parse(source)
        settings.follow(self.chats.of)
        return settings, warnings

    async def open(self) -> Settings:
        """Read both files for the first time."""
        await super().current()
        await self._chats_file.open()
        return self.value

    async def current(self) -> Settings:
        await super().current()
        await self._chats_file.current()
        return self.value

    async def edit(self, change: Callable[[Any], object]) -> Settings:
        before = await self.current()
        await super().edit(change)
        with contextlib.suppress(Problem):  # A broken chats.json must keep nobody in or out.
            await self.chats.follow_owners(before)
        return self.value


class ChatConfig:
    """What each chat has been given. It answers from memory."""

    def __init__(self, file: JsonFile[ChatEntries], settings: Callable[[], Settings]) -> None:
        self.file, self._settings = file, settings
        self.on_edit: list[Callable[[], Awaitable[object]]] = []  # Awaited after each `edit`.

    def keys_of(self, space: Space) -> list[str]:
        """List the keys that name a space's chat. Where two set one thing, the first counts."""
        match main_conversation(space):
            case OwnerChat():
                return [*self._settings().owners, OWNER_KEY]
            case DirectChat(person):  # The entry of an account that is linked to it stays apart.
                return [person]
            case GroupChat() as group:
                return [group.identity]
        return []

    def of(self, space: Space) -> ChatSettings:
        """Give the settings of a space's chat, which its threads, alarms and runs share."""
        if not (entries := self.file.value.root):
            return unset()
        if isinstance(conversation := main_conversation(space), FeedReading):
            chat = self.of(conversation.chat.space)
            return unset().model_copy(update={key: getattr(chat, key) for key in _FOR_FEEDS})
        found = [entries[key] for key in self.keys_of(space) if key in entries]
        if len(found) < 2:
            return found[0] if found else unset()
        given = {key: getattr(each, key) for each in found[::-1] for key in each.given}
        return unset().model_copy(update=given)

    async def edit(self, space: Space, key: str, value: Any) -> ChatSettings:
        """Set one key of a chat to a JSON value, or unset it with None. Raises `Problem`."""
        keys = self.keys_of(space)

        def change(data: dict[str, Any]) -> None:
            written = _written_keys(data)
            places = [written[each] for each in keys if each in written] or keys[:1]
            for place in places:
                entry = fold_keys(data.get(place) or {}, ChatSettings.known_keys())
                if value is not None and place == places[0]:
                    entry[key] = value
                else:
                    entry.pop(key, None)
                data[place] = entry
                if not entry:
                    del data[place]

        await self.file.edit(change)
        for follow in self.on_edit:
            await follow()
        return self.of(space)

    async def rename_model(self, old: str, new: str) -> None:
        """Have the chats that name one entry of `model.json` name its replacement."""
        names = old.lower(), old.lower().partition(":")[2]
        for key, entry in self.file.value.root.items():
            if entry.model.lower() in names:
                await self.edit(OWNER_SPACE if key == OWNER_KEY else Space(key), "model", new)

    async def follow_owners(self, before: Settings) -> None:
        """Keep the owner's settings apart from the others' when accounts have changed sides.

        The entry of an account that has left stays the owner's. That of one that has joined was a
        member's, which an admin may have written, so it is dropped.
        """
        entries, owners = self.file.value.root, self._settings().owners
        left = [each for each in before.owners if each in entries and each not in owners]
        joined = [each for each in owners if each in entries and each not in before.owners]
        if not (before.owners or before.admins):
            joined = []  # The first owner has written it beforehand.

        def change(data: dict[str, Any]) -> None:
            written, known = _written_keys(data), ChatSettings.known_keys()
            place = written.get(OWNER_KEY, OWNER_KEY)
            for account in [*joined, *reversed(left)]:
                entry = data.pop(written.get(account, account), None) or {}
                if account in left:
                    data[place] = fold_keys(data.get(place) or {}, known) | fold_keys(entry, known)

        if left or joined:
            await self.file.edit(change)


def _written_keys(data: dict[str, Any]) -> dict[str, str]:
    """Give each entry's key as the file spells it."""
    return {chat_key(each): each for each in data if each not in STAMPS}

"""Tells a group that its talk is heard or no longer is, and the owner of faults in an entry."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from bot.access.chats import Chats
from bot.delivery.directory import named
from bot.delivery.routing import Replies
from bot.operations.chats.names import Choices, unknown_names
from core.base.chat import Post, Target
from core.base.rights import Space
from core.base.texts import Text
from core.config.chats import ChatConfig
from core.config.files import JsonFile, Report
from core.config.settings import Settings
from core.store.database import Change, Database
from core.store.key_values import KeyValues

_TOLD = "told of listening "


@dataclass
class ListenNotices:
    """Announces each change of `listen` once, however it was made, also across a restart."""

    settings: Callable[[], Settings]
    config: ChatConfig
    db: Database
    key_values: KeyValues
    replies: Replies

    def __post_init__(self) -> None:
        self.lock = asyncio.Lock()  # Hold it from an edit until `announcement`.
        self._told: set[str] = set()  # The groups that have been told that they are heard.
        self._seen: tuple[object, object] = None, None

    async def start(self) -> None:
        self._told = set(await self.key_values.under(_TOLD))

    def announcement(self, change: Change, group: str) -> Text:
        """Give the words for a group, and record that it has been told them."""
        settings = self.settings()
        if group in settings.groups and settings.chat(Space(group)).listen:
            self._told.add(group)
            self.key_values.set(change, _TOLD + group)
            return Text("chats.listening", days=settings.listen_days)
        self._told.discard(group)
        self.key_values.clear(change, _TOLD + group)
        return Text("chats.not_listening")

    async def follow(self) -> None:
        """Tell the groups that have not heard yet. It is cheap while neither file has changed."""
        async with self.lock:
            settings, entries = self.settings(), self.config.file.value
            if self._seen[0] is settings and self._seen[1] is entries:
                return
            self._seen, change = (settings, entries), Change()
            allowed = set(settings.groups)
            heard = {key for key, entry in entries.root.items() if entry.listen} & allowed
            for group in sorted(heard ^ self._told):
                words = self.announcement(change, group)
                if group in allowed:  # Even one whose replies are off.
                    self.replies.send(change, Target(*group.split(":", 1)), Post(words))
            if change.steps:
                await self.db.commit_with_retries(change)


@dataclass
class NameChecks:
    """Finds the names in `chats.json` that stand for nothing."""

    config: ChatConfig
    choices: Choices
    chats: Chats
    files: Sequence[JsonFile[Any]]  # An edit of one of these can change the answer.
    report: Report

    def __post_init__(self) -> None:
        self._seen: list[object] = []
        self._reported: set[str] = set()

    async def faults(self) -> list[Text]:
        entries = self.config.file.value
        choices = await self.choices.for_entries(entries)
        return unknown_names(entries, choices, lambda key: named(self.chats.name_of(key), key))

    async def follow(self) -> None:
        """Report each new fault once."""
        versions = [file.value for file in self.files]
        if list(map(id, versions)) == list(map(id, self._seen)):
            return
        self._seen, faults = list(versions), {str(each): each for each in await self.faults()}
        if new := [fault for words, fault in faults.items() if words not in self._reported]:
            self.report(Text.lines(new))
        self._reported = set(faults)

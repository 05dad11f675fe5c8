"""Follows `webhooks.json`, and tells the webhook sensor which names and secrets to accept."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from bot.automation.configuration import Configuration
from bot.automation.destinations import Destination, Destinations
from bot.automation.first_use import FirstUse
from bot.sensor_protocol.connection import Link
from core.base.conversation import OWNER_CHAT, Conversation, DirectChat, main_conversation
from core.base.messages import Json
from core.base.rights import Space
from core.base.texts import Problem
from core.config.chats import OWNER_KEY
from core.config.files import JsonFile, Report
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.config.webhooks import Webhook, WebhookEntries


@dataclass
class Hooks:
    file: JsonFile[WebhookEntries]
    settings: Callable[[], Settings]
    secrets: Secrets
    report: Report
    destinations: Destinations
    links: Mapping[str, Link]
    first_use: FirstUse

    def __post_init__(self) -> None:
        self.receivers = Configuration("webhooks", self.links, self._listing)
        self._seen: WebhookEntries | None = None
        self._keys: dict[str, str] = {}  # Each webhook's secret, with its variables filled in.
        self._lock = asyncio.Lock()

    @property
    def entries(self) -> Mapping[str, Webhook]:
        return self.file.value.root

    @property
    def are_known(self) -> bool:
        """Whether `entries` counts: not if the file has been broken ever since the start."""
        return not self.file.was_never_valid

    async def refresh(self) -> None:
        """Follow the file. It is called every second, and cheap while nothing has changed."""
        async with self._lock:
            if (entries := await self.file.current()) is self._seen:
                return
            self._seen, self._keys = entries, {}
            for name, hook in entries.root.items():
                try:
                    self._keys[name] = self.secrets.resolve(hook.secret, self.file.name)
                except Problem as problem:
                    self.report(problem.text)
            self.receivers.send()
            if entries.root:
                await self.first_use.enable("webhook", "webhooks", "webhook sensor enabled")

    async def greet(self, link: Link) -> None:
        if self.receivers.is_for(link):
            await self.refresh()
            self.receivers.send()

    def conversation_of(self, hook: Webhook) -> Conversation:
        settings = self.settings()
        if hook.chat == OWNER_KEY or hook.chat in settings.owners:
            return OWNER_CHAT
        if hook.chat in settings.groups:
            return main_conversation(Space(hook.chat))
        return DirectChat(settings.person(hook.chat))

    def author_of(self, hook: Webhook) -> str:
        """Name its admin; in a group, else an owner. A direct chat's runs work for its person."""
        settings = self.settings()
        return hook.admin or ("".join(settings.owners[:1]) if hook.chat in settings.groups else "")

    def place_of(self, hook: Webhook) -> Destination | None:
        """Find where a webhook is heard. None if its chat or its admin has lost access."""
        if hook.admin and not self.settings().manages(hook.admin):
            return None
        return self.destinations.find(self.conversation_of(hook))

    def _listing(self) -> Json:
        return {"webhooks": self._keys} if self.are_known else {}

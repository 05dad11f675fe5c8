"""Puts the pictures that follow a reply in their places in its cards."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from feishu_sensor import cards
from sensorkit import Json, Mention
from sensorkit.markdown import file_links
from sensorkit.messenger import optional, with_retries
from sensorkit.recent import Latest

Edit = Callable[[Json], Awaitable[None]]

MOST_CHATS = 100


@dataclass
class _Reply:
    awaited: dict[str, str] = field(default_factory=dict)  # path -> name, in the files' order
    cards: dict[str, tuple[str, Edit]] = field(default_factory=dict)  # By a picture's path.
    keys: dict[str, str] = field(default_factory=dict)
    mentions: Sequence[Mention] = ()


class Pictures:
    """Knows each chat's latest reply. After a restart, its pictures come as messages."""

    def __init__(self) -> None:
        self._replies: Latest[str, _Reply] = Latest(MOST_CHATS)

    def forget(self, chat: str) -> None:
        self._replies.pop(chat, None)

    async def expect(
        self, chat: str, markdown: str, mentions: Sequence[Mention], edit: Edit
    ) -> None:
        """Note that a card with this text has been sent, and that `edit` replaces it."""
        for link in await asyncio.to_thread(file_links, markdown):
            self._replies.put(chat, reply := self._replies.get(chat) or _Reply())
            reply.awaited[link.path], reply.mentions = link.name, mentions
            if link.is_picture:
                reply.cards.setdefault(link.path, (markdown, edit))

    async def place(self, chat: str, name: str, key: str | None) -> bool:
        """Show the file in its card, if it has a picture's `key`. Return whether that worked."""
        reply = self._replies.get(chat) or _Reply()
        path = next((path for path, its in reply.awaited.items() if its == name), "")
        reply.awaited.pop(path, None)
        if not key or path not in reply.cards:
            return False
        (markdown, edit), keys = reply.cards[path], reply.keys | {path: key}
        card = await asyncio.to_thread(cards.card, markdown, (), keys, reply.mentions)
        with optional("put a picture in its card, so it is sent by itself"):
            await with_retries(partial(edit, card))
            reply.keys = keys
        return reply.keys is keys

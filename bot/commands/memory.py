"""`/memory` and `/forget`, each within the memory of the chat that gives it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from bot.commands.framework import Chat, command
from core.base.chat import Button, Post, fenced, inline
from core.base.texts import Text
from core.memory.memory import Memory
from core.memory.shelves import Hit
from core.requests.previews import without_links


@dataclass(frozen=True)
class MemoryCommands:
    memory: Memory

    @command("memory", Text("recall.about_memory"), args="[query]")
    async def recall(self, chat: Chat, words: str) -> Post:
        space = chat.who.space
        if words:
            await chat.step_aside()
            hits = await self.memory.search(space, words)
            return Post(Text("recall.found" if hits else "recall.none", lines=_lines(chat, hits)))
        profile, hits = await self.memory.profile(space), await self.memory.latest(space)
        lines = [Text("recall.profile", text=fenced(profile))] if profile else []
        lines += [Text("recall.latest", lines=_lines(chat, hits))] if hits else []
        return Post(Text.lines(lines) if lines else Text("recall.empty"))

    @command("forget", Text("recall.about_forget"), args="ID")
    async def forget(self, chat: Chat, words: str) -> Post:
        space = chat.who.space
        if words:
            hit = await self.memory.forget(space, words, chat.change)
            return Post(Text("recall.forgotten", text=inline(hit.text, 200)))
        hits = await self.memory.latest(space)
        buttons = tuple(Button(hit.text[:24], f"/forget {hit.id}") for hit in hits)
        return Post(Text("recall.which") if hits else Text("recall.empty"), buttons)


def _lines(chat: Chat, hits: Sequence[Hit]) -> list[str]:
    zone = chat.settings.zone
    return [
        f"- `{hit.id}` {datetime.fromtimestamp(hit.at, zone):%Y-%m-%d} {_shown(hit)}"
        for hit in hits
    ]


def _shown(hit: Hit) -> str:
    line = inline(hit.text, 200)
    return without_links(line) if hit.outside else line

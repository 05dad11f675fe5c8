"""The commands that show and change a chat's own settings."""

import dataclasses
from dataclasses import dataclass

from bot.commands.chats.cards import Cards
from bot.commands.chats.words import (
    MOST_BUTTONS,
    MOST_LISTED,
    after_own_name,
    button_for,
    key_and_value,
    other_chat,
    unknown_key,
)
from bot.commands.framework import Chat, admin_command, at_most
from bot.operations.chats.editing import GRANTS, ChatEditor
from bot.operations.chats.listing import ChatListing, ListedChat
from bot.operations.chats.notices import ListenNotices
from core.agent.agent import Agent
from core.base.chat import Button, Post, inline
from core.base.conversation import PEOPLES_CHATS
from core.base.texts import Problem, Text
from core.config.chats import ChatSettings


@dataclass(frozen=True)
class ChatCommands:
    listing: ChatListing
    editor: ChatEditor
    listening: ListenNotices
    agent: Agent

    @admin_command("chat", Text("chats.about_chat"), args="[CHAT] [KEY [VALUE]]")
    async def chat(self, chat: Chat, words: str) -> Post:
        return await self.set_up(chat, words)

    @admin_command("chats", Text("chats.about_chats"), private=True)
    async def chats(self, chat: Chat, words: str) -> Post:
        return await self.list_or_set_up(chat, words)

    async def list_or_set_up(self, chat: Chat, words: str) -> Post:
        """List the chats, each with the keys that it has, or with any words do as `/chat` does."""
        if words:
            return await self.set_up(chat, words)
        every, lines = self.listing.open_to(chat.who), list[Text | str]()
        for each in every:
            keys = ", ".join(chat.settings.chat(each.space).given) or Text("chats.nothing_set")
            line = "chats.listed" if each.is_let_in else "chats.listed_out"
            lines.append(Text(line, chat=inline(each.label, 120), keys=keys))
        shown = at_most(MOST_LISTED, lines) or [Text("chats.no_chats")]
        return Post(Text("chats.list", lines=shown), tuple(map(button_for, every[:MOST_BUTTONS])))

    async def set_up(self, chat: Chat, words: str) -> Post:
        who, subject = chat.who, self.listing.here(chat.who)
        # In a group no other chat can be named, so that it hears of none.
        if words and who.group:
            words = after_own_name(words, subject)
        elif words:
            other = other_chat(words, self.listing.open_to(who), pressed=chat.pressed)
            subject, words = other or (subject, words)
        cards = Cards(subject, chat.settings, is_here=subject.space == who.space)
        if not words:
            post = cards.overview()
            others = () if who.group else (Button(Text("chats.others"), "/chats"),)
            return dataclasses.replace(post, buttons=(*post.buttons, *others))
        if not (found := key_and_value(words)):
            raise unknown_key(words)
        key, typed = found
        if not typed:
            return cards.key_card(key, await self.editor.offered(who, key))
        return await self._change(chat, cards, key, chat.secrets.mask(typed))

    async def _change(self, chat: Chat, cards: Cards, key: str, typed: str) -> Post:
        who, subject = chat.who, cards.chat
        before, was = chat.settings.chat(subject.space), cards.value(key)
        async with self.listening.lock:
            after = await self._edit(chat, subject, key, typed)
            if key == "listen" and who.group and subject.is_let_in:
                announcement = self.listening.announcement(chat.change, subject.identity)
            else:
                announcement = None
        chat.audit(
            "chat set",
            subject.label,
            _recorded(subject, key, before, after),
            for_admins=subject.kind != "owner",
        )
        if announcement:
            return Post(announcement)
        await self._take_effect(chat, subject, key)
        lines = [Text("chats.set", chat=cards.title, key=key, value=cards.value(key))]
        if getattr(before, key) and getattr(before, key) != getattr(after, key):
            lines.append(Text("upkeep.was", value=was))
        more = cards.buttons(key, await self.editor.offered(who, key)) if key in GRANTS else ()
        return Post(
            Text.lines([*lines, *cards.remarks(key)]), (*more, cards.back) if chat.pressed else ()
        )

    async def _edit(self, chat: Chat, subject: ListedChat, key: str, typed: str) -> ChatSettings:
        is_private = chat.who.conversation.reaches_only_the_owner
        if self.editor.config.file.problem and not is_private:  # It may quote any chat's entry.
            raise Problem(Text("chats.file_broken"))
        return await self.editor.change(chat.who, subject, key, typed)

    async def _take_effect(self, chat: Chat, subject: ListedChat, key: str) -> None:
        if key == "listen":
            await self.listening.follow()
        elif key == "model":
            self.agent.try_model_again()
        elif key == "paradigm":  # Also where the session in use had been switched by hand.
            for session in await chat.sessions.all_active():
                if session.space == subject.space and isinstance(
                    session.conversation, PEOPLES_CHATS
                ):
                    chat.sessions.set_paradigm(chat.change, session, None)


def _recorded(chat: ListedChat, key: str, before: ChatSettings, after: ChatSettings) -> str:
    """Word a change for the audit record, which admins read: so with none of the owner's values."""

    def shown(entry: ChatSettings) -> str:
        value = getattr(entry, key)
        if isinstance(value, bool):
            return "on" if value else "off"
        if key == "instructions" and value:
            return f"{len(value)} characters"
        return (", ".join(value) if isinstance(value, list) else str(value or "")) or "-"

    return key if chat.kind == "owner" else f"{key}: {shown(before)} → {shown(after)}"

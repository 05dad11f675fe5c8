"""Passes messages and presses on: decides who was addressed and who counts, and prompts."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from sensorkit.catalogue import Catalogue
from sensorkit.courier import keep_trying
from sensorkit.gateway import Gateway
from sensorkit.messages import Origin, Receipt, Target, Unread
from sensorkit.messenger.downloads import Downloads
from sensorkit.messenger.platform import Inbox, Incoming, Platform
from sensorkit.messenger.seen import Seen
from sensorkit.messenger.sent import Sent
from sensorkit.messenger.talk import GroupTalk
from sensorkit.recent import Recent
from sensorkit.tasks import ChatOrder, Locks
from sensorkit.wire import GatewayError

T = TypeVar("T")

IGNORED = Receipt(accepted=True, outcome="ignored")


class Intake(Inbox):
    """Passes a platform's events to the gateway. Strangers cost no call."""

    def __init__(
        self, gateway: Gateway, platform: Platform[Any], words: Catalogue, sent: Sent, seen: Seen
    ) -> None:
        self._gateway = gateway
        self._platform = platform
        self._words = words
        self._sent = sent
        self._seen = seen
        self._order, self._cards = ChatOrder(), Locks()
        self._talk = GroupTalk(gateway, platform)
        # Messages, cards that have had their choice, and threads that have had their root. The
        # gateway drops a repeat too, but only in the same chat, and after its downloads.
        self._settled = Recent("settled")

    async def hear(self, message: Incoming) -> Receipt:
        origin = message.origin
        async with self._order(origin.chat_id, origin.sender_id):
            if self._settled.get(origin.message_id):
                return IGNORED
            receipt = await self._persist(partial(self._sort, message))
            if receipt.outcome != "ignored" or self._is_surely_ours(message):
                self._settled.put(origin.message_id, origin.chat_id)
            return receipt

    async def correct(self, message: Incoming) -> None:
        async with self._order(message.origin.chat_id, message.origin.sender_id):
            await self._persist(partial(self._talk.correct, message))

    async def recall(self, chat: str, message_id: str) -> None:
        await self._persist(partial(self._talk.recall, chat, message_id))

    def is_addressed(self, message: Incoming) -> bool:
        return message.is_command or self._is_surely_ours(message)

    def listens(self, chat: str) -> bool:
        return self._talk.listens(chat)

    async def press(self, card: str, command: str, origin: Origin, *, once: bool) -> Receipt | None:
        async with self._cards(card):
            if self._settled.get(f"chosen {card}"):
                return None
            receipt = await self._persist(partial(self._press, command, origin))
            if once and receipt.outcome in ("obeyed", "turn"):
                self._settled.put(f"chosen {card}", origin.chat_id)
            return receipt

    async def _persist(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Offer something until the gateway has stored it, unless the platform will do that."""
        if self._platform.traits.redelivers:
            return await attempt()
        return await keep_trying("to pass a message on", attempt, GatewayError)

    async def _press(self, command: str, origin: Origin) -> Receipt:
        if (standing := await self._gateway.standing(origin)).known or standing.pairing:
            origin = await self._named(origin, known=standing.known)
        return await self._gateway.press(command, origin)

    async def _sort(self, message: Incoming) -> Receipt:
        """Pass a message on as talk, as a stranger's, or in full."""
        if not self.is_addressed(message):
            await self._talk.relay(message)
            return IGNORED
        origin = replace(message.origin, mentioned=self._is_mention(message))
        answer = self._sent.fields.filled(message.reply_to, message.text)
        if answer and not message.attachments:
            message = Incoming(origin, answer)
        if (standing := await self._gateway.standing(origin)).known:
            return await self._pass_on(message, origin)
        if standing.pairing and message.is_command:
            origin = await self._named(origin, known=False)
        names = " ".join(f"[{each.name}]" for each in message.attachments)
        return await self._gateway.prompt(message.text or names or "…", origin)

    async def _pass_on(self, message: Incoming, origin: Origin) -> Receipt:
        """Pass on the message of someone who is known, on whom calls may be spent."""
        is_heard, earlier = True, []
        if not message.is_command:
            if self._platform.backfill and self.listens(origin.chat_id):
                self._seen.mark(origin)
            is_heard, earlier = await self._talk.catch_up(origin), self._talk.files_for(origin)
        thread = f"thread {origin.thread_id}"
        root = None if self._settled.get(thread) else message.thread_root
        references = list(filter(None, [root, *message.references]))
        slow = earlier or references or any(each.key for each in message.attachments)
        if slow and not message.is_command:
            self._seen.mark(origin)
        origin = await self._named(origin, known=True)

        brought = Downloads(self._platform, self._gateway.limits, self._words)
        await brought.add_files(message.attachments)
        for quoted in message.quotes:
            await brought.add_quote(quoted)
        for message_id in references:
            # The bot's own words are likely to be in the session already.
            await brought.add_reference(origin, message_id, needed=not self._sent.has(message_id))
        await brought.add_files(each for each in earlier if each.message_id not in references)

        is_empty = not (message.text or brought.files or brought.quotes or brought.unread)
        text = self._words("only_mention") if is_empty else message.text
        if not is_heard:
            brought.unread.append(Unread("", "talk"))
        receipt = await self._gateway.prompt(
            text,
            origin,
            files=brought.files,
            quotes=brought.quotes,
            unread=brought.unread,
            mentions=message.mentions,
        )
        if receipt.outcome != "turn":
            if not message.is_command:  # That has no mark, and if it is another bot's, no record.
                self._seen.unmark(Target(origin.chat_id, origin.thread_id), [origin.message_id])
            return receipt
        self._seen.mark(origin)
        if earlier:
            self._talk.forget_files(origin, earlier)
        if origin.thread_id and not self._settled.get(thread):
            self._settled.put(thread, origin.chat_id)
        return receipt

    async def _named(self, origin: Origin, *, known: bool) -> Origin:
        receiver = self._platform.receiver
        if known and origin.chat_type == "group":
            origin = replace(origin, chat_name=await receiver.group_name(origin))
        return replace(origin, sender_name=await receiver.name_of(origin, known=known))

    def _is_mention(self, message: Incoming) -> bool:
        return message.origin.mentioned or self._sent.has(message.reply_to)

    def _is_surely_ours(self, message: Incoming) -> bool:
        """Say whether it is for this bot. A group's bare command may be another bot's."""
        return message.origin.chat_type == "direct" or self._is_mention(message)

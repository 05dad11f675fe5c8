"""Passes messages and presses on: decides who was addressed and who counts, and prompts."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import astuple, replace
from functools import partial
from typing import Any

from sensorkit.catalogue import Catalogue
from sensorkit.courier import keep_trying
from sensorkit.gateway import Gateway
from sensorkit.messages import Origin, Receipt, Target
from sensorkit.messenger.downloads import Downloads
from sensorkit.messenger.platform import Attachment, Inbox, Incoming, Platform
from sensorkit.messenger.seen import Seen
from sensorkit.messenger.sent import Sent
from sensorkit.overheard import Overheard
from sensorkit.recent import Recent
from sensorkit.tasks import ChatOrder, Locks
from sensorkit.wire import GatewayError

IGNORED = Receipt(accepted=True, outcome="ignored")


class Intake(Inbox):
    """Passes a platform's events to the gateway. Strangers and mere talk cost no call."""

    def __init__(
        self, gateway: Gateway, platform: Platform[Any], words: Catalogue, sent: Sent, seen: Seen
    ) -> None:
        self._gateway = gateway
        self._platform = platform
        self._words = words
        self._sent = sent
        self._seen = seen
        self._order, self._cards = ChatOrder(), Locks()
        self._overheard = Overheard()
        # Messages, cards that have had their choice, and threads that have had their root. The
        # gateway drops a repeat too, but only in the same chat, and after its downloads.
        self._settled = Recent("settled")

    async def hear(self, message: Incoming) -> Receipt:
        origin = message.origin
        async with self._order(origin.chat_id, origin.sender_id):
            if self._settled.get(origin.message_id):
                return IGNORED
            receipt = await self._persist(partial(self._sort, message))
            if receipt is not IGNORED:
                self._settled.put(origin.message_id, origin.chat_id)
            return receipt

    async def press(self, card: str, command: str, origin: Origin, *, once: bool) -> Receipt | None:
        async with self._cards(card):
            if self._settled.get(f"chosen {card}"):
                return None
            receipt = await self._persist(partial(self._press, command, origin))
            if once and receipt.outcome in ("obeyed", "turn"):
                self._settled.put(f"chosen {card}", origin.chat_id)
            return receipt

    async def _persist(self, attempt: Callable[[], Awaitable[Receipt]]) -> Receipt:
        """Offer something until the gateway has stored it, unless the platform will do that."""
        if self._platform.traits.redelivers:
            return await attempt()
        return await keep_trying("to pass a message on", attempt, GatewayError)

    async def _press(self, command: str, origin: Origin) -> Receipt:
        if (await self._gateway.standing(origin)).known:
            origin = await self._named(origin, known=True)
        return await self._gateway.press(command, origin)

    async def _sort(self, message: Incoming) -> Receipt:
        """Pass a message on as talk, as a stranger's, or in full."""
        mentioned = message.origin.mentioned or self._sent.has(message.reply_to)
        origin = replace(message.origin, mentioned=mentioned)
        answer = self._sent.fields.filled(message.reply_to, message.text)
        if answer and not message.attachments:
            message = Incoming(origin, answer)
        if not (mentioned or origin.chat_type == "direct" or message.is_command):
            self._keep(origin, origin.sent_at or 0, message.keepable)
            if not self._platform.traits.relays_talk:
                return IGNORED
        elif (standing := await self._gateway.standing(origin)).known:
            return await self._pass_on(message, origin)
        elif standing.pairing and message.is_command:
            origin = await self._named(origin, known=False)
        names = " ".join(f"[{each.name}]" for each in message.attachments)
        return await self._gateway.prompt(message.text or names or "…", origin)

    async def _pass_on(self, message: Incoming, origin: Origin) -> Receipt:
        """Pass on the message of someone who is known, on whom calls may be spent."""
        earlier = [] if message.is_command else await self._kept(origin)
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
        receipt = await self._gateway.prompt(
            text,
            origin,
            files=brought.files,
            quotes=brought.quotes,
            unread=brought.unread,
            mentions=message.mentions,
        )
        if receipt.outcome != "turn":
            self._seen.unmark(Target(origin.chat_id, origin.thread_id), [origin.message_id])
            return receipt
        self._seen.mark(origin)
        if earlier:
            self._overheard.forget(origin)
        if origin.thread_id and not self._settled.get(thread):
            self._settled.put(thread, origin.chat_id)
        return receipt

    async def _named(self, origin: Origin, *, known: bool) -> Origin:
        name = await self._platform.receiver.name_of(origin, known=known)
        return replace(origin, sender_name=name)

    def _keep(self, origin: Origin, at: float, attachments: Sequence[Attachment]) -> None:
        self._overheard.keep(origin, at, [astuple(replace(a, source=None)) for a in attachments])

    async def _kept(self, origin: Origin) -> list[Attachment]:
        """List what the sender has just sent in this group without a mention."""
        if self._platform.history and origin.chat_type == "group":
            for at, attachments in await self._platform.history.missed(origin):
                self._keep(origin, at, attachments)
        kept = self._overheard.kept(origin, origin.sent_at or 0)
        return [Attachment(*each) for each in kept if isinstance(each, list)]

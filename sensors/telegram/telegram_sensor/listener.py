"""Updates in: what a person says to the bot becomes a prompt, and everything else is let go."""

import asyncio
import itertools
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

from sensorkit import File, Gateway, GatewayError, Json, Origin, Quote, Receipt, Unread
from sensorkit.catalogue import Catalogue
from sensorkit.courier import BRIEFLY
from sensorkit.overheard import Overheard
from sensorkit.recent import Recent
from telegram_sensor.buttons import Buttons
from telegram_sensor.chats import Chats
from telegram_sensor.downloads import Downloads, attached_to, carriers_of
from telegram_sensor.presses import Presses
from telegram_sensor.signs import Signs
from telegram_sensor.text import addressed, author, described, replied_to, speaker, text_of

# Seconds for the rest of an album to arrive, each picture as a message of its own.
ALBUM = 1
KEPT = ("photo", "document", "video")

log = logging.getLogger(__name__)


class Listener:
    def __init__(
        self,
        gateway: Gateway,
        words: Catalogue,
        me: Json,
        chats: Chats,
        buttons: Buttons,
        downloads: Downloads,
        signs: Signs,
        presses: Presses,
    ) -> None:
        self._gateway = gateway
        self._words = words
        self._me = me
        self._chats = chats
        self._buttons = buttons
        self._downloads = downloads
        self._signs = signs
        self._presses = presses
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._albums = Recent("albums", capacity=100)
        self._overheard = Overheard()

    async def hear(self, update: Json) -> None:
        """Returns once the update may be confirmed."""
        try:
            if "message" in update:
                await self._hear(update["message"])
            elif query := update.get("callback_query"):
                await _insisting(partial(self._presses.press, query))
        except (ValueError, LookupError, TypeError, AttributeError):
            log.exception("Ignored update %s, which cannot be read", update["update_id"])

    async def _hear(self, message: Json) -> None:
        chat = message["chat"]["id"]
        if message.keys() & {"migrate_to_chat_id", "migrate_from_chat_id"}:
            old, new = (message.get(f"migrate_{way}_chat_id", chat) for way in ("from", "to"))
            self._chats.moved(old, new)
        elif heard := self._heard(message):
            await self._in_turn(message, *heard)

    async def _in_turn(self, message: Json, text: str, origin: Origin) -> None:
        turn = self._turns.setdefault(origin.chat_id, asyncio.Lock())
        if text and not text.startswith("/") and "media_group_id" in message:
            # The caption comes with the first picture, but would start the turn without the rest.
            async with turn:
                await _insisting(partial(self._pass_on, message, "", origin))
            await asyncio.sleep(ALBUM)
            origin = replace(origin, message_id=f"{origin.message_id}+caption")
            message = {key: message[key] for key in ("chat", "message_id")}
        async with turn:
            await _insisting(partial(self._pass_on, message, text, origin))

    def _heard(self, message: Json) -> tuple[str, Origin] | None:
        """The person's own words, if this is a message from a person that is meant for the bot."""
        # Answering another bot, or a channel's post in its discussion group, could start a loop.
        by_bot = "sender_chat" not in message and message["from"]["is_bot"]
        if by_bot or message.get("is_automatic_forward"):
            return None
        said = ("", False) if "forward_origin" in message else addressed(message, self._me)
        if said is None or not self._content(message):
            return None
        text, named = said
        album = message.get("media_group_id", "")
        mentioned = named or self._is_mine(replied_to(message)) or bool(self._albums.get(album))
        if album and mentioned:
            self._albums.put(album, "addressed")
        origin = self._chats.origin(message, message["message_id"], *speaker(message))
        if origin.chat_type == "group" and not (mentioned or text.startswith("/")):
            files = [{k: each[k]} for each in carriers_of(message) for k in KEPT if k in each]
            self._overheard.keep(origin, message["date"], files)
            return None
        return text, replace(origin, mentioned=mentioned, sent_at=message["date"])

    async def _pass_on(self, message: Json, text: str, origin: Origin) -> None:
        parent = replied_to(message)
        asking = parent and self._chats.message_name(message["chat"]["id"], parent["message_id"])
        answer = self._buttons.fields.filled(asking or None, text)
        if answer and not any(map(attached_to, carriers_of(message))):
            await self._gateway.prompt(answer, origin)
        elif (await self._prompt(message, text, origin)).outcome == "turn":
            self._signs.seen(message)

    async def _prompt(self, message: Json, text: str, origin: Origin) -> Receipt:
        quotes, carriers = [], carriers_of(message)
        parent = replied_to(message) or message.get("external_reply")
        if parent and not text.startswith("/"):
            part = message.get("quote", {}).get("text")
            quotes.append(Quote(author(parent), part or self._content(parent)))
            carriers += [] if self._is_mine(parent) else carriers_of(parent)
        if "forward_origin" in message:
            quotes.append(Quote(author(message), self._content(message)))
        else:
            text = text or described(message, self._words)
        kept = [] if text.startswith("/") else self._overheard.kept(origin, message.get("date", 0))
        carriers += [each for each in kept if not any(each.items() <= c.items() for c in carriers)]
        brought = []
        if any(map(attached_to, carriers)) and (await self._gateway.standing(origin)).known:
            brought = await self._downloads.attachments(carriers)
        if not (text or brought or "forward_origin" in message):
            text = self._content(message) if attached_to(message) else self._words("only_mention")
        receipt = await self._gateway.prompt(
            text,
            origin,
            files=[each for each in brought if isinstance(each, File)],
            quotes=[quote for quote in quotes if quote.text],
            unread=[each for each in brought if isinstance(each, Unread)],
        )
        if kept and receipt.outcome == "turn":
            self._overheard.forget(origin)
        return receipt

    def _content(self, message: Json) -> str:
        """Empty for a service message, such as someone's joining."""
        kind = attached_to(message)
        attachment = self._words("attachment", kind=kind) if kind else ""
        return f"{attachment} {text_of(message) or described(message, self._words)}".strip()

    def _is_mine(self, message: Json) -> bool:
        return bool(message.get("from", {}).get("id") == self._me["id"])


async def _insisting(attempt: Callable[[], Awaitable[None]]) -> None:
    for failures in itertools.count(1):
        try:
            await attempt()
            return
        except GatewayError as error:
            log.warning("The gateway could not store a message, which is kept for it: %s", error)
            await asyncio.sleep(BRIEFLY.pause(failures))

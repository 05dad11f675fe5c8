"""Passes on what a group says to each other: as it comes, or from the history at a mention."""

import asyncio
import logging
import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sensorkit.courier import TryLater, keep_trying
from sensorkit.gateway import Gateway
from sensorkit.messages import Origin
from sensorkit.messenger.errors import Refused, aside
from sensorkit.messenger.platform import Attachment, Backfill, Incoming, Listening, Page, Platform
from sensorkit.overheard import Overheard
from sensorkit.recent import Latest, Recent
from sensorkit.tasks import Locks
from sensorkit.wire import GatewayError, Json

# Of the history, for one mention.
MOST_MESSAGES = 3000
MOST_THREADS = 10
TALK_SECONDS = 30  # No page is begun after that.
PAGE_SECONDS, FILES_SECONDS = 15, 5
REFUSED_SECONDS = 3600  # For so long a history that was refused is not asked for mere files.
BATCH = 100
LONGEST_TEXT = 10_000  # The service keeps less, and masks secrets before it cuts.

log = logging.getLogger(__name__)


@dataclass
class _Fetched:
    """What one mention has read of the history."""

    new: list[Incoming] = field(default_factory=list)
    pages: list[Page] = field(default_factory=list)
    places: list[str] = field(default_factory=list)  # Those that need not be read again.
    is_whole: bool = True
    began: float = field(default_factory=time.monotonic)

    @property
    def said(self) -> list[Incoming]:
        return [each for page in self.pages for each in page.said]

    @property
    def recalled(self) -> list[str]:
        return [each for page in self.pages for each in page.recalled]

    @property
    def is_full(self) -> bool:
        is_late = time.monotonic() > self.began + TALK_SECONDS
        return is_late or sum(page.size for page in self.pages) >= MOST_MESSAGES


class GroupTalk:
    """Writes nothing of it to the disk. The service stores the talk of groups that it listens to,
    and only those cost a call to the platform for a name."""

    def __init__(self, gateway: Gateway, platform: Platform[Any]) -> None:
        self._gateway = gateway
        self._platform = platform
        self._since: dict[str, float] = {}  # When listening began, for each group that has it.
        self._overheard = Overheard()
        self._read = Recent("read")  # By chat and thread, the mention up to which it has been read.
        self._brought = Recent("taken", 1000)  # The messages whose files a turn has been given.
        self._refused: Latest[str, float] = Latest(1000)
        self._reading = Locks()
        gateway.on("_purrcat/listening", self._follow)

    def listens(self, chat: str) -> bool:
        return chat in self._since

    async def relay(self, message: Incoming) -> None:
        """Pass on a message that is not for the bot."""
        origin = message.origin
        self._overheard.keep(origin, origin.sent_at or 0, message.keepable)
        needs_name = self.listens(origin.chat_id) and not origin.sender_name
        if needs_name and (await self._gateway.standing(origin)).known:
            origin = await self._named(origin)
        meta = {f"purrcat.{name}": value for name, value in _particulars(message).items() if value}
        await self._gateway.prompt(message.text, origin, meta=meta)

    async def correct(self, message: Incoming) -> None:
        if self.listens(chat := message.origin.chat_id):
            await self._send(chat, "edited", [_written(message)])

    async def recall(self, chat: str, message_id: str) -> None:
        self._overheard.recall(message_id)
        if self.listens(chat):
            await self._send(chat, "recalled", [message_id])

    def files_for(self, mention: Origin) -> list[Attachment]:
        """List what the sender has just sent in this group without a mention."""
        return self._overheard.kept(mention, mention.sent_at or 0)

    def forget_files(self, mention: Origin, files: Iterable[Attachment]) -> None:
        """Note that a turn has them."""
        self._overheard.forget(mention)
        if self._platform.backfill:
            for message_id in {each.message_id for each in files}:
                self._brought.put(message_id, "yes")

    async def catch_up(self, mention: Origin) -> bool:
        """Fetch what was not pushed before a mention. Return False if some talk is missing."""
        backfill, chat = self._platform.backfill, mention.chat_id
        if not (backfill and mention.chat_type == "group" and mention.sent_at):
            return True
        fetched = _Fetched()
        if self.listens(chat):
            async with self._reading(chat):
                await self._fetch_talk(backfill, mention, fetched)
                await self._store(chat, fetched)
                for place in fetched.places:
                    self._read.put(place, str(max(mention.sent_at, self._read_until(place))))
        elif not backfill.is_pushed(chat) and time.monotonic() > self._refused.get(chat, -math.inf):
            await self._fetch_files(backfill, mention, fetched)
        for message_id in fetched.recalled:
            self._overheard.recall(message_id)
        if backfill.is_pushed(chat):
            return True
        self._keep_files(mention, fetched.said)
        return fetched.is_whole

    def _follow(self, params: Json) -> None:
        before, self._since = self._since, params["groups"]
        if listening := self._platform.listening:
            for chat, _ in self._since.items() - before.items():
                aside("check that a group is heard", self._check(listening, chat))

    async def _check(self, listening: Listening, chat: str) -> None:
        async def attempt() -> None:
            if self.listens(chat) and (text := await listening.obstacle(chat)):
                params = {"chat_id": chat, "text": text}
                await self._gateway.request("_purrcat/cannot_listen", params)

        await keep_trying(f"to check that {chat} is heard", attempt, TryLater, GatewayError)

    async def _fetch_files(self, backfill: Backfill, mention: Origin, fetched: _Fetched) -> None:
        try:
            async with asyncio.timeout(FILES_SECONDS):
                fetched.pages.append(await backfill.page(mention, mention.thread_id, ""))
        except Exception as error:  # Whatever is wrong with the history, the mention must go on.
            log.warning("Cannot read the latest messages of %s: %r", mention.chat_id, error)
            if isinstance(error, Refused):
                self._refused.put(mention.chat_id, time.monotonic() + REFUSED_SECONDS)

    async def _fetch_talk(self, backfill: Backfill, mention: Origin, fetched: _Fetched) -> None:
        """Read the mention's own place, the chat, and its latest threads."""
        chat, fetch = mention.chat_id, partial(self._fetch_place, backfill, mention, fetched)
        try:
            async with asyncio.timeout(TALK_SECONDS + PAGE_SECONDS):
                await fetch(mention.thread_id)
                if not backfill.is_pushed(chat):
                    if mention.thread_id:
                        await fetch(None)
                    threads = dict.fromkeys(each for page in fetched.pages for each in page.threads)
                    threads.pop(mention.thread_id or "", None)
                    for thread in list(threads)[:MOST_THREADS]:
                        await fetch(thread)
        except Exception as error:  # Whatever is wrong with the history, the mention must go on.
            log.warning("Cannot read the talk of %s: %r", chat, error)
            fetched.is_whole = False

    async def _fetch_place(
        self, backfill: Backfill, mention: Origin, fetched: _Fetched, thread: str | None
    ) -> None:
        """Read back to where the last mention did. The first page is read whole, as it shows the
        edits and recalls that were not pushed."""
        chat = mention.chat_id
        place, token = f"{chat} {thread or ''}", ""
        since = max(self._since.get(chat, math.inf), self._read_until(place))
        while not fetched.is_full:
            fetched.pages.append(page := await backfill.page(mention, thread, token))
            fetched.new += [each for each in page.said if (each.origin.sent_at or 0) >= since]
            if not (token := page.earlier) or page.oldest < since or backfill.is_pushed(chat):
                break
        else:  # What lies further back is given up, unless this place was not even begun.
            fetched.is_whole = False
            if not token:
                return
        fetched.places.append(place)

    async def _store(self, chat: str, fetched: _Fetched) -> None:
        new = [each for each in reversed(fetched.new) if not each.origin.mentioned]
        new.sort(key=lambda each: each.origin.sent_at or 0)
        speakers = {each.origin.sender_id: each.origin for each in new}
        named = await asyncio.gather(*map(self._named, speakers.values()))
        names = {each.sender_id: {"sender_name": each.sender_name} for each in named}
        lines = [_written(each) | names[each.origin.sender_id] for each in new]
        await self._send(chat, "recalled", fetched.recalled)
        await self._send(chat, "said", lines)
        await self._send(chat, "edited", [_written(it) for it in fetched.said if it.is_edited])

    def _keep_files(self, mention: Origin, said: Sequence[Incoming]) -> None:
        place = mention.sender_id, mention.thread_id
        for each in reversed(said):
            origin, at = each.origin, each.origin.sent_at or 0
            is_theirs = (origin.sender_id, origin.thread_id) == place
            is_new = not (origin.mentioned or self._brought.get(origin.message_id))
            if is_theirs and is_new and at <= (mention.sent_at or 0):
                self._overheard.keep(origin, at, each.keepable)

    def _read_until(self, place: str) -> float:
        return float(self._read.get(place) or 0)

    async def _named(self, origin: Origin) -> Origin:
        if origin.sender_name:
            return origin
        name = await self._platform.receiver.name_of(origin, known=True)
        return replace(origin, sender_name=name)

    async def _send(self, chat: str, what: str, items: Sequence[object]) -> None:
        for start in range(0, len(items), BATCH):
            params = {"chat_id": chat, what: items[start : start + BATCH]}
            await self._gateway.request("_purrcat/talk", params)


def _particulars(message: Incoming) -> Json:
    """Give what a message holds beside its words. The one that it replies to is only named, so
    that nothing of it is left once it is recalled."""
    quotes = () if message.reply_to else message.quotes[:BATCH]
    return {
        "reply_to": message.reply_to,
        "attachments": [each.name for each in message.attachments[:BATCH]],
        "quotes": [{"sender": each.sender, "text": each.text[:LONGEST_TEXT]} for each in quotes],
    }


def _written(message: Incoming) -> Json:
    return vars(message.origin) | {"text": message.text[:LONGEST_TEXT]} | _particulars(message)

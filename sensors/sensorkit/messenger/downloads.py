"""Fetches what a message only points to: its files, and the messages that it quotes or forwards."""

import asyncio
import logging
from collections.abc import Awaitable, Iterable
from functools import partial
from typing import Any, TypeVar

from sensorkit.catalogue import Catalogue
from sensorkit.courier import with_retries
from sensorkit.messages import File, Limits, Origin, Quote, Unread
from sensorkit.messenger.platform import Attachment, Platform, Quoted

T = TypeVar("T")

MOST_QUOTES = 200
QUOTE_CHARACTERS = 30_000

log = logging.getLogger(__name__)


class Downloads:
    """For one prompt. What cannot be had in time is listed in `unread`, and the rest goes on."""

    def __init__(self, platform: Platform[Any], limits: Limits, words: Catalogue) -> None:
        self.files: list[File] = []
        self.quotes: list[Quote] = []
        self.unread: list[Unread] = []
        self._platform = platform
        self._words = words
        self._tried: set[Attachment] = set()
        self._closed: set[tuple[str, str]] = set()  # Each forward and kind of file that it refused.
        self._file_bytes = min(limits.file_bytes, platform.traits.download_bytes)
        # All of it travels in one line of the protocol, the files in base64.
        self._room = (limits.line_bytes - 4 * limits.message_bytes) * 3 // 4
        self._characters = limits.message_bytes // 4
        self._deadline = asyncio.get_running_loop().time() + platform.traits.download_seconds

    async def add_files(self, attachments: Iterable[Attachment]) -> None:
        for attachment in attachments:
            if attachment in self._tried:
                continue
            self._tried.add(attachment)
            if isinstance(found := await self._fetch(attachment), File):
                self._room -= len(found.content)
                self.files.append(found)
            elif found:
                self.unread.append(found)
                if found.why == "forwarded":
                    self._closed.add((attachment.message_id, attachment.kind))

    async def add_quote(self, quoted: Quoted) -> None:
        if text := quoted.text[: max(min(self._characters, QUOTE_CHARACTERS), 0)]:
            self._characters -= len(text)
            shown = text if text == quoted.text else f"{text}…"
            self.quotes.append(Quote(quoted.sender, shown, quoted.own))
        await self.add_files(quoted.attachments)

    async def add_reference(self, origin: Origin, message_id: str, *, needed: bool) -> None:
        """Read that message, or all that it forwards, as other people's words."""
        assert self._platform.history, "a platform that gives references must have a history"
        before = len(self.quotes)
        try:
            messages = self._platform.history.read(origin, message_id)
            while quoted := await self._in_time(anext(messages, None)):
                if len(self.quotes) - before == MOST_QUOTES or self._characters <= 0:
                    self.unread.append(Unread(self._words("further_quotes"), "failed"))
                    break
                await self.add_quote(quoted)
        except Exception as error:  # Whatever is wrong with a quote, its message must go on.
            log.warning("Cannot read the message %s: %r", message_id, error)
            if needed:
                self.unread.append(Unread(self._words("quoted_message"), "failed"))

    async def _fetch(self, attachment: Attachment) -> File | Unread | None:
        name, traits = attachment.name, self._platform.traits
        most = min(self._file_bytes, self._room)
        if not attachment.key:
            return Unread(name, "folder" if attachment.kind == "folder" else "unsupported")
        if (attachment.message_id, attachment.kind) in self._closed:
            return Unread(name, "forwarded")
        if attachment.size > most:
            return Unread(name, "too_large")
        if len(self.files) >= traits.download_files:
            return Unread(name, "failed")
        download = partial(self._platform.receiver.download, attachment, most)
        try:
            found = await self._in_time(with_retries(download, traits.download_seconds))
        except Exception as error:  # Whatever is wrong with a file, its message must go on.
            log.warning("Cannot download from %s: %r", attachment.message_id, error)
            return Unread(name, "failed")
        if isinstance(found, File) and len(found.content) > most:
            return Unread(found.name, "too_large")
        return found

    async def _in_time(self, call: Awaitable[T]) -> T:
        async with asyncio.timeout_at(self._deadline):
            return await call

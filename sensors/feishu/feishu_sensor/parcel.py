"""Fetches what a message only points to: its files, and the messages that it quotes or forwards."""

import asyncio
import logging
import mimetypes
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from feishu_sensor.client import DOWNLOAD_SECONDS, IN_A_FORWARD, TOO_LARGE, Refused, briefly
from feishu_sensor.parts import Parts
from feishu_sensor.text import Attachment
from sensorkit import File, Json, Quote, Unread
from sensorkit.courier import TryLater

MOST_FILES = 20
MOST_QUOTES = 200
QUOTE_CHARACTERS = 30_000
SUFFIXES = {"audio": ".ogg", "media": ".mp4"}

log = logging.getLogger(__name__)


class Parcel:
    """For one prompt. What cannot be had in time is listed in `unread`, and the rest goes on."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self.files: list[File] = []
        self.quotes: list[Quote] = []
        self.unread: list[Unread] = []
        self._closed: set[tuple[str, str]] = (
            set()
        )  # Each forward and kind of file that was refused.
        limits = parts.gateway.limits
        self._file_bytes = limits.file_bytes
        # All of it travels in one line of the protocol, the files in base64.
        self._room = (limits.line_bytes - 4 * limits.message_bytes) * 3 // 4
        self._characters = limits.message_bytes // 4
        self._deadline = asyncio.get_running_loop().time() + DOWNLOAD_SECONDS

    async def add(self, attachments: Sequence[Attachment]) -> None:
        for attachment in dict.fromkeys(attachments):
            if attachment.kind == "folder":
                self.unread.append(Unread(attachment.name, "folder"))
            elif not attachment.key:
                self.unread.append(Unread(attachment.name, "unsupported"))
            elif (attachment.message_id, attachment.kind) in self._closed:
                self.unread.append(Unread(attachment.name, "forwarded"))
            elif len(self.files) >= MOST_FILES:
                self.unread.append(Unread(attachment.name, "failed"))
            else:
                await self._download(attachment)

    async def quote(self, message_id: str, *, needed: bool) -> None:
        """Add that message as someone else's words, or all that it forwards."""
        try:
            async with asyncio.timeout_at(self._deadline):
                items = await briefly(partial(self._parts.api.read, message_id))
            if not (items := [item for item in items if not item.get("deleted")]):
                raise LookupError("it was recalled")
            said = list(islice(_in_order(items, items[0]), MOST_QUOTES + 1))
            for number, item in enumerate(said):
                if number == MOST_QUOTES or self._characters <= 0:
                    self.unread.append(Unread(self._parts.words("further_quotes"), "failed"))
                    break
                await self._add_quote(item, message_id)
        except (Refused, TryLater, TimeoutError, LookupError, TypeError, RecursionError) as error:
            log.warning("Cannot read the message %s: %r", message_id, error)
            if needed:
                self.unread.append(Unread(self._parts.words("quoted_message"), "failed"))

    async def _add_quote(self, item: Json, outermost: str) -> None:
        # A forwarded picture belongs to the message that holds them all.
        reading = self._parts.reading(outermost, item)
        content = reading.content(item["msg_type"], item["body"]["content"])
        text = content.outline[: min(self._characters, QUOTE_CHARACTERS)]
        self._characters -= len(text)
        cut = "…" if text != content.outline else ""
        self.quotes.append(Quote(await self._author(item.get("sender") or {}), text + cut))
        await self.add(content.files)

    async def _author(self, sender: Json) -> str:
        person, name = sender.get("id", ""), sender.get("sender_name", "")
        if sender.get("sender_type") != "user":
            return str(name or self._parts.words("a_bot"))
        self._parts.people.learn(person, name)
        return await self._parts.people.name_of(person) or person

    async def _download(self, attachment: Attachment) -> None:
        name, kind = attachment.name, attachment.kind
        most = min(self._file_bytes, self._room)
        fetch = partial(self._parts.api.download, attachment.message_id, attachment.key, kind, most)
        try:
            async with asyncio.timeout_at(self._deadline):
                content, mime = await briefly(fetch)
        except (Refused, TryLater, TimeoutError) as error:
            log.warning("Cannot download from %s: %r", attachment.message_id, error)
            code = error.code if isinstance(error, Refused) else None
            if code == IN_A_FORWARD:
                self._closed.add((attachment.message_id, kind))
                self.unread.append(Unread(name, "forwarded"))
            else:
                self.unread.append(Unread(name, "too_large" if code == TOO_LARGE else "failed"))
            return
        if kind != "file" and "." not in name:
            name += SUFFIXES.get(kind) or mimetypes.guess_extension(mime) or ""
        self._room -= len(content)
        self.files.append(File(name, "audio/ogg" if kind == "audio" else mime, content))


def _in_order(items: list[Json], item: Json) -> Iterator[Json]:
    """Feishu lists forwards within forwards flat, each pointing to the one that holds it."""
    if item["msg_type"] != "merge_forward":
        yield item
        return
    for inner in items:
        if inner.get("upper_message_id") == item["message_id"]:
            yield from _in_order(items, inner)

"""Fetching what people attach."""

import asyncio
import logging
from functools import partial

from sensorkit import File, Json, Limits, Unread
from sensorkit.courier import TryLater, with_retries
from telegram_sensor.api import Api, Refused
from telegram_sensor.rich import files_in

MOST_BYTES = 20 << 20
SECONDS = 120
# The name and type of each kind, where Telegram gives none.
KINDS = {
    "photo": ("photo.jpg", "image/jpeg"),
    "voice": ("voice.ogg", "audio/ogg"),
    "audio": ("audio.mp3", "audio/mpeg"),
    "video": ("video.mp4", "video/mp4"),
    "video_note": ("video.mp4", "video/mp4"),
    "document": ("file", "application/octet-stream"),
}
UNSUPPORTED = ("story", "game", "paid_media", "invoice", "giveaway", "checklist", "dice")

log = logging.getLogger(__name__)


class Downloads:
    def __init__(self, api: Api, limits: Limits) -> None:
        self._api = api
        self._most = min(MOST_BYTES, limits.file_bytes)
        # All of a prompt travels in one line of the protocol, the files in base64.
        self._room = (limits.line_bytes - 4 * limits.message_bytes) * 3 // 4

    async def attachments(self, messages: list[Json]) -> list[File | Unread]:
        brought: list[File | Unread] = []
        room = self._room
        for message in messages:
            if found := await self._attachment(message, min(self._most, room)):
                brought.append(found)
                room -= len(found.content) if isinstance(found, File) else 0
        return brought

    async def _attachment(self, message: Json, most: int) -> File | Unread | None:
        kind = attached_to(message)
        if kind not in KINDS:
            return Unread(kind, "unsupported") if kind else None
        found = message[kind]
        if kind == "photo":  # In several sizes, the largest last.
            found = ([s for s in found if s.get("file_size", 0) <= most] or found)[-1]
        name = found.get("file_name") or KINDS[kind][0]
        if found.get("file_size", 0) > most:
            return Unread(name, "too_large")
        try:
            content = await self._in_time(found["file_id"])
        except (Refused, TryLater, TimeoutError) as error:
            log.warning("Could not download a %s: %r", kind, error)
            return Unread(name, "too_large" if "too big" in str(error) else "failed")
        if len(content) > most:
            return Unread(name, "too_large")
        return File(name, found.get("mime_type") or KINDS[kind][1], content)

    async def _in_time(self, file_id: str) -> bytes:
        async with asyncio.timeout(SECONDS):
            return await with_retries(partial(self._fetch, file_id))

    async def _fetch(self, file_id: str) -> bytes:
        found = await self._api.call("getFile", file_id=file_id)
        return await self._api.download(found.get("file_path", ""), self._most)


def attached_to(message: Json) -> str:
    """The kind of a message's attachment, if it has one."""
    return next((kind for kind in (*KINDS, *UNSUPPORTED) if kind in message), "")


def carriers_of(message: Json) -> list[Json]:
    """Return what holds a message's attachments, one each: itself, or a rich message's blocks."""
    return files_in(message["rich_message"]) if "rich_message" in message else [message]

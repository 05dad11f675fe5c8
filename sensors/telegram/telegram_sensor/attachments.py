"""Lists what a Telegram message has attached."""

from typing import Any

from sensorkit import Json
from sensorkit.messenger import Attachment
from telegram_sensor.rich import files_in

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


def attached_to(message: Json) -> str:
    """Return the kind of a message's attachment, if it has one."""
    return next((kind for kind in (*KINDS, *UNSUPPORTED) if kind in message), "")


def attachments_of(message: Json, most: int) -> list[Attachment]:
    """List a message's attachment, or a rich one's. A picture is taken in a size up to `most`."""
    holders = files_in(message["rich_message"]) if "rich_message" in message else [message]
    return [_attachment(kind, each[kind], most) for each in holders if (kind := attached_to(each))]


def _attachment(kind: str, file: Any, most: int) -> Attachment:
    if kind not in KINDS:
        return Attachment(kind, kind)
    if kind == "photo":  # In several sizes, the largest last.
        file = ([size for size in file if size.get("file_size", 0) <= most] or file)[-1]
    name, mime = file.get("file_name") or KINDS[kind][0], file.get("mime_type") or KINDS[kind][1]
    return Attachment(kind, name, file["file_id"], mime=mime, size=file.get("file_size", 0))

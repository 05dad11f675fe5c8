"""Downloads and uploads files, encrypted where their room is."""

import asyncio
import contextlib
import io
import mimetypes
import re

from nio.crypto import attachments  # type: ignore[import-untyped]

from matrix_sensor.client import Barred, Client, expected
from matrix_sensor.reading import MEDIA, Message, part, string
from matrix_sensor.writing import plain
from sensorkit import File, Json, Unread
from sensorkit.messenger import Refused

MXC = re.compile(r"mxc://(\w[\w.-]*(?::\d+)?/[\w-]+)", re.ASCII)
# Servers from before Matrix 1.11 have only the second.
MEDIA_APIS = ("/_matrix/client/v1/media", "/_matrix/media/v3")
DOWNLOAD_SECONDS = 60
UPLOAD_SECONDS = 300
PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
ANY = "application/octet-stream"


async def download(client: Client, message: Message, limit: int) -> File | Unread:
    name = message.attachment or message.kind
    if message.kind not in MEDIA:
        return Unread(name, "unsupported")
    info, sealed = part(message.content, "info"), part(message.content, "file")
    if isinstance(size := info.get("size"), int) and size > limit:
        return Unread(name, "too_large")
    address = MXC.fullmatch(string(sealed or message.content, "url"))
    if not address:
        return Unread(name, "failed")
    new, old = (f"{api}/download/{address[1]}" for api in MEDIA_APIS)
    try:
        content = await client.fetch(new, limit, DOWNLOAD_SECONDS)
    except Refused:
        content = await client.fetch(old, limit, DOWNLOAD_SECONDS)
    if len(content) > limit:
        return Unread(name, "too_large")
    if sealed:
        secrets = sealed["key"]["k"], sealed["hashes"]["sha256"], sealed["iv"]
        content = await asyncio.to_thread(attachments.decrypt_attachment, content, *secrets)
    mime = string(info, "mimetype").partition(";")[0] or mimetypes.guess_type(name)[0]
    return File(name, mime or ANY, content)


async def upload(client: Client, file: File, *, encrypted: bool) -> Json:
    """Upload a file, and return the content of a message that shows it."""
    data, keys = file.content, None
    if encrypted:
        data, keys = await asyncio.to_thread(attachments.encrypt_attachment, data)
    try:
        stored = await client.call(
            "POST",
            "/_matrix/media/v3/upload",
            seconds=UPLOAD_SECONDS,
            data=io.BytesIO(data),
            headers={"Content-Type": ANY if encrypted else file.mime or ANY},
        )
    except Barred as error:
        if error.code == "M_RESOURCE_LIMIT_EXCEEDED":  # A quota for files lets texts through.
            raise Refused(403, str(error)) from None
        raise
    address = {"url": expected(stored, "content_uri")}
    return _describe(file) | ({"file": keys | address} if keys else address)


async def upload_limit(client: Client) -> float:
    """Ask the server for the size of the largest file that it takes, in bytes."""
    for api in MEDIA_APIS:
        with contextlib.suppress(Refused):
            config = await client.call("GET", f"{api}/config")
            return float(config.get("m.upload.size") or "inf")
    return float("inf")


def _describe(file: File) -> Json:
    kinds = {"audio": "m.audio", "video": "m.video"}
    kind = "m.image" if file.mime in PICTURES else kinds.get(file.mime.partition("/")[0], "m.file")
    info: Json = {"mimetype": file.mime or ANY, "size": len(file.content)}
    if not file.voice_ms:
        return plain(file.name, kind) | {"info": info}
    duration = {"duration": file.voice_ms}
    voice = {"org.matrix.msc3245.voice": {}, "org.matrix.msc1767.audio": duration}
    return plain(file.name, "m.audio") | {"info": info | duration} | voice

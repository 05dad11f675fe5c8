"""Reads what a Telegram message says and carries, who said it, and to whom."""

import re
from collections.abc import Iterable
from typing import Any

from sensorkit import Json, Person
from sensorkit.catalogue import Catalogue
from sensorkit.messenger import Attachment
from telegram_sensor.rich import Markdown, files_in, nodes

COMMAND = re.compile(r"(/\w+)@(\w+)")
# Telegram sends this when a chat is opened, with the code of a t.me/BOT?start=CODE link.
START = re.compile(r"/start(?: +(\S+))?", re.IGNORECASE)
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


def name_of(who: Json) -> str:
    """Return the name of a user or a chat."""
    return who.get("title") or f"{who.get('first_name', '')} {who.get('last_name', '')}".strip()


def speaker(message: Json) -> tuple[int, str]:
    """Return the sender's id and name. An anonymous admin speaks as the group."""
    who = message.get("sender_chat") or message["from"]
    return who["id"], message.get("author_signature") or name_of(who)


def author(message: Json) -> str:
    """Return who wrote it, also if someone else forwarded it."""
    if origin := message.get("forward_origin") or message.get("origin"):
        who = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat") or {}
        return origin.get("sender_user_name") or name_of(who)
    return speaker(message)[1] if message.keys() & {"from", "sender_chat"} else ""


def replied_to(message: Json) -> Json:
    """Return the message replied to, if any, but not a topic's opening, which all claim."""
    parent: Json = message.get("reply_to_message") or {}
    return {} if "forum_topic_created" in parent else parent


def addressed(message: Json, me: Json) -> tuple[str, bool] | None:
    """Return the text without the bot's name, and whether that was in it. None if for another."""
    own = [piece for piece in _pieces(message) if _names(message, piece, me)]
    bare = _written(message, own, marked=False)
    if not bare.startswith("/"):
        return _written(message, own, marked=True), bool(own)
    # A command stays free of Markdown: it is often pasted with the formatting of its source.
    if suffixed := COMMAND.match(bare):
        if suffixed[2].lower() != me["username"].lower():
            return None
        bare = suffixed[1] + bare[suffixed.end() :]
    if start := START.fullmatch(bare):
        bare = f"/pair {start[1]}" if start[1] else "/help"
    return bare, bool(own or suffixed)


def mentioned(message: Json, me: Json) -> list[Person]:
    """List the others whom it mentions. Telegram does not say whose a username is."""
    people = []
    for piece in (each for each in _pieces(message) if not _names(message, each, me)):
        if piece.get("type") == "text_mention":
            people.append(Person(str(piece["user"]["id"]), name_of(piece["user"])))
        elif piece.get("type") == "mention":
            people.append(Person("", _username(message, piece)))
    return people


def text_of(message: Json) -> str:
    return _written(message, [], marked=True)


def described(message: Json, words: Catalogue) -> str:
    """Put a message of a kind that has no text into words. Empty for any other."""
    if sticker := message.get("sticker"):
        return words("sticker", emoji=sticker.get("emoji", ""))
    if place := message.get("location"):
        venue = message.get("venue") or {}
        where = f"{place['latitude']}, {place['longitude']}"
        parts = (venue.get("title"), venue.get("address"), where)
        return words("location", place="; ".join(filter(None, parts)))
    if contact := message.get("contact"):
        return words("contact", name=name_of(contact), phone=contact["phone_number"])
    if poll := message.get("poll"):
        options = " / ".join(option["text"] for option in poll["options"])
        return words("poll", question=poll["question"], options=options)
    return ""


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


def _pieces(message: Json) -> Iterable[Json]:
    return nodes(message["rich_message"]) if "rich_message" in message else _entities(message)


def _entities(message: Json) -> list[Json]:
    return message.get("entities") or message.get("caption_entities") or []


def _encoded(message: Json) -> bytes:
    text: str = message.get("text") or message.get("caption") or ""
    return text.encode("utf-16-le", "surrogatepass")


def _bounds(entity: Json) -> tuple[int, int]:
    return 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])


def _names(message: Json, piece: Json, me: Json) -> bool:
    """Return whether an entity, or an object of a rich message, mentions the bot."""
    if piece.get("type") == "text_mention":
        return bool(piece["user"]["id"] == me["id"])
    is_mention = piece.get("type") == "mention"
    return is_mention and _username(message, piece).lower() == me["username"].lower()


def _username(message: Json, piece: Json) -> str:
    if not (name := piece.get("username")):
        name = _encoded(message)[slice(*_bounds(piece))].decode("utf-16-le", "replace")
    return str(name).removeprefix("@")


def _written(message: Json, dropped: list[Json], *, marked: bool) -> str:
    """Return the text without the `dropped` pieces, and if `marked`, as Markdown."""
    if rich := message.get("rich_message"):
        return Markdown(dropped.__contains__, marked=marked).blocks(rich["blocks"]).strip()
    return _rewritten(message, dropped, _entities(message) if marked else []).strip()


def _rewritten(message: Json, dropped: list[Json], marked: list[Json]) -> str:
    """Write links, code and struck-out text as Markdown. Other formatting means too little."""
    encoded, parts, done = _encoded(message), [], 0
    forms = [(entity, "") for entity in dropped] + [(entity, _form(entity)) for entity in marked]
    for entity, form in sorted(forms, key=lambda pair: pair[0]["offset"]):
        start, end = _bounds(entity)
        if start >= done and (form or entity in dropped):
            before, inner = encoded[done:start], encoded[start:end]
            parts.append(before.decode("utf-16-le", "replace"))
            values = {"url": entity.get("url"), "language": entity.get("language", "")}
            parts.append(form.format(inner.decode("utf-16-le", "replace"), **values))
            done = end
    return "".join(parts) + encoded[done:].decode("utf-16-le", "replace")


def _form(entity: Json) -> str:
    forms = {"text_link": "[{}]({url})", "code": "`{}`", "pre": "\n```{language}\n{}\n```\n"}
    return (forms | {"strikethrough": "~~{}~~"}).get(entity["type"], "")

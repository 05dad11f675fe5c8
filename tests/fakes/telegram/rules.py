"""What Telegram refuses in a message, and in which words."""

import itertools
import re
from urllib.parse import urlsplit

STYLES = {"bold", "italic", "underline", "strikethrough", "spoiler"}
CODE = {"code", "pre"}
KINDS = STYLES | CODE | {"blockquote", "text_link", "url", "bot_command", "mention", "text_mention"}
MENTION = re.compile(r"(?<!\w)(@[A-Za-z]\w{3,31})", re.ASCII)


class Refusal(Exception):
    def __init__(self, code, description, **parameters):
        self.code = code
        self.body = {"ok": False, "error_code": code, "description": description}
        if parameters:
            self.body["parameters"] = parameters


def bad(reason, **parameters):
    return Refusal(400, f"Bad Request: {reason}", **parameters)


def flood(seconds):
    return Refusal(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)


def units(text):
    return len(text.encode("utf-16-le")) // 2


def covered(text, entity):
    start = 2 * entity["offset"]
    return text.encode("utf-16-le")[start : start + 2 * entity["length"]].decode("utf-16-le")


def pinged(text, entities):
    """Whom a message notifies: Telegram finds @names by itself, except in code."""
    code = [range(e["offset"], e["offset"] + e["length"]) for e in entities if e["type"] in CODE]
    names = [
        found[1]
        for found in MENTION.finditer(text)
        if not any(units(text[: found.start()]) in span for span in code)
    ]
    names += [str(e["user"]["id"]) for e in entities if e["type"] == "text_mention"]
    return names + [e["url"] for e in entities if e.get("url", "").startswith("tg://user")]


def check_text(text, entities, limit=4096):
    """Where Telegram would silently drop an entity, this refuses it, so that a test notices."""
    if not text.strip():
        raise bad("message text is empty")
    if units(text) > limit:
        raise bad("message is too long" if limit == 4096 else "message caption is too long")
    if len(entities) > 100 or sum(len(e.get("url", "").encode()) for e in entities) > 9000:
        raise bad("ENTITIES_TOO_LONG")
    for entity in entities:
        _check_entity(text, entity)
    ordered = sorted(entities, key=lambda e: (e["offset"], -e["length"], e["type"] != "blockquote"))
    for outer, inner in itertools.combinations(ordered, 2):
        end = outer["offset"] + outer["length"]
        if inner["offset"] < end and (
            inner["offset"] + inner["length"] > end or not _may_nest(outer["type"], inner["type"])
        ):
            raise bad(f"can't parse entities: {inner['type']} can't be in {outer['type']}")


def _check_entity(text, entity):
    if entity["type"] not in KINDS:
        raise bad("can't parse MessageEntity: Unsupported type specified")
    start, length = entity["offset"], entity["length"]
    if start < 0 or length <= 0 or start + length > units(text):
        raise bad(f"entity beginning at UTF-16 offset {start} ends after the end of the text")
    try:
        covered(text, entity)
    except UnicodeDecodeError:
        raise bad("entity begins or ends in a middle of a UTF-16 symbol") from None
    if entity["type"] == "text_link":
        url = urlsplit(entity["url"])
        if url.scheme != "tg" and not (url.scheme in ("http", "https") and "." in url.netloc):
            raise bad(f"entity URL '{entity['url']}' is invalid: Wrong HTTP URL")


def _may_nest(outer, inner):
    if "blockquote" in (outer, inner):
        return inner != "blockquote" and outer not in CODE
    return not {outer, inner} & CODE and bool({outer, inner} & STYLES)


def check_keyboard(markup):
    rows = markup["inline_keyboard"]
    if sum(map(len, rows)) > 100 or any(len(row) > 8 for row in rows):
        raise bad("reply markup is too long")
    for button in itertools.chain(*rows):
        if not button["text"].strip():
            raise bad("text buttons must have a text")
        if not 1 <= len(button["callback_data"].encode()) <= 64:
            raise bad("BUTTON_DATA_INVALID")


def check_upload(kind, content):
    if not content:
        raise bad("file must be non-empty")
    if len(content) > 50 << 20:
        raise Refusal(413, "Request Entity Too Large")
    if kind == "photo" and len(content) > 10 << 20:
        raise bad(f"file of size {len(content)} bytes is too big for a photo")
    if kind == "photo" and not content.startswith((b"\x89PNG", b"\xff\xd8\xff", b"RIFF")):
        raise bad("IMAGE_PROCESS_FAILED")
    if kind == "voice" and not content.startswith(b"OggS"):
        raise bad("wrong type of the voice note")


def check_commands(commands):
    if len(commands) > 100:
        raise bad("BOT_COMMANDS_TOO_MUCH")
    for command in commands:
        if not re.fullmatch(r"[a-z0-9_]{1,32}", command["command"]):
            raise bad("BOT_COMMAND_INVALID")
        if not 1 <= len(command["description"]) <= 256:
            raise bad("BOT_COMMAND_DESCRIPTION_INVALID")

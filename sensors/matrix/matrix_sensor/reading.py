"""Reads what a message says. The sender's client wrote its content, so no type is trusted."""

import itertools
import re
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import unquote

from sensorkit import Json
from sensorkit.messenger import Attachment

# Our replies are m.text, because a notice rings no phone. This mark tells other bots instead.
AUTOMATED = "org.matrix.msc1767.automated"
MEDIA = ("m.image", "m.audio", "m.video", "m.file")
WORDS = ("m.text", "m.emote", "m.notice", "m.location")
PILL = re.compile(r"""<a href=["']https://matrix\.to/#/([^"'?]+)[^>]{0,300}>([^<]*)</a>""")
FALLBACK = re.compile(r"\A<mx-reply>.*</mx-reply>", re.DOTALL)
BANG = re.compile(r"^([ \t]*)[!！]([\w-]+)(?=\s|$)", re.MULTILINE)
LONGEST_ID = 255


def part(content: object, *path: str) -> Json:
    for name in path:
        content = content.get(name) if isinstance(content, dict) else None
    return content if isinstance(content, dict) else {}


def string(content: Json, name: str) -> str:
    value = content.get(name)
    return value if isinstance(value, str) else ""


@dataclass(frozen=True)
class Message:
    content: Json

    @classmethod
    def of(cls, event: Json) -> "Message":
        content = part(event, "content")
        return cls(content | {"msgtype": "m.sticker"} if event["type"] == "m.sticker" else content)

    @property
    def kind(self) -> str:
        return string(self.content, "msgtype")

    @property
    def is_amendment(self) -> bool:
        """Say whether it is an edit or a reaction, which an encrypted event shows too."""
        return self._relation.get("rel_type") in ("m.replace", "m.annotation", "m.reference")

    @property
    def replaces(self) -> str | None:
        """Give the message of which it is an edit."""
        return _id(self._relation) if self._relation.get("rel_type") == "m.replace" else None

    @property
    def new_version(self) -> "Message":
        """Give what an edit makes of its message."""
        return Message(part(self.content, "m.new_content"))

    @property
    def is_from_a_person(self) -> bool:
        """Say whether a person wrote it, and has not deleted it, which leaves it no kind."""
        silent = self.kind in ("", "m.notice", "m.key.verification.request")
        return not (silent or self.is_amendment or self.content.get(AUTOMATED))

    @property
    def thread(self) -> str | None:
        return _id(self._relation) if self._relation.get("rel_type") == "m.thread" else None

    @property
    def reply_to(self) -> str | None:
        """Give the message replied to, but not one that clients point at unasked in a thread."""
        chosen = not self._relation.get("is_falling_back")
        return _id(part(self._relation, "m.in_reply_to")) if chosen else None

    @property
    def attachment(self) -> str | None:
        """Give its file's name, if there is more to the message than words."""
        if self.kind in WORDS:
            return None
        body = string(self.content, "body") if self.kind in (*MEDIA, "m.sticker") else ""
        return (string(self.content, "filename") or body or self.kind)[:200]

    @property
    def text(self) -> str:
        body = string(self.content, "body")
        if self.kind in (*MEDIA, "m.sticker") and string(self.content, "filename") in ("", body):
            return ""
        if "m.in_reply_to" in self._relation and body.startswith(("> <@", "> * <@")):
            lines = itertools.dropwhile(lambda line: line.startswith(">"), body.split("\n"))
            body = "\n".join(lines)  # Older clients copy what is replied to into the body.
        return f"{body}\n{string(self.content, 'geo_uri')}".strip()

    def files(self, event_id: str) -> list[Attachment]:
        name, key = self.attachment, event_id if self.kind in MEDIA else ""
        return [Attachment(self.kind, name, key, event_id, source=self)] if name else []

    @property
    def mentioned(self) -> list[str]:
        listed = part(self.content, "m.mentions").get("user_ids")
        html = FALLBACK.sub("", string(self.content, "formatted_body"))
        pills = [unquote(target) for target, _ in PILL.findall(html)]
        return (
            [*(each for each in listed if isinstance(each, str)), *pills]
            if isinstance(listed, list)
            else pills
        )

    def mentions(self, user_id: str) -> bool:
        typed = re.search(rf"{re.escape(user_id)}(?![.:-]?\w)", self.text)
        return bool(typed) or user_id in self.mentioned

    def text_for(self, user_id: str, name: str) -> str:
        """Return the text without an opening mention, so that `Bot: /new` is a command."""
        if not self.mentions(user_id):
            return self.text
        names = sorted({user_id, name, *self._labels(user_id)} - {""}, key=len, reverse=True)
        opening = rf"\A@?({'|'.join(map(re.escape, names))})([:,：，]\s*|\s+)(?=\S)"
        return re.sub(opening, "", self.text)

    @property
    def _relation(self) -> Json:
        return part(self.content, "m.relates_to")

    def _labels(self, user_id: str) -> list[str]:
        html = FALLBACK.sub("", string(self.content, "formatted_body"))
        return [label for target, label in PILL.findall(html) if unquote(target) == user_id]


def with_slashes(text: str, commands: Collection[str]) -> str:
    """Read `!new` as `/new`, since Element keeps a leading slash for commands of its own."""
    first = BANG.match(text)
    if not first or first[2].lower() not in commands:
        return text
    every_line = all(BANG.match(line) for line in text.splitlines() if line.strip())
    return BANG.sub(r"\1/\2", text, count=0 if every_line else 1)


def _id(relation: Json) -> str | None:
    event_id = string(relation, "event_id")
    return event_id if re.fullmatch(rf"\$[!-~]{{1,{LONGEST_ID}}}", event_id) else None

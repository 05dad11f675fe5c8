"""Reads what a Feishu message says and carries, whether it is an event or is read back."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

from sensorkit import Json, Origin
from sensorkit.catalogue import Catalogue
from sensorkit.messenger import Attachment, Incoming, Quoted

MENTION = re.compile(r"(@_user_\d+|@_all\b)( ?)")
DOWNLOADABLE = {"image", "file", "audio", "media"}
CALENDAR_EVENTS = {"share_calendar_event", "calendar", "general_calendar"}
# Whoever passes one of these on need not have written it.
PASSED_ON = {"merge_forward", "interactive", "todo", "vote", "video_chat", *CALENDAR_EVENTS}
CARD_TEXTS = {"markdown", "lark_md", "plain_text", "text", "a", "md"}


@dataclass
class Content:
    text: str = ""
    attachments: list[Attachment] = field(default_factory=list)

    @property
    def outline(self) -> str:
        """Give the text, or else the names of what stands in its place."""
        return self.text or " ".join(f"[{each.name}]" for each in self.attachments)

    @property
    def files(self) -> list[Attachment]:
        """List what another message may bring along. A recording would pass for its words."""
        return [each for each in self.attachments if each.key and each.kind != "audio"]


def seconds_of(stamp: object) -> float | None:
    """Convert a timestamp of milliseconds, or a press's of microseconds. None for no time."""
    digits = str(stamp)
    if not (digits.isdecimal() and len(digits) < 20 and (count := int(digits))):
        return None
    return count / (1e6 if count > 1e14 else 1e3)


def mentioned(mentions: Sequence[Json] | None) -> Iterator[tuple[str, str, str]]:
    """Yield the placeholder, id and name of each. An event gives several ids, a read only one."""
    for mention in mentions or ():
        ids = mention["id"]
        yield mention["key"], ids if isinstance(ids, str) else ids["open_id"], mention["name"]


class Reading:
    """Reads one message, without the mention of `own_id`. Its files belong to `message_id`."""

    def __init__(
        self,
        message_id: str,
        mentions: Sequence[Json] | None,
        own_id: str,
        words: Catalogue,
        timezone: str,
    ) -> None:
        self._message_id = message_id
        self._words = words
        self._timezone = timezone
        self._attachments: list[Attachment] = []
        self._names: dict[str, str | None] = {"@_all": "all"}
        for key, open_id, name in mentioned(mentions):
            self._names[key] = self._names[open_id] = None if open_id == own_id else name

    def content(self, kind: str, body: str) -> Content:
        try:
            text = self._text(kind, json.loads(body))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            text = ""
            self._attachments.append(Attachment(kind, self._words("of_kind", kind=kind)))
        words = text
        for each in self._attachments:
            words = words.replace(f"[{each.name}]", "")
        # Pictures with no words between them wait for their text like a picture alone.
        return Content(text.strip() if words.strip() else "", self._attachments)

    def as_talk(self, origin: Origin, kind: str, body: str, parent: str | None) -> Incoming:
        """Read a message on which no call is spent. A forward is only named."""
        content = self.content(kind, body)
        if kind in PASSED_ON:
            return Incoming(origin, "", quotes=[Quoted("", content.outline)])
        parent = None if origin.thread_id else parent  # A topic's messages all name its first.
        return Incoming(origin, content.text, content.attachments, parent, keepable=content.files)

    def _text(self, kind: str, content: Json) -> str:
        match kind:
            case "text":
                return MENTION.sub(self._by_name, content["text"])
            case "post":
                return self._post(content)
            case "interactive":
                return "\n".join(filter(None, [content.get("title"), *_card_texts(content)]))
            case "location":
                return self._words("location", **content)
            case "todo":
                task = content["summary"]
                title = task if isinstance(task, str) else self._post(task).strip()
                return self._shared("task", title, due=content.get("due_time"))
            case "vote":
                options = (f"- {option}" for option in content.get("options") or ())
                return "\n".join([self._shared("poll", content["topic"]), *options])
            case "video_chat":
                return self._shared("meeting", content["topic"], start=content.get("start_time"))
            case _ if kind in CALENDAR_EVENTS:
                start, end = content.get("start_time"), content.get("end_time")
                return self._shared("event", content.get("summary") or "", start=start, end=end)
        return self._attach(kind, content)

    def _post(self, content: Json) -> str:
        # Some clients wrap a post in the name of its language. Its files stand beside that.
        wrapped = (each for each in content.values() if isinstance(each, dict))
        post = content if "content" in content else next(wrapped, content)
        for file in content.get("files") or ():
            self._attach("folder" if file.get("is_folder") is True else "file", file)
        rows = post.get("content") or post.get("content_v2") or ()
        lines = ("".join(map(self._element, row)) for row in rows)
        return "\n".join([post.get("title") or "", *lines])

    def _shared(self, what: str, title: str, **stamps: object) -> str:
        times = {
            name: datetime.fromtimestamp(at, ZoneInfo(self._timezone)).isoformat(" ", "minutes")
            for name, stamp in stamps.items()
            if (at := seconds_of(stamp))
        }
        lines = (self._words(f"shared_{name}", time=time) for name, time in times.items())
        return "\n".join([self._words(f"shared_{what}", title=title), *lines])

    def _by_name(self, found: re.Match[str]) -> str:
        name = self._names.get(found[1], found[1].removeprefix("@"))
        return "" if name is None else f"@{name}{found[2]}"

    def _element(self, part: Json) -> str:
        text: str = part.get("text") or ""
        if "lineThrough" in (part.get("style") or ()) and (struck := text.strip()):
            text = text.replace(struck, f"~~{struck}~~")
        match tag := part.get("tag", ""):
            case "a":
                href = part.get("href", "")
                return f"[{text}]({href})" if text and text != href else str(href)
            case "at":
                name = self._names.get(part.get("user_id", ""), part.get("user_name", ""))
                return "" if name is None else f"@{name}"
            case "code_block":
                fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
                language = (part.get("language") or "").lower()
                return f"\n{fence}{language}\n{text.rstrip()}\n{fence}\n"
            case "emotion":
                return f"[{part.get('emoji_type', '')}]"
            case "hr":
                return "\n---\n"
            case "text" | "md":
                return text
        return text or self._attach("image" if tag == "img" else tag, part)

    def _attach(self, kind: str, part: Json) -> str:
        """Add an attachment, and return the mark of its place, which bears its file's name."""
        key = part.get("image_key" if kind == "image" else "file_key")
        if kind in DOWNLOADABLE and key and isinstance(key, str):
            stem = {"image": "picture", "audio": "voice", "media": "video"}.get(kind, kind)
            unnamed = f"{stem}-{hashlib.sha256(key.encode()).hexdigest()[:6]}"
        else:
            key, unnamed = "", self._words("of_kind", kind=kind)
        name = part.get("file_name") or unnamed
        self._attachments.append(Attachment(kind, name, key, self._message_id))
        return f"[{name}]"


def _card_texts(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        text = node.get("content") or node.get("text")
        if node.get("tag") in CARD_TEXTS and isinstance(text, str):
            yield text
        node = list(node.values())
    if isinstance(node, list):
        for inner in node:
            yield from _card_texts(inner)

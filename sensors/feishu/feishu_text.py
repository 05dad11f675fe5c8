"""What a Feishu message says, as text for the agent."""

import json
import re
from typing import Any

from sensorkit.catalogue import Catalogue

Json = dict[str, Any]

MENTION = re.compile(r"(@_user_\d+|@_all\b)( ?)")


def text_of(message: Json, own_id: str, words: Catalogue) -> str:
    """The bot's own mention is left out, so that `@bot /new` is a command."""
    kind = message.get("message_type", "")
    names: dict[str, str | None] = {"@_all": "all"}
    for mention in message.get("mentions") or ():
        open_id = mention["id"]["open_id"]
        names[mention["key"]] = names[open_id] = None if open_id == own_id else mention["name"]
    try:
        text = _read(kind, json.loads(message["content"]), names, words)
    except (ValueError, LookupError, TypeError, AttributeError):
        text = words("unreadable", kind=kind)
    return text.strip() or words("only_mention")


def _read(kind: str, content: Json, names: dict[str, str | None], words: Catalogue) -> str:
    def by_name(found: re.Match[str]) -> str:
        name = names.get(found[1], found[1].removeprefix("@"))
        return "" if name is None else f"@{name}{found[2]}"

    match kind:
        case "text":
            return MENTION.sub(by_name, content["text"])
        case "post":
            # Some clients wrap a post in the name of its language.
            post = content if "content" in content else next(iter(content.values()), {})
            rows = (
                "".join(_element(part, names, words) for part in row) for row in post["content"]
            )
            return "\n".join([post.get("title") or "", *rows])
        case "image":
            return words("unreadable_picture")
        case "file":
            return words("unreadable_file", name=content["file_name"])
    return words("unreadable", kind=kind)


def _element(part: Json, names: dict[str, str | None], words: Catalogue) -> str:
    text: str = part.get("text") or ""
    match part.get("tag"):
        case "a":
            href = part.get("href", "")
            return f"[{text}]({href})" if text and text != href else str(href)
        case "at":
            name = names.get(part.get("user_id", ""), part.get("user_name", ""))
            return "" if name is None else f"@{name}"
        case "code_block":
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            language = (part.get("language") or "").lower()
            return f"\n{fence}{language}\n{text.rstrip()}\n{fence}\n"
        case "img":
            return words("unreadable_picture")
        case "emotion":
            return f"[{part.get('emoji_type', '')}]"
        case "hr":
            return "\n---\n"
        case "text" | "md":
            return text
    return text or words("unreadable", kind=part.get("tag"))

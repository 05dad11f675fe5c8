"""Markdown as Feishu's cards, and as plain text for when a card is refused."""

import json
import re

from sensorkit.markdown import Room, replace_outside_code, split

# Feishu takes 30 KB. The rest is for the card's frame and the request's other fields.
CARD_BYTES = 28_000
CARD_TABLES = 3

# Cards act on tags such as <at> and <font>, and swallow others; only <br> is harmless and useful.
# A picture that was not uploaded to Feishu gets the whole card refused, so it becomes a link.
ACTIVE = re.compile(r"\\?<(?!br ?/?>)(?=/?[a-z][\w-]*(?:[\s/>]|$))|!\[\]?", re.IGNORECASE)
INERT = {"![": "[", "![]": "[image]"}
MENTION = re.compile(r"<(?=\s*/?\s*at\b)", re.IGNORECASE)


def pieces(markdown: str) -> list[str]:
    return split(markdown, Room(CARD_BYTES, _bytes_in_request, CARD_TABLES))


def card(markdown: str) -> dict[str, object]:
    inert = replace_outside_code(ACTIVE, lambda found: INERT.get(found, "&#60;"), markdown)
    element = {"tag": "markdown", "content": _without_mentions(inert)}
    return {"schema": "2.0", "config": {"width_mode": "fill"}, "body": {"elements": [element]}}


def plain(markdown: str) -> dict[str, object]:
    return {"text": _without_mentions(markdown)}


def _without_mentions(text: str) -> str:
    """Break the tag with a space of no width, where an entity would be shown as it is written."""
    return MENTION.sub("<\u200b", text)


def _bytes_in_request(markdown: str) -> int:
    """At most this, once made inert and escaped twice: a card is JSON within a JSON string."""
    escaped = json.dumps(json.dumps(markdown, ensure_ascii=False), ensure_ascii=False)
    quotes = len(r'"\"\""')
    return len(escaped.encode()) - quotes + 4 * (markdown.count("<") + markdown.count("!"))

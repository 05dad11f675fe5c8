"""Carries a delivery's mentions through the cutting and rendering of its Markdown.

Each becomes one mark, which nothing can cut in two or read as markup. The sensor puts the
platform's own form in its place last of all.
"""

import re
from collections.abc import Callable, Sequence

from sensorkit.messages import Delivery, Mention

MARK = re.compile("([\ufdd8-\ufdef])")  # Not characters, so no text has them by right.
FIRST_MARK, MOST = 0xFDD8, 24


def marked(delivery: Delivery) -> str:
    """Return its text, with a mark in place of each mention."""
    text = MARK.sub("\ufffd", delivery.text)
    for number, mention in reversed(list(enumerate(delivery.mentions[:MOST]))):
        end = mention.offset + len(mention.text)
        text = f"{text[: mention.offset]}{chr(FIRST_MARK + number)}{text[end:]}"
    return text


def mention_at(mark: str, mentions: Sequence[Mention]) -> Mention | None:
    number = ord(mark) - FIRST_MARK
    return mentions[number] if number < len(mentions) else None


def mentions_in(text: str, mentions: Sequence[Mention]) -> list[Mention]:
    """List those whose marks are in a piece of the marked text."""
    return list(filter(None, (mention_at(mark, mentions) for mark in MARK.findall(text))))


def unmarked(
    text: str, mentions: Sequence[Mention], form: Callable[[Mention], str] = lambda each: each.text
) -> str:
    """Put each mention's `form` in place of its mark: by default the words that stood there."""
    return MARK.sub(lambda m: form(it) if (it := mention_at(m[0], mentions)) else "\ufffd", text)

"""Rewords a message that an organisation's audit has refused for its contact or identity data.

Each change can be seen, and the message says what it was. No other figure is ever touched. The
audit sees through full-width and zero-width characters.
"""

import html
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from feishu_sensor import cards
from sensorkit import Delivery, Json
from sensorkit.catalogue import Catalogue
from sensorkit.messenger import Refused

REFUSED = 230028
SHOWN = ("content", "text", "label")  # The keys of what people read. A command is never changed.
HALF_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x3000: 0x20}

MAIL_LINK = re.compile(r"\[([^\[\]\n]{1,300})\]\((?:mailto|tel):([^)\s]{1,300})\)", re.IGNORECASE)
AT_SIGN = re.compile(r"(?<=[^\s/(])[@＠](?=[a-z0-9\u200b.-]{1,250}\.[a-z]{2})", re.IGNORECASE)
ADDRESS = re.compile(r"[\w.+%\u200b-]{1,64}\[at\][\w.\u200b-]{0,250}\w", re.ASCII)
# Digits within a word or a longer number, or with a currency or a unit, are something else.
ALONE = (
    r"(?<![\w#$¥￥€£])(?<!\d[.-])(?P<number>{})(?!\w|[.-]\d)"
    r"(?! ?(?:[%元万亿股]|[美欧日港][元币]|字节|(?:usd|cny|rmb|eur|yuan|dollars|bytes)\b))"
)
PHONE = re.compile(
    ALONE.format(
        r"(?:\+?86[ -]?)?1[3-9]\d(?:[ -]?\d{4}){2}"  # A mobile in mainland China.
        r"|0\d{2,3}[ -]\d{3,4}[ -]?\d{4}|[48]00[ -]\d{3}[ -]?\d{4}"  # A landline, a hotline.
        r"|\+\d(?:[ ()-]{0,2}\d){9,14}"
    ),
    re.ASCII | re.IGNORECASE,
)
# Only the word before it tells one of these from any other figure.
NAMED_PHONE = re.compile(
    r"(?:\b(?:hotline|phone|tel|call|dial)|热线|电话|客服|致电|拨打)(?: is|[是为])?[ .:*`]{0,6}"
    + ALONE.format(r"9[56]\d{3}|[48]00\d{7}|0\d{9,11}"),
    re.ASCII | re.IGNORECASE,
)
# A resident's card: a region, a date of birth, and four more.
IDENTITY = re.compile(
    ALONE.format(r"[1-8]\d{5}(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01])\d{3}[\dx]"),
    re.ASCII | re.IGNORECASE,
)


@dataclass
class Audit:
    """How far one message may be reworded, and what has been hidden of it so far."""

    may_spell: bool = True
    may_hide: bool = True
    is_kept: bool = False  # The gateway keeps its original.
    chat: str = ""  # At whose pace it is tried.
    refusals: dict[str, Refused] = field(default_factory=dict)  # By call.
    hidden: set[str] = field(default_factory=set)  # The names of texts, one for each kind.

    @classmethod
    def of(cls, delivery: Delivery) -> "Audit":
        """Hide nothing that a person is asked to decide on, and show an approval's exact call."""
        is_approval = any(each.command.startswith("/approve ") for each in delivery.buttons)
        may_hide = not (delivery.buttons or delivery.field)
        return cls(not is_approval, may_hide, is_kept=True, chat=delivery.target.chat_id)


def rewordings(content: Json, audit: Audit, words: Catalogue) -> Iterator[tuple[Json, list[str]]]:
    """Yield versions of a card or a text that give ever less away, with what each hides."""
    remarks: list[str] = []
    hidden: list[str] = []
    if audit.may_spell and (spelled := _each_text(_spell_addresses, content)) != content:
        content, remarks = spelled, [words("audit_spelled")]
        yield _remarked(content, remarks), []
    for kind, step in HIDING.items() if audit.may_hide else ():
        if (reworded := _each_text(step, content)) != content:
            content, hidden = reworded, [*hidden, kind]
            where = [words("audit_kept")] if audit.is_kept else []
            yield _remarked(content, [*remarks, withheld(hidden, words), *where]), hidden


def withheld(kinds: list[str], words: Catalogue) -> str:
    """Say which kinds of data were hidden."""
    return words("audit_withheld", what=words("audit_and").join(map(words, kinds)))


def may_refuse(content: Json) -> bool:
    """Say whether it shows contact or identity data."""
    return any(
        _each_text(step, content) != content for step in (_spell_addresses, *HIDING.values())
    )


def _spell_addresses(text: str) -> str:
    def unlinked(link: re.Match[str]) -> str:
        return link[1] if link[2] in link[1] else f"{link[1]}: {link[2]}"

    return AT_SIGN.sub("[at]", MAIL_LINK.sub(unlinked, text))


def _mask_phones(text: str) -> str:
    return _mask(NAMED_PHONE, _mask(PHONE, text, slice(-8, -4)), slice(-8, None))


def _mask(numbers: re.Pattern[str], text: str, digits: slice) -> str:
    """Put an x for those `digits` of each number, whether they are full-width or not."""
    letters = list(text)
    for found in numbers.finditer(text.translate(HALF_WIDTH)):
        for place in [at for at in range(*found.span("number")) if text[at].isalnum()][digits]:
            letters[place] = "x"
    return "".join(letters)


HIDING: dict[str, Callable[[str], str]] = {
    "audit_phones": _mask_phones,
    "audit_identities": partial(_mask, IDENTITY, digits=slice(None)),
    "audit_addresses": partial(ADDRESS.sub, "xxx[at]xxx"),
}


def _each_text(change: Callable[[str], str], node: Any, key: str = "") -> Any:
    if isinstance(node, dict):
        return {name: _each_text(change, inner, name) for name, inner in node.items()}
    if isinstance(node, list):
        return list(map(partial(_each_text, change), node))
    return change(node) if isinstance(node, str) and key in SHOWN else node


def _remarked(content: Json, remarks: list[str]) -> Json:
    remark = " ".join(remarks)
    if "body" not in content:
        text = {"text": f"{content['text']}\n\n{remark}"} if "text" in content else {}
        return content | text
    elements, config = content["body"]["elements"], content["config"]
    if "summary" in config:  # The old one may end within a number, which no step would then find.
        config = config | {"summary": cards.summary(html.unescape(elements[0]["content"]))}
    return content | {"config": config, "body": {"elements": [*elements, cards.note(remark)]}}

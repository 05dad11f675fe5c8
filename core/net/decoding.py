"""Decodes a page or a feed: by the charset that it declares, or else by a detector's answer."""

import asyncio
import codecs
import re
from pathlib import Path

from core.base.processes import run_script
from core.config.files import plain_text
from core.net.detector import WIDER, is_nearly

_DETECTOR = Path(__file__).with_name("detector.py")
_DETECTOR_SECONDS = 20
_DECLARATION = re.compile(
    rb"""<(?:meta|\?xml)\s[^<>]{0,200}?(?:charset|encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE
)
# Not Latin-1, which servers send as a default; nor codecs such as punycode, which are quadratic.
_BELIEVED = re.compile(r"gb|big5|cp|iso(?!8859-1$)|euc|koi8|tis|mac")


async def page_text(raw: bytes, declared: str | None = None) -> str | None:
    """Give the text, or None for binary data. `declared` is the charset in the headers."""
    if b"\0" in raw[:8192] or raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        try:
            return await asyncio.to_thread(plain_text, raw)
        except UnicodeError:
            return None
    if not (codec := await asyncio.to_thread(_declared_codec, raw, declared)):
        codec = (await run_script(_DETECTOR, given=raw, seconds=_DETECTOR_SECONDS) or b"").decode()
    return await asyncio.to_thread(raw.decode, codec, "replace") if codec else None


def _declared_codec(raw: bytes, declared: str | None) -> str | None:
    """Pick UTF-8 or a declared charset, if it is right but for a few characters cut short."""
    inside = _DECLARATION.search(raw[:8192])
    named = list(filter(None, map(_codec, (declared, inside[1].decode() if inside else None))))
    # Other text is seldom valid UTF-8, so that goes first, but ISO-2022 is all ASCII.
    for codec in [*named, "utf-8"] if raw.isascii() else ["utf-8-sig", *named]:
        if is_nearly(raw, codec):
            return codec
    return None


def _codec(label: str | None) -> str | None:
    try:
        name = codecs.lookup(str(label).lower().removeprefix("x-")).name
    except (LookupError, ValueError):
        return None
    name = WIDER.get(name, name)
    return name if _BELIEVED.match(name) else None

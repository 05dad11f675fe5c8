"""Bytes to text, for files as editors really save them."""

import codecs

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),  # Before UTF-16, whose mark it begins with.
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def decode(raw: bytes) -> tuple[str, str]:
    """The text and its codec: `text.encode(codec)` is `raw` again, byte order mark included.

    Raises UnicodeError for anything that is not Unicode or Chinese Windows' GBK.
    """
    for mark, codec in _MARKS:
        if raw.startswith(mark):
            return raw.decode(codec), codec
    if b"\0" in raw:
        codec = "utf-16-le" if raw[1::2].count(0) > raw[::2].count(0) else "utf-16-be"
        text = raw.decode(codec)
        if "\0" in text or raw.count(0) < len(raw) // 20:
            raise UnicodeError("binary data")
        return text, codec
    try:
        return raw.decode(), "utf-8"
    except UnicodeDecodeError:
        text = raw.decode("gb18030")
    # Western accents often decode as GBK too, but into characters that Chinese text seldom has.
    wide = "".join(char for char in text if not char.isascii())
    if len(wide.encode("gb2312", "ignore")) // 2 < len(wide) * 0.6:
        raise UnicodeError("neither UTF-8 nor GBK")
    return text, "gb18030"


def plain_text(raw: bytes) -> str:
    """The text with no byte order mark, and every line ending as `\\n`."""
    text = decode(raw)[0].removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n")

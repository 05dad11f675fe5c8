"""The text of a .doc that lies outside its body, which anydoc does not read. See [MS-DOC]."""

import re
import struct
from collections.abc import Iterator

import olefile

# The runs of text, in the file's order. anydoc reads those with no name.
_STORIES = ("", "", "Headers and footers", "", "Comments", "", "Text boxes", "Text boxes")
_LENGTHS_AT, _PIECES_AT = 0x4C, 0x1A2
_NARROW = 1 << 30  # Marks a piece that has one byte for each character.


def side_texts(container: "olefile.OleFileIO[str]") -> Iterator[str]:
    main = container.openstream("WordDocument").read()
    if not container.exists(name := "1Table" if main[0xB] & 2 else "0Table"):
        return  # Word 95.
    start, size = struct.unpack_from("<II", main, _PIECES_AT)
    text = b"".join(_pieces(main, container.openstream(name).read()[start : start + size]))
    start = 0
    for story, length in zip(_STORIES, struct.unpack_from("<8I", main, _LENGTHS_AT), strict=True):
        words = text[start : (start := start + 2 * length)].decode("utf-16-le", "replace")
        words = re.sub("\x13[^\x13-\x15]*|[\0-\x1f]", " ", words)  # Fields' codes, and marks.
        if story and words.strip("0123456789/- "):
            yield f"[{story}: {' '.join(words.split())}]"


def _pieces(main: bytes, table: bytes) -> Iterator[bytes]:
    """Give all the document's text, as UTF-16."""
    start = 0
    while table[start : start + 1] == b"\1":  # Formatting comes first.
        start += 3 + int.from_bytes(table[start + 1 : start + 3], "little")
    table = table[start + 5 :]
    count = (len(table) - 4) // 12
    for piece in range(count):
        first, last = struct.unpack_from("<II", table, 4 * piece)
        (at,) = struct.unpack_from("<I", table, 4 * (count + 1) + 8 * piece + 2)
        if at & _NARROW:
            at = (at - _NARROW) // 2
            yield main[at : at + last - first].decode("cp1252", "replace").encode("utf-16-le")
        else:
            yield main[at : at + 2 * (last - first)]

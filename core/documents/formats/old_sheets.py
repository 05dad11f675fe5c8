"""Excel's .xls. anydoc leaves out whatever is hidden, so the file's records are unhidden first."""

import io
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import olefile

from core.documents.document import Cause, Part, Unreadable
from core.documents.formats.blocks import by_sheet
from core.documents.formats.number_formats import DATE_AND_TIME, EAST_ASIAN_DATES
from core.documents.formats.outline import hidden_note, not_shown, titled

# The records' numbers and layouts are those of [MS-XLS].
_PASSWORD, _OBJECT, _COLUMNS, _SHEET, _STYLE, _ROW = 0x2F, 0x5D, 0x7D, 0x85, 0xE0, 0x208
_TEXT, _CONTINUED = 0x1B6, 0x3C
_OBJECTS = {5: "chart", 8: "picture"}


@dataclass
class _Sheet:
    name: str = ""
    is_hidden: bool = False
    hidden_rows: int = 0
    hidden_columns: int = 0
    objects: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)


def old_sheet_parts(raw: bytes) -> Iterator[Part]:
    with olefile.OleFileIO(file := io.BytesIO(raw), write_mode=True) as container:
        records = bytearray(container.openstream("Workbook").read())
        sheets = _unhide(records)
        container.write_stream("Workbook", bytes(records))
        raw = file.getvalue()
    tables = by_sheet(raw, "xlsx", sheets[0].name if sheets else "")
    for sheet in sheets:
        marks = (not_shown(kind, count=count) for kind, count in sheet.objects.items())
        hidden = hidden_note(sheet.hidden_rows, sheet.hidden_columns)
        texts = [tables.pop(sheet.name, ""), hidden, *sheet.remarks, *marks]
        yield titled("sheet", sheet.name, texts, hidden=sheet.is_hidden)
    yield from (titled("sheet", name, [text]) for name, text in tables.items())


def _unhide(records: bytearray) -> list[_Sheet]:
    """Make all visible, and list the sheets with what was hidden or drawn in each."""
    sheets: dict[int, _Sheet] = {}  # By where their records begin.
    sheet, start, kind = _Sheet(), 0, 0
    while start + 4 <= len(records):
        sheet = sheets.get(start, sheet)
        previous, (kind, size) = kind, struct.unpack_from("<HH", records, start)
        body, start = memoryview(records)[start + 4 : start + 4 + size], start + 4 + size
        if kind == _PASSWORD:
            raise Unreadable(Cause.LOCKED)
        if kind == _SHEET:
            name = _string(body[7:])[: body[6]]
            found = _Sheet(" ".join(name.split()), bool(body[4] & 3))
            sheets[int.from_bytes(body[:4], "little")] = found
            found.objects.update(["chart"] * (body[5] == 2))  # A sheet that is only a chart.
            body[4] &= ~3
        elif kind == _ROW and body[12] & 0x20:
            sheet.hidden_rows += 1
            body[12] &= ~0x20
        elif kind == _COLUMNS and body[8] & 1:
            first, last = struct.unpack_from("<HH", body)
            sheet.hidden_columns += last - first + 1
            body[8] &= ~1
        elif kind == _STYLE and body[2] in EAST_ASIAN_DATES and not body[3]:
            body[2] = DATE_AND_TIME
        elif kind == _OBJECT and body[4] in _OBJECTS:
            sheet.objects[_OBJECTS[body[4]]] += 1
        elif kind == _CONTINUED and previous == _TEXT:
            sheet.remarks.append(f"[Comment or text box: {' '.join(_string(body).split())}]")
    return list(sheets.values())


def _string(field: memoryview) -> str:
    return bytes(field[1:]).decode("utf-16-le" if field[0] & 1 else "latin-1", "replace")

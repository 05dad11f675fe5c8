"""Reads a file as rows of cells: a spreadsheet, a CSV file, or the tables in a document."""

import csv
import io
import re
from collections.abc import Iterator

from core.base import file_kinds
from core.documents.document import Cause, Document, Table, Unreadable
from core.documents.formats.any_file import archive_of, convert
from core.documents.formats.package import Package
from core.documents.formats.sheets import MOST_CELLS, Workbook

_SEPARATORS = ",;\t"
_MARKDOWN_TABLE = re.compile(r"^(\| .* \|)\n\|(?: --- \|)+$((?:\n\| .* \|$)*)", re.MULTILINE)


def tables_in(raw: bytes, name: str) -> list[Table]:
    """Read the tables that have any cells. Raises as `convert` does."""
    if raw.startswith(file_kinds.ZIP) and "xl/workbook.xml" in (book := Package(archive_of(raw))):
        tables = list(Workbook(book).tables())
    elif (document := convert(raw, name)).kind == "text" and not name.lower().endswith(".md"):
        is_cut = any(part.lost for part in document.parts)
        tables = [Table("", [[""]], is_cut=True) if is_cut else _separated(document.text)]
    else:
        tables = list(_of_document(document))
    return [table for table in tables if table.rows]


def _separated(text: str) -> Table:
    """Read CSV, with the separator that it declares, or else that its first line has most of."""
    if declared := re.match(r"sep=(.)\n", text):
        separator, text = declared[1], text[declared.end() :]
    else:
        first = re.sub(r'"[^"]*"', "", text.lstrip("\n")[:100_000]).partition("\n")[0]
        separator = max(_SEPARATORS, key=first.count)
    csv.field_size_limit(len(text) + 1)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows, room, lines = [], MOST_CELLS, 0
    try:
        for row in reader:
            lines = reader.line_num
            if any(cells := [cell.strip() for cell in row]):
                if (room := room - sum(map(bool, cells))) < 0:
                    break
                rows.append(cells)
    except csv.Error:
        raise Unreadable(Cause.BAD_QUOTES, detail=lines + 1 + bool(declared)) from None
    return Table("", rows, is_cut=room < 0)


def _of_document(document: Document) -> Iterator[Table]:
    is_cut = any(part.lost for part in document.parts)
    for part in document.parts:
        is_hidden = part.text.partition("\n")[0].endswith(" (hidden)")
        for head, body in _MARKDOWN_TABLE.findall(part.text):
            rows = [_cells(line) for line in f"{head}{body}".split("\n")]
            name = part.place.removeprefix("sheet ")
            yield Table(name, list(filter(any, rows)), is_hidden, is_cut)


def _cells(line: str) -> list[str]:
    return [cell.replace("\\|", "|").replace("<br>", "\n") for cell in line[2:-2].split(" | ")]

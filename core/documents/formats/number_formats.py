"""Writes numbers as a spreadsheet shows them, by having anydoc read a workbook of only those."""

import io
import zipfile
from collections.abc import Mapping, Sequence
from xml.sax.saxutils import quoteattr

from core.documents.formats.blocks import parsed

# The dates and times built into the Chinese, Japanese and Korean Excel, which anydoc lacks.
EAST_ASIAN_DATES = frozenset((*range(27, 37), *range(50, 59)))
DATE_AND_TIME = 22
_OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_SHEETS = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'


def as_shown(
    numbers: Sequence[tuple[float, int]], codes: Mapping[int, str], *, from_1904: bool
) -> list[str]:
    """Write each number by its format's id. `codes` holds the formats that are not built in."""
    if not numbers:
        return []
    styles = {each: place for place, each in enumerate({each for _, each in numbers})}
    ids = (DATE_AND_TIME if n in EAST_ASIAN_DATES and n not in codes else n for n in styles)
    formats = (
        f'<numFmt numFmtId="{n}" formatCode={quoteattr(code)}/>' for n, code in codes.items()
    )
    rows = (f'<row><c s="{styles[n]}"><v>{value!r}</v></c></row>' for value, n in numbers)
    edge = '<row><c t="b"><v>1</v></c></row>'  # Rows that show nothing would be trimmed.
    parts = {
        "_rels/.rels": _link("officeDocument", "workbook.xml"),
        "_rels/workbook.xml.rels": _link("worksheet", "sheet.xml"),
        "workbook.xml": f'<workbook {_SHEETS} xmlns:r="{_OFFICE}"><workbookPr date1904='
        f'"{from_1904:d}"/><sheets><sheet name="a" r:id="a"/></sheets></workbook>',
        "styles.xml": f"<styleSheet {_SHEETS}><numFmts>{''.join(formats)}</numFmts><cellXfs>"
        + "".join(f'<xf numFmtId="{n}"/>' for n in ids)
        + "</cellXfs></styleSheet>",
        "sheet.xml": f"<worksheet {_SHEETS}><sheetData>{edge}{''.join(rows)}{edge}</sheetData>"
        "</worksheet>",
    }
    with zipfile.ZipFile(file := io.BytesIO(), "w") as out:
        for name, content in parts.items():
            out.writestr(name, content)
    table = parsed(file.getvalue(), "xlsx").blocks[0].table
    assert table
    cells = (row[0].cell for row in table.grid[1:-1])
    return [
        "".join(each.text or "" for block in cell.blocks for each in block.content or ()).strip()
        for cell in cells
        if cell
    ]


def _link(kind: str, target: str) -> str:
    return (
        '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
        f'<Relationship Id="a" Type="{_OFFICE}/{kind}" Target="{target}"/></Relationships>'
    )

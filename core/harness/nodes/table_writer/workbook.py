"""Writes an .xlsx file in which no text is a formula or a link, or loses a digit."""

import io
import re
import unicodedata
from typing import Any

LONGEST_CELL = 32_767
_WIDEST = 60
_MOST_DIGITS = 15  # Excel rounds past them.
# What reads the same as a number. A leading zero, or eleven digits in a row, make an identifier.
_NUMBER = re.compile(r"(?:0|-0(?=\.0*[1-9])|-?[1-9]\d{0,9}|-?[1-9]\d{0,2}(,\d{3})+)(\.\d+)?", re.A)


def workbook_of(columns: dict[str, list[Any]]) -> bytes:
    """Write one sheet, with the columns' names as its header. Blocks."""
    from xlsxwriter import Workbook

    with Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        wrapped = book.add_format({"text_wrap": True, "valign": "top"})
        styles: dict[str, object] = {}
        for column, (name, cells) in enumerate(columns.items()):
            width = max(_width(str(cell)[:_WIDEST]) for cell in (name, *cells[:100]))
            sheet.set_column(column, column, min(width + 3, _WIDEST), wrapped)
            _write_text(sheet, 0, column, name, bold)
            for row, cell in enumerate(cells, 1):
                if not isinstance(cell, str):
                    sheet.write(row, column, cell)
                elif code := _number_format(cell):
                    if code not in styles:
                        styles[code] = book.add_format({"num_format": code, "valign": "top"})
                    sheet.write_number(row, column, float(cell.replace(",", "")), styles[code])
                elif cell:
                    _write_text(sheet, row, column, cell, wrapped)
        sheet.freeze_panes(1, 0)
    return file.getvalue()


def _write_text(sheet: Any, row: int, column: int, text: str, style: object) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # The library would take it for markup.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:], style)
    else:
        sheet.write_string(row, column, text, style)


def _number_format(text: str) -> str:
    """Give the format in which a number looks just like this text, or "" if there is none."""
    if not (found := _NUMBER.fullmatch(text)) or sum(map(str.isdigit, text)) > _MOST_DIGITS:
        return ""
    return ("#,##0" if found[1] else "0") + re.sub(r"\d", "0", found[2] or "")


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text)

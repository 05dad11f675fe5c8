"""PDF, Word and Excel files as Markdown."""

import datetime
import io
import itertools
import re
import zipfile
from collections.abc import Iterator
from typing import Any

from core.documents.document import Cause, Unreadable

_UNPACKED = 200 * 2**20
_PAGES = 1000
_CELLS = 200_000
_CHARACTERS = 4_000_000
_REST = "Use Python in Bash for the rest.]"


def _blocks(raw: bytes) -> Iterator[str]:
    if not raw.startswith(b"PK"):
        return _pdf(raw)
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        if sum(part.file_size for part in archive.infolist()) > _UNPACKED:
            raise Unreadable(Cause.UNPACKS_LARGE, detail=_UNPACKED >> 20)
        names = archive.namelist()
        if any(name.startswith("word/") for name in names):
            return _word(raw)
        if sheets := [name for name in names if name.startswith("xl/worksheets/")]:
            formulas = any(re.search(rb"[<:]f[ >]", archive.read(name)) for name in sheets)
            return _excel(raw, formulas)
    raise Unreadable(Cause.UNSUPPORTED)


def _pdf(raw: bytes) -> Iterator[str]:
    import pypdf

    reader = pypdf.PdfReader(io.BytesIO(raw))
    # Many files are encrypted only to forbid printing, and open with an empty password.
    if reader.is_encrypted and not reader.decrypt(""):
        raise Unreadable(Cause.LOCKED)
    for number, page in enumerate(itertools.islice(reader.pages, _PAGES), 1):
        yield f"## Page {number}"
        yield page.extract_text().strip() or "[No text on this page. It may be a scan.]"
    if len(reader.pages) > _PAGES:
        yield f"[Only the first {_PAGES} of {len(reader.pages)} pages are shown. {_REST}"


def _word(raw: bytes) -> Iterator[str]:
    import docx
    from docx.table import Table

    document = docx.Document(io.BytesIO(raw))
    styles = {style.style_id: style.name or "" for style in document.styles}

    def blocks(parent: Any) -> Iterator[str]:
        # The library's own walk leaves out content controls, in which forms keep their text.
        for element in parent:
            kind = element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""
            if kind == "tbl":
                rows = Table(element, document).rows
                yield _table([[_words(cell._tc) for cell in row.cells] for row in rows])
            elif kind == "p" and (text := _words(element)):
                style = styles.get(element.style, "")
                if heading := re.fullmatch(r"Title|Heading ([1-6])", style):
                    yield f"{'#' * int(heading[1] or 1)} {text}"
                elif style.startswith("List") or element.xpath("w:pPr/w:numPr"):
                    yield f"- {text}"
                else:
                    yield text
            elif kind in ("sdt", "sdtContent"):
                yield from blocks(element)

    return blocks(document.element.body)


def _words(element: Any) -> str:
    """Join all the runs of text below an element, so links and tracked insertions too."""
    parts = element.xpath(
        "(.//w:p | .//w:r)[not(ancestor::w:del or ancestor::w:moveFrom"
        " or ancestor::*[local-name()='Fallback'])]"
    )
    return "".join("\n" if part.tag.endswith("}p") else part.text for part in parts).strip()


def _excel(raw: bytes, has_formulas: bool) -> Iterator[str]:
    import openpyxl

    values = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
    # A formula that a program wrote has no value until a spreadsheet has opened the file.
    formulas = openpyxl.load_workbook(io.BytesIO(raw), read_only=True) if has_formulas else None
    cells = 0
    for sheet in values.worksheets:
        yield f"## {sheet.title}{'' if sheet.sheet_state == 'visible' else ' (hidden)'}"
        rows: list[list[str]] = []
        written = _rows(formulas[sheet.title]) if formulas else itertools.repeat(())
        for row, spare in zip(_rows(sheet), written, strict=False):
            texts = [_cell(b if a is None else a) for a, b in itertools.zip_longest(row, spare)]
            while texts and not texts[-1]:
                texts.pop()
            cells += len(texts)
            if cells > _CELLS:
                yield _table(rows)
                yield f"[Only the first {_CELLS:,} cells are shown. {_REST}"
                return
            if texts:
                rows.append(texts)
        yield _table(rows) or "[This sheet is empty.]"


def _rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # Many exporters state a wrong size.
    return sheet.iter_rows(values_only=True)


def _cell(value: object) -> str:
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float):
        return f"{value:.15g}"  # The digits that a spreadsheet shows.
    return "" if value is None else str(getattr(value, "text", value)).strip()


def _table(rows: list[list[str]]) -> str:
    if not rows:
        return ""
    width = max(map(len, rows))
    head = rows[0] + [""] * (width - len(rows[0]))
    return "\n".join(
        f"| {' | '.join(map(_escaped, row))} |" for row in (head, ["---"] * width, *rows[1:])
    )


def _escaped(cell: str) -> str:
    return "<br>".join(cell.replace("|", "\\|").splitlines())


def markdown(raw: bytes) -> str:
    kept, room = [], _CHARACTERS
    for block in filter(None, _blocks(raw)):
        kept.append(block[:room])
        room -= len(block)
        if room < 0:
            kept.append(f"[Only the first {_CHARACTERS:,} characters are shown. {_REST}")
            break
    return "\n\n".join(kept).encode(errors="replace").decode()

"""Reads the rows of a spreadsheet."""

import asyncio
import itertools
from pathlib import PurePosixPath

from core.base.messages import Json
from core.base.texts import Language, Problem, Text
from core.documents.document import Table
from core.documents.reader import DocumentReader
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.values import as_text, numbered, option_named, text_in

_MOST_TITLE_ROWS = 3
_MOST_COLUMNS = 990  # So that `table_writer` has room for results beside them.
_MOST_POSITIONS = 400_000  # Rows times columns, since each row names every column.


class Node(BaseNode):
    async def execute(self, inputs: Json, context: Context) -> Json:
        path = PurePosixPath(text_in(inputs, "file"))
        raw = await asyncio.to_thread(context.workspace().read, str(path))
        async with DocumentReader() as reader:
            tables = await reader.tables(raw, path.name)
        table = _meant(tables, as_text(inputs.get("sheet")).strip(), path.name)
        width = max(map(len, table.rows))
        if table.is_cut or width > _MOST_COLUMNS or len(table.rows) * width > _MOST_POSITIONS:
            raise Problem(Text("nodes.large_table", file=path.name))
        rows = await asyncio.to_thread(_named_rows, table.rows, context.job.language)
        others = [t.name for t in tables if t is not table and t.name and not t.is_hidden]
        return {"rows": rows, "file_name": path.stem, "other_sheets": others}


def _meant(tables: list[Table], sheet: str, file: str) -> Table:
    """Pick the sheet of this name, or else the first visible one with a row below its header."""
    if not tables:
        raise Problem(Text("nodes.no_table", file=file))
    if not sheet:
        return min(tables, key=lambda table: (table.is_hidden, len(table.rows) < 2))
    names = [table.name for table in tables]
    if (name := option_named(names, sheet)) is None:
        raise Problem(Text("nodes.no_sheet", file=file, sheet=sheet, names=", ".join(names[:20])))
    return tables[names.index(name)]


def _named_rows(rows: list[list[str]], language: Language) -> list[dict[str, str]]:
    """Key each row by the header: the first row, or the one below a title."""
    filled = [sum(map(bool, row)) for row in rows[: _MOST_TITLE_ROWS + 1]]
    top = next((number for number, count in enumerate(filled) if count > 1), 0)
    top = top if filled[top] > 2 else 0  # In two columns, one heading may just be blank.
    columns: dict[str, tuple[str, ...]] = {}
    for number, column in enumerate(itertools.zip_longest(*rows[top:], fillvalue=""), 1):
        if any(column):
            name = column[0] or Text("nodes.column", number=number).render(language)
            columns[numbered(name, columns)] = column[1:]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

"""Makes a spreadsheet of rows, and sends it to the chat."""

import asyncio
import itertools
import re
from typing import Any

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.nodes.table_writer.workbook import LONGEST_CELL, workbook_of
from core.harness.values import as_list, as_text, numbered

_MOST_CELLS = 500_000
_MOST_COLUMNS = 1000


class Node(BaseNode):
    async def execute(self, inputs: Json, context: Context) -> Json:
        name = context.words(as_text(inputs.get("file_name"))).removesuffix(".xlsx")
        name = "-".join(re.findall(r"\w+", name))[:60] or "table"
        data = await asyncio.to_thread(lambda: workbook_of(_columns(inputs, context)))
        return {"path": await context.deliver(f"{name}.xlsx", data)}


def _columns(inputs: Json, context: Context) -> dict[str, list[Any]]:
    """Turn `rows`, and `beside` after them, into columns that Excel can hold. Blocks."""
    columns: dict[str, list[Any]] = {}
    for port in ("rows", "beside"):
        rows: list[Any] = [{} if row is None else row for row in as_list(inputs.get(port))]
        if not all(isinstance(row, dict) for row in rows):
            raise Problem(Text("nodes.not_rows", port=port))
        for name in dict.fromkeys(itertools.chain.from_iterable(rows)):
            cells = [_cell(row.get(name), context) for row in rows]
            texts = [cell for cell in cells if isinstance(cell, str)]
            has_emoji = any(max(text, default="") > "\uffff" for text in texts)
            size = LONGEST_CELL // 2 if has_emoji else LONGEST_CELL  # Excel counts those twice.
            for start in range(0, max(map(len, texts), default=0) or 1, size):
                if len(columns) >= _MOST_COLUMNS or (len(columns) + 1) * len(rows) > _MOST_CELLS:
                    raise Problem(Text("nodes.many_cells", cells=_MOST_CELLS, most=_MOST_COLUMNS))
                heading = numbered(context.without_secrets(name)[:1000], columns)
                columns[heading] = [_piece(cell, start, size) for cell in cells]
    return columns


def _cell(value: Any, context: Context) -> Any:
    return value if type(value) in (bool, float) else context.without_secrets(as_text(value))


def _piece(cell: Any, start: int, size: int) -> Any:
    """Give the part of a cell that goes into one column, since a long text takes several."""
    if isinstance(cell, str):
        return cell[start : start + size]
    return "" if start else cell

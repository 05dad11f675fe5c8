"""Writes a spreadsheet or a Bitable as Markdown tables, and marks what it leaves out."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from feishu_sensor.documents.calls import Calls
from sensorkit import Json

MOST_CALLS = 40
CELLS_A_CALL = 20_000
MOST_COLUMNS = 200
DATES = {5, 1001, 1002}  # The types of a Bitable's fields whose values are milliseconds.


@dataclass
class Tables:
    """One reading of one document. The table that its link names comes first."""

    calls: Calls
    token: str
    query: dict[str, str]
    room: int  # Bytes. Past them no more rows are asked for.
    _lines: list[str] = field(default_factory=list)
    _calls_left: int = MOST_CALLS

    async def of_sheets(self) -> str:
        scope, path = "sheets:spreadsheet:readonly", f"spreadsheets/{self.token}"
        listed = (await self.calls.get(scope, f"sheets/v3/{path}/sheets/query")).get("sheets")
        for sheet in self._chosen_first(listed or [], "sheet_id", "sheet"):
            self._add(f"\n## {_cell(sheet.get('title'))}\n")
            if sheet.get("hidden"):
                self._add("[This sheet is hidden, and was not read.]")
            elif (kind := sheet.get("resource_type") or "sheet") != "sheet":
                self._add(f"[This is an embedded {kind}, and was not read.]")
            else:
                await self._sheet(sheet, scope, f"sheets/v2/{path}/values")
        return "\n".join(self._lines)

    async def of_bitable(self, zone: str) -> str:
        path = f"bitable/v1/apps/{self.token}/tables"
        listed = [each async for each in self.calls.each("base:table:read", path, page_size=100)]
        for table in self._chosen_first(listed, "table_id", "table"):
            self._add(f"\n## {_cell(table.get('name'))}\n")
            await self._table(table["table_id"], f"{path}/{table['table_id']}", ZoneInfo(zone))
        return "\n".join(self._lines)

    async def _sheet(self, sheet: Json, scope: str, path: str) -> None:
        name, grid, rows = sheet["sheet_id"], sheet["grid_properties"], list[list[str]]()
        columns, last = max(1, min(grid["column_count"], MOST_COLUMNS)), grid["row_count"]
        start = self._start("sheet", name)
        first = row = max(1, int(start)) if start.isdecimal() and len(start) < 10 else 1
        while row <= last and self._may_go_on():
            end = min(last, row + CELLS_A_CALL // columns - 1)
            found = await self.calls.get(
                scope,
                f"{path}/{name}!A{row}:{_letters(columns)}{end}",
                valueRenderOption="FormattedValue",
                dateTimeRenderOption="FormattedString",
            )
            for values in found["valueRange"].get("values") or ():
                if any(cells := list(map(_cell, values or ()))):
                    rows.append(cells)
                    self.room -= len(_row(cells).encode())
            row = end + 1
        width = max((n + 1 for cells in rows for n, cell in enumerate(cells) if cell), default=0)
        rows = [(cells + [""] * width)[:width] for cells in rows]
        if rows:
            heads = rows.pop(0) if first == 1 else list(map(_letters, range(1, width + 1)))
            self._lines += [_row(heads), _row(["---"] * width), *map(_row, rows)]
        if grid["column_count"] > columns:
            self._add(f"\n[Columns after {_letters(columns)} were not read.]")
        if row <= last:
            self._mark_rest(f"sheet={name}&start={row}")

    async def _table(self, name: str, path: str, zone: ZoneInfo) -> None:
        position, fields = self._start("table", name), list[Json]()
        while self._may_go_on():
            if not fields:
                listed = self.calls.each("base:field:read", f"{path}/fields", page_size=100)
                fields = [each async for each in listed]
                self._add(_row(_cell(each["field_name"]) for each in fields))
                self._add(_row(["---"] * len(fields)))
            search, body = f"{path}/records/search", {"automatic_fields": False}
            found = await self.calls.get(
                "base:record:retrieve", search, body, page_size=500, page_token=position
            )
            for record in found.get("items") or ():
                values = ((record["fields"].get(f["field_name"]), f["type"]) for f in fields)
                if any(cells := [_field(value, kind, zone) for value, kind in values]):
                    self._add(_row(cells))
            if not (found.get("has_more") and (position := found.get("page_token") or "")):
                return
        self._mark_rest(urlencode({"table": name, "start": position}).removesuffix("&start="))

    def _chosen_first(self, listed: list[Json], key: str, parameter: str) -> list[Json]:
        """Put first the table that the link names. With a `start`, only that one is read."""
        chosen = [each for each in listed if each[key] == self.query.get(parameter)]
        others = [each for each in listed if each not in chosen]
        return chosen if chosen and self.query.get("start") else chosen + others

    def _start(self, parameter: str, name: str) -> str:
        return self.query.get("start", "") if self.query.get(parameter) == name else ""

    def _may_go_on(self) -> bool:
        self._calls_left -= 1
        return self._calls_left >= 0 and self.room > 0

    def _add(self, line: str) -> None:
        self._lines.append(line)
        self.room -= len(line.encode())

    def _mark_rest(self, query: str) -> None:
        self._add(f"\n[More rows were not read. For them, fetch this link with ?{query}]")


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _letters(column: int) -> str:
    before, last = divmod(column - 1, 26)
    return (_letters(before) if before else "") + chr(ord("A") + last)


def _field(value: Any, kind: int, zone: ZoneInfo) -> str:
    if isinstance(value, dict) and "value" in value:  # A formula or a look-up, with its own type.
        return _field(value["value"], value.get("type", 0), zone)
    stamps = value if isinstance(value, list) else [value]
    if kind in DATES and all(isinstance(each, int | float) and abs(each) < 1e13 for each in stamps):
        times = (datetime.fromtimestamp(each / 1000, zone) for each in stamps)
        return ", ".join(f"{each:%Y-%m-%d %H:%M}".removesuffix(" 00:00") for each in times)
    return _cell(value)


def _cell(value: Any) -> str:
    return re.sub(r"\r\n?|\n", "<br>", _text(value).strip().replace("|", r"\|"))


def _text(value: Any) -> str:
    """Give what a person sees of a value: a number, words in pieces, people, files or a link."""
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case list():
            is_prose = any(isinstance(each, dict) and "text" in each for each in value)
            return ("" if is_prose else ", ").join(map(_text, value))
        case {"link": str(link), "text": str(text)} if link and link != text:
            return f"[{text}]({link})"
        case {"link_record_ids": records}:
            return f"[linked records: {len(records)}]" if records else ""
        case dict():
            shown = (value[key] for key in ("text", "full_address", "name") if value.get(key))
            return _text(next(shown, f"[{value['type']}]" if value.get("type") else None))
    return str(value)

"""Excel's .xlsx, read as a stream so that a vast one gives its beginning.

No library does that and also gives hidden cells, comments, and numbers as they are shown.
"""

import functools
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from lxml import etree

from core.documents.document import Part, Table
from core.documents.formats.charts import title_of
from core.documents.formats.number_formats import as_shown
from core.documents.formats.outline import (
    REST,
    comment,
    damaged,
    hidden_note,
    not_shown,
    table,
    titled,
)
from core.documents.formats.package import Element, Package, is_on, link_id, tag_of, words_in

MOST_CELLS = 200_000
_CELLS_OF_ANY_SHEET = 1000  # A vast sheet leaves the later ones at least this many.
_MOST_POSITIONS = 2_000_000  # Of a sheet's table, empty ones included.
_NUMBERS_AT_ONCE = 10_000
_TRUE = ("1", "true")
_REFERENCE = re.compile(r"([A-Za-z]{1,3})(\d+)")
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")

Grid = defaultdict[int, dict[int, str]]  # Texts by row and column, which count from 1.


class _Style(NamedTuple):
    format_id: int = 0
    is_struck: bool = False


class Workbook:
    def __init__(self, package: Package) -> None:
        self._package, self._main = package, package.main("xl/workbook.xml")
        self._root = package.xml(self._main)
        settings = self._root.iterfind("{*}workbookPr")
        self._from_1904 = any(each.get("date1904") in _TRUE for each in settings)
        self._strings = [
            _text(each)
            for name in self._beside("sharedStrings")
            for each in package.stream(name, "si")
        ]
        self._codes: dict[int, str] = {}
        self._styles: dict[str, _Style] = {}
        for name in self._beside("styles"):
            self._read_styles(package.xml(name))
        self._room = MOST_CELLS

    def parts(self) -> Iterator[Part]:
        links = self._package.links(self._main)
        for sheet in self._root.iterfind("{*}sheets/{*}sheet"):
            self._is_cut = False
            try:
                texts = self._sheet(links[link_id(sheet)][1])
            except (KeyError, etree.XMLSyntaxError):
                yield damaged("sheet", sheet.get("name"))
                continue
            is_hidden = sheet.get("state", "visible") != "visible"
            part = titled("sheet", sheet.get("name"), texts, hidden=is_hidden)
            yield replace(part, lost="long") if self._is_cut else part

    def tables(self) -> Iterator[Table]:
        """Give each sheet's cells, without comments."""
        links = self._package.links(self._main)
        for sheet in self._root.iterfind("{*}sheets/{*}sheet"):
            grid: Grid = defaultdict(dict)
            self._is_cut = False
            list(self._read_cells(links[link_id(sheet)][1], grid))
            is_hidden = sheet.get("state", "visible") != "visible"
            yield Table(sheet.get("name"), list(_rows(grid)), is_hidden, self._is_cut)

    def _beside(self, kind: str) -> list[str]:
        usual = [name for name in [f"xl/{kind}.xml"] if name in self._package]
        return list(self._package.related(self._main, kind))[:1] or usual

    def _read_styles(self, root: Element) -> None:
        for each in root.iterfind("{*}numFmts/{*}numFmt"):
            self._codes[int(each.get("numFmtId", 0))] = each.get("formatCode", "")
        fonts = enumerate(root.iterfind("{*}fonts/{*}font"))
        struck = {str(place) for place, font in fonts if is_on(font.find("{*}strike"))}
        for place, each in enumerate(root.iterfind("{*}cellXfs/{*}xf")):
            format_id = int(each.get("numFmtId") or 0)
            self._styles[str(place)] = _Style(format_id, each.get("fontId") in struck)

    def _sheet(self, name: str) -> list[str]:
        grid: Grid = defaultdict(dict)
        notes = list(self._read_cells(name, grid))
        for row, column, remark in self._remarks(name):
            grid[row][column] = f"{grid[row].get(column, '')} {remark}".strip()
        return [table(_rows(grid)), *notes, *self._drawings(name)]

    def _read_cells(self, name: str, grid: Grid) -> Iterator[str]:
        """Fill the grid, and give the notes that go below it."""
        room, row = max(self._room, _CELLS_OF_ANY_SHEET), 0
        hidden, columns = Counter[str](), set[int]()
        numbers: dict[tuple[float, int], list[tuple[int, int]]] = defaultdict(list)
        struck = []
        for element in self._package.stream(name, "col", "row"):
            is_hidden = element.get("hidden") in _TRUE
            if tag_of(element) == "col":
                width = int(element.get("max", 1)) - int(element.get("min", 1)) + 1
                hidden["columns"] += is_hidden * width
                continue
            if (room <= 0 or len(grid) * len(columns) > _MOST_POSITIONS) and len(element):
                yield f"[Only the rows up to {row:,} are shown. {REST}]"
                self._is_cut = True
                break
            row, column = int(element.get("r") or row + 1), 0
            for cell in element:
                reference = cell.get("r")
                column = _column(reference.rstrip("0123456789")) if reference else column + 1
                if len(cell) and (value := self._value(cell)) != "":
                    style = self._styles.get(cell.get("s", "0"), _Style())
                    if isinstance(value, float):
                        if style.format_id:
                            numbers[value, style.format_id].append((row, column))
                        value = f"{value:.15g}"  # The digits that a spreadsheet shows.
                    grid[row][column], room = value, room - 1
                    columns.add(column)
                    struck += [(row, column)] * style.is_struck
            hidden["rows"] += is_hidden and row in grid
        self._room = min(self._room, room)
        remaining = iter(numbers)
        while batch := list(itertools.islice(remaining, _NUMBERS_AT_ONCE)):
            texts = as_shown(batch, self._codes, from_1904=self._from_1904)
            for number, text in zip(batch, texts, strict=True):
                for row, column in numbers[number]:
                    grid[row][column] = text or grid[row][column]
        for row, column in struck:
            grid[row][column] = f"~~{grid[row][column]}~~"
        yield hidden_note(hidden["rows"], hidden["columns"])

    def _value(self, cell: Element) -> str | float:
        inside = {tag_of(each): each for each in cell}
        if "is" in inside:
            return _text(inside["is"])
        kind, value = cell.get("t", "n"), (inside["v"].text or "").strip() if "v" in inside else ""
        if not value:
            # A formula that a program wrote has no value until a spreadsheet has opened the file.
            is_unworked = "f" in inside and not (kind == "str" and "v" in inside)
            return f"={inside['f'].text or '(as above)'}" if is_unworked else ""
        if kind == "b":
            return "TRUE" if value in _TRUE else "FALSE"
        if kind == "e" and cell.get("vm"):
            return not_shown("picture")
        try:
            return (
                self._strings[int(value)] if kind == "s" else float(value) if kind == "n" else value
            )
        except IndexError:
            return "[Missing]"
        except ValueError:
            return value

    def _remarks(self, sheet: str) -> Iterator[tuple[int, int, str]]:
        """Give the comments and check boxes, each with its row and column."""
        for name in self._package.related(sheet, "comments"):
            for each in self._package.xml(name).iter("{*}comment"):
                if place := _REFERENCE.match(each.get("ref", "")):
                    yield int(place[2]), _column(place[1]), comment("", words_in(each))
        for name in self._package.related(sheet, "vmlDrawing"):
            root = self._package.xml(name, tolerant=True)  # Excel writes HTML's <br> into it.
            for box in () if root is None else root.iterfind(".//{*}ClientData"):
                anchor = [int(n) + 1 for n in re.findall(r"\d+", box.findtext("{*}Anchor", ""))]
                if box.get("ObjectType") == "Checkbox" and len(anchor) > 2:
                    label = " ".join(
                        box.getparent().xpath("string(*[local-name()='textbox'])").split()
                    )
                    sign = "☐" if box.findtext("{*}Checked", "0").strip() == "0" else "☒"
                    yield anchor[2], anchor[0], f"{sign} {label}"

    def _drawings(self, sheet: str) -> Iterator[str]:
        kinds = Counter(
            "embedded object" for _ in self._package.related(sheet, "oleObject", "package")
        )
        for name in self._package.related(sheet, "drawing"):
            root = self._package.xml(name)
            kinds.update("picture" for _ in root.iter("{*}pic"))
            for chart in self._package.related(name, "chart", "chartEx"):
                yield not_shown("chart", title_of(self._package.xml(chart)))
            kinds.update("diagram" for _ in self._package.related(name, "diagramData"))
            yield from (f"[Text box: {words}]" for words in map(words_in, root) if words)
        yield from (not_shown(kind, count=count) for kind, count in kinds.items())


def _rows(grid: Grid) -> Iterator[list[str]]:
    columns = sorted({column for cells in grid.values() for column in cells})
    return ([grid[row].get(column, "") for column in columns] for row in sorted(grid))


def _text(item: Element) -> str:
    """Join a cell's runs of text, without their phonetic guides."""
    texts = []
    for each in item:
        if (tag := tag_of(each)) == "t":
            texts.append(each.text or "")
        elif tag == "r" and (text := each.findtext("{*}t")):
            texts.append(f"~~{text}~~" if is_on(each.find("{*}rPr/{*}strike")) else text)
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), "".join(texts)).strip()


@functools.lru_cache(2**14)
def _column(letters: str) -> int:
    return functools.reduce(lambda number, letter: number * 26 + ord(letter) % 32, letters, 0)

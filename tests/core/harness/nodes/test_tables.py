"""Spreadsheets as people save them, read and written with no sandbox."""

import io

import openpyxl
import xlwt

from core.documents.formats.tables import tables_in
from tests.core.harness.nodes.bench import MEMBER

ROWS = [["姓名", "Note"], ["张三", 'said "no"; twice, a | b\n再说一次就不买了'], ["007", ""]]
CSV = '姓名{0}Note\r\n张三{0}"said ""no""; twice, a | b\n再说一次就不买了"\r\n{0}\r\n007{0}\r\n'


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def xlsx(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "secret" else "visible"
        for row in rows:
            sheet.append(row)
    return saved(book)


def test_each_way_to_save_a_table_gives_the_same_cells():
    sheet = (old := xlwt.Workbook()).add_sheet("a")
    for number, row in enumerate(ROWS):
        for column, text in enumerate(row):
            sheet.write(number, column, text)
    files = {
        "a.xlsx": xlsx(a=ROWS),
        "a.xls": saved(old),
        "excel.csv": CSV.format(",").encode("utf-8-sig"),
        "wps.csv": CSV.format(",").encode("gbk"),
        "german.csv": CSV.format(";").encode(),
        "spaced.csv": ("\n" + CSV.format(", ")).encode(),
        "declared.csv": ("sep=:\r\n" + CSV.format(":")).encode(),
        "unicode.txt": CSV.format("\t").encode("utf-16"),
    }
    for name, raw in files.items():
        [table] = tables_in(raw, name)
        wanted = [[c.replace("\n", " ") for c in row] for row in ROWS] if name == "a.xls" else ROWS
        assert [[*row, ""][:2] for row in table.rows] == wanted, name


async def test_the_sheet_and_its_header_are_found_or_the_cause_is_named(bench):
    orders = [["Orders of May"], [], ["Item", "Item", None, "Sum"], ["Tea", "Green", "hot", 4.5]]
    files = {
        "May.xlsx": xlsx(secret=ROWS, cover=[["Hello"]], orders=orders, people=ROWS),
        "open.csv": b'a,b\n1,2\n3,"4\n5,6\n',
        "vast.csv": b"a,b\n" * 100_001,
        "blank.csv": b"\n",
    }
    for name, raw in files.items():
        (bench.workspace / name).write_bytes(raw)
    assert await bench.gives("table_reader", {"file": "May.xlsx"}) == {
        "rows": [{"Item": "Tea", "Item 2": "Green", "Column 3": "hot", "Sum": "4.5"}],
        "file_name": "May",
        "other_sheets": ["cover", "people"],
    }
    people = await bench.gives("table_reader", {"file": "May.xlsx", "sheet": "People"})
    assert people["rows"][1] == {"姓名": "007", "Note": ""}
    for given, cause in (
        ({"file": "May.xlsx", "sheet": "June"}, "It has: secret, cover, orders, people"),
        ({"file": "open.csv"}, "open.csv, line 3"),
        ({"file": "vast.csv"}, "too large"),
        ({"file": "blank.csv"}, "no table"),
    ):
        assert cause in await bench.fails("table_reader", given)
    assert "May.xlsx" in await bench.fails("table_reader", {"file": "May.xlsx"}, **MEMBER)


async def test_text_stays_text_in_a_written_table(bench):
    texts = ["=1+1", "{=A1}", "+1", "@a", "https://a.example", "007", "-0", "1e5", "2026-01-02"]
    texts += ["13812345678", "110101199003074578", "<r><t>a</t></r>", "<r>&</r>", "１２", "a\n\nb"]
    numbers = {"12": 12, "-0.50": -0.5, "1,200.50": 1200.5, 7: 7, 2.5: 2.5}
    inputs = {
        "rows": [{"=a": each} for each in (*texts, *numbers)],
        "beside": [None, {"=a": "x" * 40_000}],
    }
    made = await bench.gives("table_writer", {"file_name": "../May.xlsx"}, inputs)
    assert made == {"path": "/agent_vm/runs/r1/May.xlsx"}
    first, *rest = openpyxl.load_workbook(bench.workspace / "runs/r1/May.xlsx").active.columns
    assert [cell.value for cell in first] == ["=a", *texts, *numbers.values()]
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in first)
    assert first[-3].number_format == "#,##0.00"
    assert [column[0].value for column in rest] == ["=a 2", "=a 3"]
    assert "".join(column[2].value for column in rest) == "x" * 40_000
    await bench.gives("table_writer", {"file_name": "cats"}, {"rows": [{"a": "🐈" * 20_000}]})
    _, cats = openpyxl.load_workbook(bench.workspace / "runs/r1/cats.xlsx").active.values
    assert "".join(cats) == "🐈" * 20_000
    assert "list of objects" in await bench.fails("table_writer", {}, {"rows": ["a"]})
    wide = {"rows": [dict.fromkeys(map(str, range(1001)), "")]}
    assert "1,000 columns" in await bench.fails("table_writer", {}, wide)

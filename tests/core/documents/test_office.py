"""Word, Excel and PowerPoint files. They are converted in this process, which is quicker."""

import datetime
import io

import docx
import openpyxl
import pptx
import pytest
import xlwt
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.chart import BarChart
from openpyxl.comments import Comment
from openpyxl.styles import Font
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from core.documents.formats import sheets
from core.documents.formats.any_file import convert
from core.documents.formats.numerals import CHINESE, END, item_number, spelled_out
from tests.fakes.documents import patched, saved, unzipped, word, zipped

OFFICE = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
DOT = saved(Image.new("RGB", (4, 4)).save, "PNG")


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def with_body(body, **parts):
    """Make a Word file of a body's XML, with other parts by their kinds."""
    spaces = nsdecls("w", "m", "r")
    links = "".join(
        f'<Relationship Id="{kind}" Type="{OFFICE}/{kind}" Target="{kind}.xml"/>' for kind in parts
    )
    listing = "http://schemas.openxmlformats.org/package/2006/relationships"
    files = {
        f"word/{kind}.xml": f"<w:{kind} {spaces}>{xml}</w:{kind}>" for kind, xml in parts.items()
    }
    files["word/document.xml"] = f"<w:document {spaces}><w:body>{body}</w:body></w:document>"
    files["word/_rels/document.xml.rels"] = (
        f'<Relationships xmlns="{listing}">{links}</Relationships>'
    )
    return zipped(files)


def places(document):
    return [part.place for part in document.parts]


def test_a_word_file_keeps_its_order_forms_comments_and_accepted_wording():
    document = docx.Document()
    document.sections[0].footer.paragraphs[0].text = "Confidential"
    document.add_heading("合同", 1)
    document.add_heading("Pay", 2)
    table = document.add_table(2, 2)
    table.cell(0, 0).text, table.cell(1, 1).text = "a|b", "one\ntwo"
    item = document.add_paragraph("Item_1", style="List Bullet")
    document.add_comment(item.runs[0], text="Is it due?", author="Ann")
    item._p.addnext(
        parse_xml(
            f"<w:sdt {nsdecls('w')}><w:sdtContent><w:p>{run('Pay ')}"
            f"<w:del><w:r><w:delText>5</w:delText></w:r></w:del><w:ins>{run('7')}</w:ins>"
            "</w:p></w:sdtContent></w:sdt>"
        )
    )
    document.add_heading("Annex", 1)
    document.add_picture(io.BytesIO(DOT))
    read = convert(saved(document.save), "misnamed.pdf")
    assert (read.kind, places(read)) == ("word", ["", "合同", "合同 > Pay", "Annex"])
    assert read.text.split("\n\n") == [
        "[Footer: Confidential]",
        "[Its tracked changes are shown as accepted.]",
        "# 合同",
        "## Pay",
        "| a\\|b |  |\n| --- | --- |\n|  | one<br>two |",
        "- Item_1 [Comment by Ann: Is it due?]",
        "Pay 7",
        "# Annex",
        "[Picture not shown]",
    ]


def test_lines_that_only_look_like_headings_are_places_unless_the_file_has_real_ones():
    document = docx.Document()
    document.add_heading("Rules", 1)
    for text, is_bold, style in [
        ("第一章 总则", False, None),
        ("Pay", True, "List Number"),
        ("Never pay cash.", True, None),
        ("Cards", True, "List Bullet"),
        ("2. Notice", True, None),
        ("Six weeks", False, None),
    ]:
        document.add_paragraph(style=style).add_run(text).bold = is_bold
    chapter = "Rules > 第一章 总则"
    found = places(convert(saved(document.save), "a.docx"))
    assert found == ["Rules", chapter, f"{chapter} > 1. Pay", f"{chapter} > 2. Notice"]
    document.add_heading("Annex", 1)
    assert places(convert(saved(document.save), "a.docx")) == ["Rules", "Annex"]


RAISED = '<w:vertAlign w:val="superscript"/>'
FIELD = '<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{}</w:ffData></w:fldChar></w:r>'
FIELD += '<w:r><w:fldChar w:fldCharType="end"/></w:r>'


@pytest.mark.parametrize(
    ("inside", "shown"),
    [
        (run("Sal", "<w:strike/>") + run("mon ", "<w:dstrike/>") + run("out"), "~~Salmon~~ out"),
        (run("re", "<w:b/>") + run("fund"), "refund"),
        (
            run("10") + run("1", RAISED) + run("2", RAISED) + run(" 1") + run("st", RAISED),
            "10^12 1st",
        ),
        (run("e") + "<w:r><w:noBreakHyphen/></w:r>" + run("mail"), "e-mail"),
        ('<w:r><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>' + run(" Agreed"), "☑ Agreed"),
        ('<w:r><w:sym w:font="Webdings" w:char="F021"/></w:r>', "[Symbol not shown]"),
        (run("answer", "<w:vanish/>"), "[Hidden: answer]"),
        (
            f"<w:r><w:ruby><w:rt>{run('hàn')}</w:rt>"
            f"<w:rubyBase>{run('汉')}</w:rubyBase></w:ruby></w:r>",
            "汉",
        ),
        (FIELD.format("<w:checkBox><w:checked/></w:checkBox>"), "☒"),
        (
            FIELD.format(
                '<w:ddList><w:result w:val="1"/>'
                '<w:listEntry w:val="a"/><w:listEntry w:val="b"/></w:ddList>'
            ),
            "b",
        ),
        ("<w:r><w:drawing/></w:r>", "[Drawing not shown]"),
        (
            "<m:oMath><m:f><m:num><m:r><m:t>a</m:t></m:r></m:num>"
            "<m:den><m:r><m:t>2</m:t></m:r></m:den></m:f></m:oMath>",
            r"$\frac{a}{2}$",
        ),
    ],
)
def test_what_a_paragraph_shows_is_read_or_marked(inside, shown):
    assert convert(with_body(f"<w:p>{inside}</w:p>"), "a.docx").text == shown


@pytest.mark.parametrize(
    ("style", "pattern", "first", "second"),
    [("decimal", "%1.", "7.", "8."), ("chineseCounting", "第%1条", "第七条", "第八条")],
)
def test_clauses_keep_their_numbers_and_footnotes(style, pattern, first, second):
    numbered = '<w:pPr><w:numPr><w:ilvl w:val="0"/><w:numId w:val="1"/></w:numPr></w:pPr>'
    row = f"<w:tr><w:tc><w:p>{run('Repeated')}</w:p></w:tc></w:tr>"
    raw = with_body(
        f'<w:p>{numbered}{run("Term")}<w:r><w:footnoteReference w:id="5"/></w:r></w:p>'
        f"<w:p>{numbered}{run('Notice')}</w:p>"
        f"<w:tbl><w:sdt><w:sdtContent>{row}</w:sdtContent></w:sdt></w:tbl>",
        numbering='<w:abstractNum w:abstractNumId="0"><w:lvl w:ilvl="0"><w:start w:val="7"/>'
        f'<w:numFmt w:val="{style}"/><w:lvlText w:val="{pattern}"/></w:lvl></w:abstractNum>'
        '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>',
        footnotes=f'<w:footnote w:id="5"><w:p>{run("Two years.")}</w:p></w:footnote>',
    )
    assert convert(raw, "a.docx").text == (
        f"{first} Term[^1]\n{second} Notice\n\n[^1]: Two years.\n\n| Repeated |\n| --- |"
    )


def test_numbers_are_written_in_each_style():
    chinese = [spelled_out(f"{CHINESE}{n}{END}") for n in (10, 15, 20, 105, 110, 1001)]
    assert chinese == ["十", "十五", "二十", "一百零五", "一百一十", "一千零一"]
    assert (item_number("upper_roman", 49), item_number("lower_alpha", 28)) == ("XLIX.", "bb.")


def test_a_page_inserted_in_a_word_file_is_read():
    link = f'<Relationship Id="x" Type="{OFFICE}/aFChunk" Target="/page.html"/></Relationships>'
    raw = patched(word(), "word/_rels/document.xml.rels", "</Relationships>", link)
    raw = patched(raw, "word/document.xml", "<w:body>", '<w:body><w:altChunk r:id="x"/>')
    assert convert(zipped(unzipped(raw) | {"page.html": "<p>Minutes</p>"}), "a").text == "Minutes"


def workbook():
    book = openpyxl.Workbook()
    sheet = book.active
    for row in (["销售"], [], [datetime.date(2026, 1, 2), 0.1 + 0.2, 0, "=B3*2", True]):
        sheet.append(row)
    sheet.append([0.075, -1234.5, 7, "old"])
    for cell, code in zip(sheet[4], ("0.00%", '"¥"#,##0.00;("¥"#,##0.00)', "000"), strict=False):
        cell.number_format = code
    sheet["D4"].font, sheet["A1"].comment = Font(strike=True), Comment("Net", "Ann")
    sheet.row_dimensions[4].hidden = True
    sheet.add_chart(chart := BarChart())
    chart.title = "Trend"
    book.create_sheet("Spare").sheet_state = "hidden"
    return saved(book.save)


def test_a_workbook_is_a_table_for_each_sheet_with_its_cells_as_they_are_shown():
    read = convert(workbook(), "a.xlsx")
    assert places(read) == ["sheet Sheet", "sheet Spare"]
    assert read.text.split("\n\n") == [
        "## Sheet Sheet",
        "| 销售 [Comment: Net] |  |  |  |  |\n| --- | --- | --- | --- | --- |\n"
        "| 2026-01-02 | 0.3 | 0 | =B3*2 | TRUE |\n| 7.50% | (¥1,234.50) | 007 | ~~old~~ |",
        "[Hidden in the file, and shown here: rows: 1]",
        "[Chart not shown: Trend]",
        "## Sheet Spare (hidden)",
        "[This sheet is empty.]",
    ]


def test_a_workbook_reads_the_same_whoever_wrote_it():
    raw = workbook()
    files = unzipped(raw)
    strict = b"http://purl.oclc.org/ooxml/spreadsheetml/main"
    usual = b"http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    others = [
        patched(raw, "xl/styles.xml", "</fills>", "<fill/></fills>"),
        patched(raw, "xl/styles.xml", '<xf numFmtId="164"', '<xf unknown="1" numFmtId="31"'),
        patched(raw, "xl/worksheets/sheet1.xml", ' r="B3"', ""),
        zipped({name.replace("/", "\\"): content for name, content in files.items()}),
        zipped({name.replace("styles", "Styles"): content for name, content in files.items()}),
        zipped({name: content.replace(usual, strict) for name, content in files.items()}),
    ]
    assert {convert(each, "a.xlsx").text for each in others} == {convert(raw, "a.xlsx").text}


def test_a_vast_sheet_is_cut_short_and_a_damaged_one_marked_and_the_next_is_still_read(monkeypatch):
    monkeypatch.setattr(sheets, "MOST_CELLS", 1500)
    book = openpyxl.Workbook()
    for row in range(1, 1000):
        book.active.append({1: row, 16384: "far"})
    book.create_sheet("Broken")
    book.create_sheet("Last")["XFD1048576"] = "corner"
    raw = patched(saved(book.save), "xl/worksheets/sheet2.xml", "</worksheet>", "")
    parts = convert(raw, "a.xlsx").parts
    assert [part.lost for part in parts] == ["long", "damaged", None]
    vast, broken, last = (part.text for part in parts)
    assert "| 750 | far |\n\n[Only the rows up to 750 are shown." in vast
    assert "damaged" in broken and "| corner |" in last


def test_an_old_workbook_shows_its_hidden_cells_and_chinese_dates():
    book = xlwt.Workbook()
    sheet, secret = book.add_sheet("价格"), book.add_sheet("Costs")
    sheet.write(0, 0, 0.075, xlwt.easyxf(num_format_str="0.00%"))
    sheet.write(1, 0, 46024, xlwt.easyxf(num_format_str="D-MMM-YY"))
    sheet.row(1).hidden = sheet.col(0).hidden = secret.visibility = 1
    secret.write(0, 0, "Rent")
    raw = saved(book.save)
    chinese = raw.replace(b"\x0f\x00\x01\x00\x20", b"\x1f\x00\x01\x00\x20")  # The format's id.
    assert chinese != raw
    assert convert(chinese, "a").text == (
        "## Sheet 价格\n\n| 7.50% |\n| --- |\n| 2026-01-02 |\n\n"
        "[Hidden in the file, and shown here: rows: 1, columns: 1]\n\n"
        "## Sheet Costs (hidden)\n\n| Rent |\n| --- |"
    )


def test_slides_are_numbered_with_their_notes_charts_and_pictures():
    deck = pptx.Presentation()
    first, _, third = (deck.slides.add_slide(deck.slide_layouts[n]) for n in (1, 6, 6))
    first.shapes.title.text, first.placeholders[1].text = "Plan", "Hire two"
    first.notes_slide.notes_text_frame.text = "Not before May"
    data = CategoryChartData(number_format="0%")
    data.categories = ["Q1", "Q2", "Q3"]
    data.add_series("Share", (0.1, None, 0.3))
    third.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, data)
    third.shapes.add_picture(io.BytesIO(DOT), 0, 0)
    third.element.set("show", "0")
    read = convert(saved(deck.save), "a.pptx")
    assert (read.kind, places(read)) == ("slides", ["slide 1", "slide 2", "slide 3"])
    assert [part.text.split("\n\n") for part in read.parts] == [
        ["## Slide 1", "### Plan", "- Hire two", "Speaker's notes:\n> Not before May"],
        ["## Slide 2", "[This slide is empty.]"],
        [
            "## Slide 3 (hidden)",
            "[Chart, as its data. Share: Q1 = 10%, Q3 = 30%]",
            "[Picture not shown: image.png]",
        ],
    ]


def test_libreoffices_text_keeps_a_comment_and_an_exponent_apart():
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "text", "style")
    )
    content = f"""<office:document-content {spaces}><office:automatic-styles>
    <style:style style:name="up" style:family="text">
    <style:text-properties style:text-position="super 58%"/></style:style>
    </office:automatic-styles><office:body><office:text><text:p>10<text:span
    text:style-name="up">6</text:span><office:annotation><text:p>Sure?</text:p></office:annotation>
    cells</text:p></office:text></office:body></office:document-content>"""
    raw = zipped({"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": content})
    text, note = (part.text for part in convert(raw, "a").parts)
    assert text == "10^6 [Comment: Sure?] cells" and "charts" in note

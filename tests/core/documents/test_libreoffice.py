"""Office's old formats and OpenDocument, as LibreOffice saves them."""

from core.documents.formats.any_file import convert
from tests.core.documents.libreoffice import saved_as


def read(kind):
    """Give each part's place and paragraphs."""
    *parts, last = convert(saved_as(kind), "a").parts
    assert last.text.startswith("[Not shown from a file of this format")
    return [(part.place, *part.text.split("\n\n")) for part in parts]


def test_a_doc_gives_its_struck_words_footer_and_comments():
    assert read("doc") == [
        ("合同", "# 合同", "Pay is monthly. ~~weekly~~"),
        ("", "[Headers and footers: Confidential 机密]"),
        ("", "[Comments: Is it due?]"),
    ]


def test_a_ppt_is_read_by_its_titles():
    (place, _, point, notes, untitled), last = read("ppt")
    assert (place, point, untitled) == ("Plan", "- Hire two", "Any questions?")
    assert notes.startswith("> Not before May") and last == ("预算", "## 预算", "- 三百万")


def test_an_odp_is_read_slide_by_slide():
    assert read("odp") == [
        ("slide 1", "## Slide 1", "### Plan", "- Hire two", "Speaker's notes:\n> Not before May"),
        ("slide 2", "## Slide 2", "Any questions?"),
        ("slide 3", "## Slide 3 (hidden)", "### 预算", "- 三百万"),
    ]


def test_an_ods_shows_its_cells_as_they_look_and_says_what_is_hidden():
    assert read("ods") == [
        (
            "sheet Sheet",
            "## Sheet Sheet",
            "| Rate [Comment: Net] | 7.50% | 2026-01-02 |\n| --- | --- | --- |\n| Old |",
            "[Hidden in the file, and shown here: rows: 1]",
        ),
        ("sheet 成本", "## Sheet 成本 (hidden)", "| Rent |\n| --- |"),
    ]

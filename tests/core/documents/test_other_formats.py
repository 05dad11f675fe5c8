"""PDF, mail, books, zips and texts. They are converted in this process, which is quicker."""

import struct
from email.message import EmailMessage

import pytest
from pypdf.annotations import Text as Note
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, NumberObject, TextStringObject

from core.documents.formats import any_file
from core.documents.formats.any_file import convert
from tests.fakes.documents import compound_file, pdf, pdf_writer, saved, word, zipped


@pytest.mark.parametrize("password", [None, ""])
def test_a_pdf_is_read_page_by_page(password):
    read = convert(pdf("Invoice 7\nof\xaece", "", None, password=password), "a")
    assert [(part.place, part.text.partition("\n\n")[2], part.scan) for part in read.parts] == [
        ("page 1", "Invoice 7\noffice", 0),  # The font has one glyph for "fi".
        ("page 2", "[This page is empty.]", 0),
        ("page 3", "[Page 3 is a scan, and is not shown.]", 3),
    ]


def test_a_pdf_gives_its_fields_comments_attachments_and_exponents():
    writer = pdf_writer("Form 10) Tj /F 7 Tf 5 Ts (6) Tj (")

    def field(kind, name, value):
        entries = {"/Subtype": NameObject("/Widget"), "/FT": NameObject(kind), "/V": value}
        entries |= {
            "/T": TextStringObject(name),
            "/Rect": ArrayObject(map(NumberObject, (0, 0, 9, 9))),
        }
        widget = DictionaryObject({NameObject(key): each for key, each in entries.items()})
        return writer.add_annotation(0, widget).indirect_reference

    fields = [
        field("/Tx", "Name", TextStringObject("张三")),
        field("/Btn", "Agreed", NameObject("/Yes")),
        field("/Btn", "Post", NameObject("/Off")),
    ]
    writer.root_object[NameObject("/AcroForm")] = DictionaryObject(
        {NameObject("/Fields"): ArrayObject(fields)}
    )
    writer.add_annotation(0, Note(rect=(0, 0, 9, 9), text="Check this"))
    writer.add_attachment("terms.txt", b"x")
    assert convert(saved(writer.write), "a.pdf").text.split("\n\n")[1:] == [
        "Form 10^6",
        "[Field Name: 张三]\n[Field Agreed: ☒ Yes]\n[Field Post: ☐]\n[Comment: Check this]",
        "[Attached file not shown: terms.txt]",
    ]


def test_a_mail_is_read_with_its_attachments():
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "ann@example.com", "报价"
    mail.set_content("plain")
    mail.add_alternative("<p>请查收</p>", subtype="html", charset="gb2312")
    for name, content in (("offer.docx", word("Total 70")), ("b.pdf", pdf("x", password="p"))):
        mail.add_attachment(content, "application", "octet-stream", filename=name)
    body, offer, locked = convert(mail.as_bytes(), "a.eml").parts
    assert body.text == "From: ann@example.com\nSubject: 报价\n\n请查收"
    assert offer.place == "attachment offer.docx" and offer.text.endswith("\n\nTotal 70")
    assert "b.pdf is protected by a password" in locked.text


def test_outlooks_mail_is_read_with_its_date_and_attachments():
    streams = {
        "__substg1.0_0037001F": "报价".encode("utf-16-le"),
        "__substg1.0_0C1A001E": b"Ann",
        "__substg1.0_10130102": b"<p>See <b>below</b></p>",
        "__properties_version1.0": bytes(32) + struct.pack("<HHIQ", 64, 0x39, 0, 116444736 * 10**9),
        "__attach_version1.0_#00000000": {
            "__substg1.0_3707001F": "a.txt".encode("utf-16-le"),
            "__substg1.0_37010102": b"Total 70",
        },
    }
    assert convert(compound_file(streams), "a").text == (
        "From: Ann\nDate: 1970-01-01 00:00:00+00:00\nSubject: 报价\n\nSee **below**\n\n"
        "# Attachment a.txt\n\nTotal 70"
    )


def test_a_book_is_read_by_its_chapters():
    files = {
        "mimetype": "application/epub+zip",
        "META-INF/container.xml": "<container "
        'xmlns="urn:oasis:names:tc:opendocument:xmlns:container">'
        '<rootfiles><rootfile full-path="book.opf"/></rootfiles></container>',
        "book.opf": '<package xmlns="http://www.idpf.org/2007/opf"><manifest><item id="a" '
        'href="a.xhtml" media-type="application/xhtml+xml"/></manifest>'
        '<spine><itemref idref="a"/></spine></package>',
        "a.xhtml": '<html xmlns="http://www.w3.org/1999/xhtml"><body><h1>One</h1><p>It began.</p>'
        "</body></html>",
    }
    (part,) = convert(zipped(files), "a").parts
    assert (part.place, part.text) == ("One", "# One\n\nIt began.")


def test_a_zip_is_listed_with_the_names_that_windows_wrote():
    raw = zipped({"docs/": "", "docs/xxxxxxxx.txt": "abc", "é.md": ""})
    text = convert(raw.replace(b"xxxxxxxx", "年度报告".encode("gbk")), "a.zip").text
    assert text.splitlines()[1:] == ["docs/年度报告.txt (3 bytes)", "é.md (0 bytes)"]


@pytest.mark.parametrize(
    ("raw", "name", "kind", "shown"),
    [
        (b"<table><tr><td>a</td></tr></table>", "export.xls", "html", "| a |"),
        (b"a\tb\r\n1\t2", "export.xls", "text", "a\tb\n1\t2"),
        (b"MIME-Version: 1.0\nContent-Type: text/html\n\n<p>Wiki</p>", "page.doc", "mail", "Wiki"),
        (rb"{\rtf1\ansi Caf\'e9}", "letter.doc", "word", "Café"),
        (rb"{\rtf1\ansi Dear", "a.rtf", "word", "Dear\n\n[The file is cut short here.]"),
        (b"<p>Hi <img src='a.png' alt='plan'></p>", "a.html", "html", "[Picture not shown: plan]"),
    ],
)
def test_a_file_is_read_by_what_it_is(raw, name, kind, shown):
    read = convert(raw, name)
    assert read.kind == kind and shown in read.text


def test_markdown_is_cited_by_its_headings_and_other_text_as_a_whole():
    raw = b"Intro\n# Leave\n## Sick\n```\n# code\n```\n# Pay\nMonthly"
    assert [part.place for part in convert(raw, "a.md").parts] == [
        "",
        "Leave",
        "Leave > Sick",
        "Pay",
    ]
    assert [part.place for part in convert(raw, "a.sh").parts] == [""]


def test_a_long_document_says_where_it_was_cut(monkeypatch):
    monkeypatch.setattr("core.documents.formats.pdf._PAGES", 1)
    assert "first 1 of 2 pages" in convert(pdf("a", "b"), "a").parts[-1].text
    monkeypatch.setattr(any_file, "_CHARACTERS", 30)
    assert "first 30 characters" in convert(b"x" * 31, "a").parts[-1].text


@pytest.mark.parametrize(
    ("codec", "text"),
    [
        ("cp1252", "name,city\nJosé,São Paulo\n"),
        ("cp1252", "item,price\ncoffee,3 €\n"),
        ("shift_jis", "名前,年齢\n佐藤太郎,30\n"),
        ("big5", "姓名,年齡\n陳大文,30\n"),
        ("gbk", "姓名,年龄\n张三,30\n"),
        ("cp949", "이름,나이\n김철수,30\n"),
        ("cp1251", "имя,город\nИван,Москва\n"),
        ("cp1250", "imię,miasto\nŁukasz,Łódź\n"),
        ("cp1253", "όνομα,πόλη\nΓιώργος,Αθήνα\n"),
        ("cp1256", "الاسم,المدينة\nمحمد,القاهرة\n"),
        ("utf-16", "name\n张三\n"),
    ],
)
def test_a_short_table_is_read_in_its_own_encoding(codec, text):
    assert convert(text.encode(codec), "a.csv").text == text

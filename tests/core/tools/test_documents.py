import base64
import datetime
import io
import random
import zipfile

import docx
import openpyxl
import pypdf
import pytest
from core.tools.documents import is_document, to_markdown, to_picture
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from core.base.errors import ToolError
from core.tools import documents


def saved(save, *arguments, **options):
    save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def pdf(*pages, password=None):
    def named(**values):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in values.items()})

    writer = pypdf.PdfWriter()
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, content = writer.add_blank_page(200, 200), DecodedStreamObject()
        content.set_data(f"BT /F 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page[NameObject("/Resources")] = named(Font=named(F=font))
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    return saved(writer.write)


def archive(name, megabytes=0):
    with (
        zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out,
        out.open(name, "w") as part,
    ):
        part.writelines(bytes(2**20) for _ in range(megabytes))
    return file.getvalue()


def opened(picture):
    return Image.open(io.BytesIO(base64.b64decode(picture.data)))


@pytest.mark.parametrize("password", [None, ""])
async def test_a_pdf_is_read_page_by_page(password):
    text = await to_markdown(pdf("Invoice 7", "", password=password), "a.pdf")
    assert (
        text == "## Page 1\n\nInvoice 7\n\n## Page 2\n\n[No text on this page. It may be a scan.]"
    )


async def test_a_word_file_keeps_its_order_forms_and_accepted_wording():
    document = docx.Document()
    document.add_heading("合同", 2)
    table = document.add_table(2, 2)
    table.cell(0, 0).text, table.cell(1, 1).text = "a|b", "one\ntwo"
    document.add_paragraph("Item", style="List Bullet")._p.addnext(
        parse_xml(
            f"<w:sdt {nsdecls('w')}><w:sdtContent><w:p><w:r><w:t>Pay </w:t></w:r>"
            "<w:del><w:r><w:delText>5</w:delText></w:r></w:del>"
            "<w:ins><w:r><w:t>7</w:t></w:r></w:ins></w:p></w:sdtContent></w:sdt>"
        )
    )
    assert await to_markdown(saved(document.save), "misnamed.pdf") == (
        "## 合同\n\n| a\\|b |  |\n| --- | --- |\n|  | one<br>two |\n\n- Item\n\nPay 7"
    )


async def test_a_workbook_is_a_table_for_each_sheet():
    book = openpyxl.Workbook()
    for row in (["销售"], [], [datetime.date(2026, 1, 2), 0.1 + 0.2, 0, "=B3*2"]):
        book.active.append(row)
    book.create_sheet("Spare").sheet_state = "hidden"
    assert await to_markdown(saved(book.save), "a.xlsx") == (
        "## Sheet\n\n| 销售 |  |  |  |\n| --- | --- | --- | --- |\n| 2026-01-02 | 0.3 | 0 | =B3*2 |"
        "\n\n## Spare (hidden)\n\n[This sheet is empty.]"
    )


async def test_a_vast_sheet_is_cut_short_with_a_note():
    book = openpyxl.Workbook()
    for row in range(1, 20):
        book.active.cell(row, 16384, row)
    text = await to_markdown(saved(book.save), "a.xlsx")
    assert "| 12 |" in text and "| 13 |" not in text
    assert "Only the first 200,000 cells" in text


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: pdf("x", password="secret"), "password"),
        (lambda: pdf("x")[:200], "damaged"),
        (lambda: b"\xd0\xcf\x11\xe0" + bytes(600), "password, or in an old Office format"),
        (lambda: archive("word/document.xml"), "damaged"),
        (lambda: archive("word/document.xml", 201), "unpacks to more than"),
        (lambda: archive("notes.txt"), "neither text nor a document"),
        (lambda: b"", "not a PDF"),
    ],
)
async def test_an_unreadable_document_is_named_with_the_cause(make, cause):
    with pytest.raises(ToolError, match=f"^report .*{cause}"):
        await to_markdown(make(), "report")


async def test_a_document_that_takes_too_long_is_given_up(monkeypatch):
    monkeypatch.setattr("core.documents.reader._SECONDS", 0)
    with pytest.raises(ToolError, match="too much time"):
        await to_markdown(pdf("x"), "a.pdf")


@pytest.mark.parametrize("raw", [b"", b"BMW sales", b"<svg/>", b"It starts with %PDF-"])
async def test_text_is_neither_a_picture_nor_a_document(raw):
    assert await to_picture(raw) is None
    assert not is_document(raw, "a.txt")


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
async def test_a_picture_that_providers_take_is_left_as_it_is(kind):
    raw = saved(Image.new("RGB", (40, 30), "red").save, kind)
    picture = await to_picture(raw)
    assert (picture.mime, base64.b64decode(picture.data)) == (f"image/{kind.lower()}", raw)


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("P", "GIF"), ("RGB", "BMP"), ("I;16", "TIFF"), ("RGBA", "WEBP"), ("CMYK", "JPEG")],
)
async def test_other_pictures_are_converted(mode, kind):
    picture = await to_picture(saved(Image.new(mode, (40, 30)).save, kind))
    image = opened(picture)
    assert (image.mode, image.size) == ("RGB", (40, 30))
    assert picture.mime == ("image/jpeg" if kind == "JPEG" else "image/png")


async def test_a_photograph_is_shrunk_and_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    raw = saved(Image.new("RGB", (4000, 400)).save, "JPEG", exif=exif)
    assert opened(await to_picture(raw)).size == (200, 2000)


async def test_a_photograph_with_faulty_camera_notes_is_still_shown():
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "camera"
    raw = saved(Image.new("RGB", (40, 30)).save, "JPEG", exif=exif)
    text_as_resolution = raw.replace(b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02")
    assert text_as_resolution != raw
    assert opened(await to_picture(text_as_resolution)).size == (30, 40)


async def test_a_heavy_picture_is_made_light_enough():
    noise = Image.frombytes("RGB", (1200, 1200), random.Random(1).randbytes(3 * 1200**2))
    assert len(base64.b64decode((await to_picture(saved(noise.save, "BMP"))).data)) < 3 * 2**20


@pytest.mark.parametrize("side", [8000, 14000])
async def test_a_picture_that_unpacks_to_too_much_is_refused(side):
    with pytest.raises(ToolError, match="megapixels"):
        await to_picture(saved(Image.new("1", (side, side)).save, "PNG"))


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "WEBP", "BMP"])
async def test_a_picture_cut_short_is_refused(kind):
    raw = saved(Image.linear_gradient("L").save, kind)
    with pytest.raises(ToolError, match="damaged"):
        await to_picture(raw[: len(raw) // 2])


async def test_a_png_with_a_damaged_optional_chunk_is_mended():
    Image.new("RGB", (4, 4)).save(png := io.BytesIO(), "PNG", icc_profile=b"profile")
    raw = png.getvalue().replace(b"ICC Profile", b"ICC profile")
    picture = Image.open(io.BytesIO(base64.b64decode((await to_picture(raw)).data)))
    assert (picture.size, picture.info) == ((4, 4), {})


async def test_a_picture_that_passes_the_decoders_memory_is_refused(monkeypatch):
    monkeypatch.setattr(documents, "_MEMORY_BYTES", 150 * 2**20)
    assert await to_picture(saved(Image.new("RGB", (40, 30)).save, "PNG"))
    with pytest.raises(ToolError, match="too much time or memory"):
        await to_picture(saved(Image.new("RGB", (7000, 7000)).save, "PNG", compress_level=1))


async def test_a_large_picture_keeps_its_colours_in_place_and_is_white_where_it_was_clear():
    image = Image.new("P", (4100, 901))
    image.putpalette([0, 0, 0, 255, 0, 0])
    image.paste(1, (0, 450, 4100, 901))
    shrunk = opened(await to_picture(saved(image.save, "PNG", transparency=0)))
    column = [shrunk.getpixel((1000, row)) for row in range(shrunk.height)]
    assert shrunk.size == (2000, 440)
    assert set(column[:215]) == {(255, 255, 255)} and set(column[225:]) == {(255, 0, 0)}

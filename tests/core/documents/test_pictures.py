import base64
import io
import random

import pillow_heif
import pytest
from PIL import Image

from core.base.errors import ToolError
from core.base.file_kinds import is_document
from core.documents import pictures
from core.documents.pictures import fit_picture
from tests.fakes.documents import saved


async def to_picture(raw):
    fitted = await fit_picture(raw)
    [picture] = fitted.pictures if fitted else [None]
    return picture


def opened(picture):
    return Image.open(io.BytesIO(base64.b64decode(picture.data)))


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
    raw = saved(Image.new("RGB", (4000, 2000)).save, "JPEG", exif=exif)
    assert opened(await to_picture(raw)).size == (1000, 2000)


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
    monkeypatch.setattr(pictures, "_MEMORY_BYTES", 150 * 2**20)
    assert await to_picture(saved(Image.new("RGB", (40, 30)).save, "PNG"))
    with pytest.raises(ToolError, match="too much time or memory"):
        await to_picture(saved(Image.new("RGB", (7000, 7000)).save, "PNG", compress_level=1))


async def test_a_large_picture_keeps_its_colours_in_place_and_is_white_where_it_was_clear():
    image = Image.new("P", (4100, 1803))
    image.putpalette([0, 0, 0, 255, 0, 0])
    image.paste(1, (0, 900, 4100, 1803))
    shrunk = opened(await to_picture(saved(image.save, "PNG", transparency=0)))
    column = [shrunk.getpixel((1000, row)) for row in range(shrunk.height)]
    assert shrunk.size == (2000, 880)
    assert set(column[:435]) == {(255, 255, 255)} and set(column[445:]) == {(255, 0, 0)}


async def test_a_phones_heic_and_an_avif_are_seen():
    image = Image.new("RGB", (64, 48), "red")
    for raw in (saved(pillow_heif.from_pillow(image).save), saved(image.save, "AVIF")):
        shown = opened(await to_picture(raw))
        red, green, blue = shown.getpixel((30, 20))
        assert (shown.format, shown.size) == ("JPEG", (64, 48)) and red > 240 > 20 > green + blue


async def test_a_long_screenshot_is_cut_into_tiles_at_its_own_width():
    image = Image.new("L", (1080, 12000), 255)
    image.paste(0, (0, 11990, 1080, 12000))
    fitted = await fit_picture(saved(image.save, "PNG", compress_level=1))
    tiles = list(map(opened, fitted.pictures))
    assert {tile.width for tile in tiles} == {1080} and "7 tiles" in fitted.note
    assert 12000 < sum(tile.height for tile in tiles) < 12600
    assert tiles[-1].getpixel((0, tiles[-1].height - 1)) == (0, 0, 0) != tiles[0].getpixel((0, 0))


async def test_a_fax_gives_its_pages_and_an_animation_says_what_it_left_out():
    first, *rest = (Image.new("L", (8, 8), shade * 20) for shade in range(10))
    fax = await fit_picture(saved(first.save, "TIFF", save_all=True, append_images=rest))
    assert [opened(each).getpixel((0, 0))[0] for each in fax.pictures] == list(range(0, 160, 20))
    assert "1 to 8 of its 10" in fax.note
    moving = await fit_picture(saved(first.save, "GIF", save_all=True, append_images=rest))
    assert len(moving.pictures) == 1 and "first frame" in moving.note

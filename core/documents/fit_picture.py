"""A script: a picture on stdin. On stdout, as JSON, its fault, or the picture in a form that every
provider takes, also when a request has many."""

import base64
import contextlib
import io
import itertools
import json
import math
import sys
import zlib

from PIL import Image, ImageOps, ImageSequence
from PIL.ExifTags import Base

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF", "AVIF")
_LONGEST_SIDE = 2000
_PICTURE_BYTES = 3 * 2**20
_MOST_PIXELS = 50_000_000
_STRIP_PIXELS = 2**17
_MOST_PIECES = 8
_LEGIBLE_SIDE = 700  # Writing on a screenshot is lost when it is made narrower than this.
_TILE_SIDE, _OVERLAP = 1200, 80

Encoded = tuple[str, bytes]  # A format and the content.


def _fitted(raw: bytes) -> tuple[list[Encoded], str]:
    """Give the pictures to show, and a note for the model."""
    formats: tuple[str, ...] = _FORMATS
    if raw[4:8] == b"ftyp":
        import pillow_heif

        pillow_heif.register_heif_opener(thumbnails=False, decode_threads=1)
        formats += ("HEIF",)
    with Image.open(io.BytesIO(raw), formats=formats) as image:
        fits = max(image.size) <= _LONGEST_SIDE and len(raw) <= _PICTURE_BYTES
        frames = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        if frames > 1:
            pages = itertools.islice(ImageSequence.Iterator(image), _MOST_PIECES)
            shown = [_converted(_loaded(page).copy()) for page in pages]
            return shown, f"[These are pages 1 to {len(shown)} of its {frames}.]"
        if _is_long(image.size):
            shown = _tiles(_loaded(image))
            return shown, f"[It is long, and is shown as {len(shown)} tiles that overlap a little.]"
        is_moving = image.format != "MPO" and getattr(image, "is_animated", False)
        image.draft(None, (_LONGEST_SIDE, _LONGEST_SIDE))  # A JPEG can be decoded smaller.
        _loaded(image)  # A provider would refuse a broken one, and with it every later request.
        still = (str(image.format), raw) if fits and _is_plain(image) else _converted(image)
        return [still], "[Only its first frame is shown.]" * is_moving


def _loaded(image: Image.Image) -> Image.Image:
    if image.width * image.height > _MOST_PIXELS:
        raise Image.DecompressionBombError
    image.load()
    return image


def _is_long(size: tuple[int, int]) -> bool:
    short, long = sorted(size)
    is_shrunk = long > _LONGEST_SIDE * 1.25 and short * long <= _MOST_PIXELS
    return is_shrunk and short * _LONGEST_SIDE / long < _LEGIBLE_SIDE


def _tiles(image: Image.Image) -> list[Encoded]:
    """Cut it along its length, into pieces that need not be shrunk much."""
    kind = image.format
    with contextlib.suppress(Exception):  # A camera's faulty notes do not spoil its picture.
        ImageOps.exif_transpose(image, in_place=True)
    short, long = sorted(image.size)
    count = math.ceil(long / ((_LONGEST_SIDE - _OVERLAP) * max(short / _TILE_SIDE, 1)))
    step, tiles = math.ceil(long / min(count, _MOST_PIECES)), []
    for start in range(0, long, step):
        end = min(start + step + _OVERLAP, long)
        box = (0, start, short, end) if image.height == long else (start, 0, end, short)
        tile = image.crop(box)
        tile.format, tile.info = kind, {k: v for k, v in tile.info.items() if k == "transparency"}
        tiles.append(_converted(tile))
    return tiles


def _without_damaged_chunks(raw: bytes) -> bytes:
    """Drop a PNG's optional chunks that are damaged, as browsers do and Pillow does not."""
    if not raw.startswith(b"\x89PNG"):
        return raw
    kept, start = bytearray(raw[:8]), 8
    while start < len(raw) and raw[start + 4 : start + 8] != b"IDAT":
        chunk = raw[start : start + 12 + int.from_bytes(raw[start : start + 4])]
        if not chunk[4:5].islower() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept += chunk
        start += len(chunk)
    return bytes(kept) + raw[start:]


def _is_plain(image: Image.Image) -> bool:
    return (
        image.format in ("PNG", "JPEG")
        and image.mode in ("1", "L", "LA", "P", "RGB", "RGBA")
        and not getattr(image, "is_animated", False)
        and image.getexif().get(Base.Orientation, 1) == 1
    )


def _converted(image: Image.Image) -> Encoded:
    """Make it upright and small: a PNG, which keeps writing sharp, unless it is a photograph."""
    photograph = image.format in ("JPEG", "MPO", "HEIF", "AVIF")
    flat = _reduced(image)
    with contextlib.suppress(Exception):  # A camera's faulty notes do not spoil its picture.
        flat.getexif()[Base.Orientation] = image.getexif().get(Base.Orientation, 1)
    image.close()
    flat.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    ImageOps.exif_transpose(flat, in_place=True)
    if not photograph:
        flat.save(png := io.BytesIO(), "PNG")
        if png.tell() <= _PICTURE_BYTES:
            return "PNG", png.getvalue()
    flat.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return "JPEG", jpeg.getvalue()


def _reduced(image: Image.Image) -> Image.Image:
    """Shrink it by a whole factor, onto white. Strip by strip, it is never copied at full size."""
    (width, height), factor = image.size, max(max(image.size) // _LONGEST_SIDE, 1)
    flat = Image.new("RGB", (-(-width // factor), -(-height // factor)), "white")
    rows = factor * max(_STRIP_PIXELS // (width * factor), 1)
    for top in range(0, height, rows):
        strip = image.crop((0, top, width, min(top + rows, height)))
        if strip.mode.startswith("I;16"):
            strip = strip.convert("I").point(lambda value: value / 256)
        strip = strip.convert("RGBA" if strip.has_transparency_data else "RGB").reduce(factor)
        flat.paste(strip, (0, top // factor), strip if strip.mode == "RGBA" else None)
    return flat


def main() -> None:
    answer: dict[str, object]
    try:
        shown, note = _fitted(_without_damaged_chunks(sys.stdin.buffer.read()))
        pictures = [
            (f"image/{kind.lower()}", base64.b64encode(raw).decode()) for kind, raw in shown
        ]
        answer = {"pictures": pictures, "note": note}
    except Image.DecompressionBombError:
        most = _MOST_PIXELS // 10**6
        answer = {"fault": f"The picture has over {most} megapixels. Use a smaller copy."}
    except MemoryError:
        sys.exit(1)
    except Exception:  # The decoders raise errors of every kind for a broken file.
        answer = {"fault": "The picture is damaged or cut short. Ask for a new copy."}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()

"""A script: a picture on stdin. On stdout its format or its fault, a line break, and the picture
in a form that every provider takes, also when a request has many."""

import contextlib
import io
import sys
import zlib

from PIL import Image, ImageOps
from PIL.ExifTags import Base

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
_LONGEST_SIDE = 2000
_PICTURE_BYTES = 3 * 2**20
_MOST_PIXELS = 50_000_000
_STRIP_PIXELS = 2**17


def _fitted(raw: bytes) -> tuple[str, bytes]:
    with Image.open(io.BytesIO(raw), formats=_FORMATS) as image:
        fits = max(image.size) <= _LONGEST_SIDE and len(raw) <= _PICTURE_BYTES
        image.draft(None, (_LONGEST_SIDE, _LONGEST_SIDE))  # A JPEG can be decoded smaller.
        if image.width * image.height > _MOST_PIXELS:
            raise Image.DecompressionBombError
        image.load()  # A provider would refuse a broken one, and with it every later request.
        return (str(image.format), raw) if fits and _is_plain(image) else _converted(image)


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


def _converted(image: Image.Image) -> tuple[str, bytes]:
    """Make it upright and small: a PNG, which keeps writing sharp, unless it is a photograph."""
    photograph = image.format in ("JPEG", "MPO")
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
    try:
        kind, raw = _fitted(_without_damaged_chunks(sys.stdin.buffer.read()))
    except Image.DecompressionBombError:
        kind, raw = "enormous", b"%d" % (_MOST_PIXELS // 10**6)
    except MemoryError:
        sys.exit(1)
    except Exception:  # The decoders raise errors of every kind for a broken file.
        kind, raw = "damaged", b""
    sys.stdout.buffer.write(kind.lower().encode() + b"\n" + raw)


if __name__ == "__main__":
    main()

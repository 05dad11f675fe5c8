"""Files that are not plain text, in the forms that a model takes: Markdown, or a picture."""

import asyncio
import base64
import contextlib
import io
import json
import re
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

from core.base.errors import ToolError
from core.base.messages import Picture
from core.base.processes import run_script
from core.base.texts import Text

if TYPE_CHECKING:
    from PIL.Image import Image

_CONVERTER = Path(__file__).parent / "files" / "convert.py"
_SECONDS, _MEMORY_BYTES = 60, 2**30
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # Also the wrapping of a new file that has a password.
_PICTURE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0|II\*\0|MM\0\*", re.S)
_MOST_PIXELS = 50_000_000
# What every provider takes, also when a request has many pictures.
_LONGEST_SIDE = 2000
_PICTURE_BYTES = 3 * 2**20


def is_document(raw: bytes, name: str) -> bool:
    """Tell whether `to_markdown` is the way to read it."""
    if name.lower().endswith(".pdf") and b"%PDF-" in raw[:1024]:
        return True
    return raw.startswith((b"%PDF-", b"PK\3\4", _OLD_OFFICE))


async def to_markdown(raw: bytes, name: str) -> str:
    """Convert a PDF, Word or Excel file, told apart by content; `name` is what errors call it."""
    if raw.startswith(_OLD_OFFICE):
        raise ToolError(Text("files.old_office", path=name))
    if not raw.startswith(b"PK") and b"%PDF-" not in raw[:1024]:
        raise ToolError(Text("files.no_document", path=name))
    output = await run_script(_CONVERTER, given=raw, seconds=_SECONDS, memory_bytes=_MEMORY_BYTES)
    if output is None:
        raise ToolError(Text("files.heavy", path=name))
    answer: dict[str, str] = await asyncio.to_thread(json.loads, output)
    if "fault" in answer:
        raise ToolError(Text(answer["fault"], path=name, detail=answer.get("detail")))
    return answer["text"]


def to_picture(raw: bytes) -> Picture | None:
    """Fit a picture for a model; None if it is none, `ToolError` if broken or enormous. Blocks."""
    if not _PICTURE.match(raw):
        return None
    from PIL import Image

    raw = _without_damaged_chunks(raw)
    try:
        formats = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
        with Image.open(io.BytesIO(raw), formats=formats) as image:
            fits = max(image.size) <= _LONGEST_SIDE and len(raw) <= _PICTURE_BYTES
            image.draft(None, (_LONGEST_SIDE, _LONGEST_SIDE))  # A JPEG can be decoded smaller.
            if image.width * image.height > _MOST_PIXELS:
                raise Image.DecompressionBombError
            image.load()  # A provider would refuse a broken one, and with it every later request.
            kind = image.format
            if not (fits and _is_plain(image)):
                kind, raw = _converted(image)
    except Image.DecompressionBombError:
        most = _MOST_PIXELS // 10**6
        raise ToolError(f"The picture has over {most} megapixels. Use a smaller copy.") from None
    except Exception:  # The decoders raise errors of every kind for a broken file.
        raise ToolError("The picture is damaged or cut short. Ask for a new copy.") from None
    return Picture(f"image/{kind}".lower(), base64.b64encode(raw).decode())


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


def _is_plain(image: "Image") -> bool:
    from PIL.ExifTags import Base

    return (
        image.format in ("PNG", "JPEG")
        and image.mode in ("1", "L", "LA", "P", "RGB", "RGBA")
        and not getattr(image, "is_animated", False)
        and image.getexif().get(Base.Orientation, 1) == 1
    )


def _converted(image: "Image") -> tuple[str, bytes]:
    """Make it upright and small: a PNG, which keeps writing sharp, unless it is a photograph."""
    from PIL import Image, ImageOps

    photograph = image.format in ("JPEG", "MPO")
    if image.mode.startswith("I;16"):
        image = image.convert("I").point(lambda value: value / 256)
    if image.mode not in ("RGB", "RGBA"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    with contextlib.suppress(Exception):  # A camera's faulty notes do not spoil its picture.
        ImageOps.exif_transpose(image, in_place=True)
    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image if image.mode == "RGBA" else None)
    if not photograph:
        flat.save(png := io.BytesIO(), "PNG")
        if png.tell() <= _PICTURE_BYTES:
            return "PNG", png.getvalue()
    flat.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return "JPEG", jpeg.getvalue()

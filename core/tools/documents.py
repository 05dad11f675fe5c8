"""Files that are not plain text, in the forms that a model takes: Markdown, or a picture."""

import base64
import re
from pathlib import Path

from core.base.errors import ToolError
from core.base.messages import Picture
from core.base.processes import run_script
from core.base.texts import Text
from core.documents.reader import read_document

_FITTER = Path(__file__).parent / "files" / "fit_picture.py"
_SECONDS, _MEMORY_BYTES = 60, 2**30
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"  # Also the wrapping of a new file that has a password.
_PICTURE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0|II\*\0|MM\0\*", re.S)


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
    return (await read_document(raw, name)).text


async def to_picture(raw: bytes) -> Picture | None:
    """Fit a picture for a model. Gives None if it is none; raises `ToolError` if it is unusable.

    A small file can unpack to gigabytes, so a child process decodes it.
    """
    if not _PICTURE.match(raw):
        return None
    output = await run_script(_FITTER, given=raw, seconds=_SECONDS, memory_bytes=_MEMORY_BYTES)
    if output is None:
        raise ToolError("The picture takes too much time or memory to read. Use a smaller copy.")
    kind, _, rest = output.partition(b"\n")
    if kind == b"enormous":
        raise ToolError(f"The picture has over {int(rest)} megapixels. Use a smaller copy.")
    if kind == b"damaged":
        raise ToolError("The picture is damaged or cut short. Ask for a new copy.")
    return Picture(f"image/{kind.decode()}", base64.b64encode(rest).decode())

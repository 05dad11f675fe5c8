"""What a terminal sends, within the limits, and the files that it receives."""

import base64
import itertools
import json
import os
import stat
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.files import plain_text
from core.config.settings import Limits

_MOST_FILES = 10
_NAME_BYTES = 180
_ENVELOPE_BYTES = 1024


def typed_text(raw: bytes, limits: Limits) -> str:
    """Decode input that was read up to one byte past the limit. Raises `Problem`."""
    if len(raw) > limits.message_bytes:
        raise Problem(Text("terminal.too_long", limit=limits.message_bytes))
    try:
        return plain_text(raw).strip()
    except UnicodeError:
        raise Problem(Text("terminal.not_text")) from None


def attachment(name: str, limits: Limits) -> Json:
    """Read a file as a resource block; the service tells a picture by its content. Blocks."""
    try:
        path = Path(name).expanduser()
        if stat.S_ISDIR(path.stat().st_mode):
            raise Problem(Text("terminal.a_folder", path=name))
        with path.open("rb") as file:
            content = file.read(limits.file_bytes + 1)
    except (OSError, ValueError, RuntimeError) as error:
        cause = getattr(error, "strerror", error)
        raise Problem(Text("terminal.unreadable", path=name, cause=cause)) from None
    if len(content) > limits.file_bytes:
        raise Problem(Text("terminal.file_too_large", path=name, limit=limits.file_bytes))
    blob = base64.b64encode(content).decode()
    return {"type": "resource", "resource": {"uri": path.name, "blob": blob}}


def message(text: str, files: Sequence[Json], limits: Limits) -> list[Json]:
    if len(text.encode(errors="replace")) > limits.message_bytes:
        raise Problem(Text("terminal.too_long", limit=limits.message_bytes))
    blocks = [{"type": "text", "text": text}, *files]
    if len(files) > _MOST_FILES or len(json.dumps(blocks)) + _ENVELOPE_BYTES > limits.line_bytes:
        size = limits.line_bytes * 3 // 4
        raise Problem(Text("terminal.too_much", files=_MOST_FILES, size=size))
    return blocks


def save(folder: Path, name: str, content_b64: str) -> Path:
    """Save a received file without replacing another, or saving it twice. Blocks."""
    content = base64.b64decode(content_b64)
    last = PurePosixPath(name.replace("\\", "/")).name
    plain = PurePosixPath("".join(filter(str.isprintable, last)).lstrip(".- ") or "file")
    stem = plain.stem.encode()[:_NAME_BYTES].decode(errors="ignore")
    folder.mkdir(mode=0o700, exist_ok=True)
    for mark in itertools.chain([""], (f"-{number}" for number in itertools.count(2))):
        path = folder / f"{stem}{mark}{plain.suffix[:12]}"
        if not os.path.lexists(path):
            with path.open("xb") as file:
                file.write(content)
            break
        if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
            break
    return path

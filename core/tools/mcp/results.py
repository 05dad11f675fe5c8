"""A tool's result to what a model can take."""

import base64
import json
import zlib

import mcp_types as types

from core.models.messages import Picture
from core.tools.documents import to_picture
from core.tools.tool import Output, ToolError

_MOST_PICTURES = 8


def to_output(result: types.CallToolResult) -> Output:
    """Blocks."""
    texts: list[str] = []
    pictures: list[Picture] = []

    def attach(data: str, what: str) -> None:
        if len(pictures) == _MOST_PICTURES:
            texts.append(f"[{what}: left out, after {_MOST_PICTURES} pictures]")
            return
        try:
            picture = to_picture(_mended(base64.b64decode(data)))
        except (ValueError, ToolError):
            picture = None
        texts.append(f"[{what}: {'attached' if picture else 'cannot be shown'}]")
        pictures.extend([picture] if picture else [])

    for block in result.content:
        match block:
            case types.TextContent():
                texts.append(block.text)
            case types.ImageContent():
                attach(block.data, block.mime_type)
            case types.ResourceLink():
                texts.append(f"[{block.name}]({block.uri}) {block.description or ''}".strip())
            case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
                texts.append(f"{resource.uri}:\n{resource.text}")
            case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
                attach(blob.blob, str(blob.uri))
            case _:
                texts.append(f"[{block.type}: cannot be shown]")
    # A server should repeat structured content as text; one that does not is not left unheard.
    if result.structured_content is not None and not any(b.type == "text" for b in result.content):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return Output("\n".join(texts) or "[No content]", tuple(pictures), result.is_error)


def _mended(raw: bytes) -> bytes:
    """Drops a PNG's optional chunks that are damaged, as browsers do and Pillow does not. The
    protocol's reference server sends such a picture."""
    if not raw.startswith(b"\x89PNG"):
        return raw
    kept, start = bytearray(raw[:8]), 8
    while start < len(raw) and raw[start + 4 : start + 8] != b"IDAT":
        chunk = raw[start : start + 12 + int.from_bytes(raw[start : start + 4])]
        if not chunk[4:5].islower() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept += chunk
        start += len(chunk)
    return bytes(kept) + raw[start:]

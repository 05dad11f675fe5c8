"""Turns a tool's result into what a model can take."""

import asyncio
import base64
import contextlib
import json
import mimetypes
import re
from collections.abc import Callable
from urllib.parse import unquote

import mcp_types as types

from core.base.errors import ToolError
from core.base.json_weight import outweighs
from core.base.messages import Picture
from core.documents.pictures import fit_picture
from core.tools.tool import Output

Save = Callable[[str, bytes], str]  # Saves a file under a name like that, and gives its path.

_MOST_PICTURES = 8
_MOST_FILES = 50
_MOST_WEIGHT = 32 * 2**20  # Of a text that is parsed, to see whether it repeats the data.
_SHORTEST_FILE = 64  # Characters of base64; a shorter value may be in the data by chance.


async def to_output(result: types.CallToolResult, tool: str, save: Save) -> Output:
    """Gather the texts and pictures of a result, and save its files."""
    texts: list[str] = []
    pictures: list[Picture] = []
    attached: list[str] = []
    files = 0

    async def attach(data: str, mime: str | None, uri: str = "") -> None:
        nonlocal files
        files += 1
        what = uri[:200] or mime
        if files > _MOST_FILES:
            texts.append(f"[{what}: left out, after {_MOST_FILES} files]")
            return
        try:
            raw = await asyncio.to_thread(base64.b64decode, data)
        except ValueError:
            texts.append(f"[{what}: damaged]")
            return
        attached.extend([data] if len(data) > _SHORTEST_FILE else [])
        fitted = None
        if len(pictures) < _MOST_PICTURES:
            with contextlib.suppress(ToolError):
                fitted = await fit_picture(raw)
        pictures.extend(fitted.pictures if fitted else [])
        try:
            fate = f"saved as {await asyncio.to_thread(save, _file_name(uri, tool, mime), raw)}"
        except ToolError as error:
            fate = f"not saved. {error}"
        texts.append(fitted.after(f"[{what}: attached, {fate}]") if fitted else f"[{what}: {fate}]")

    for block in result.content:
        match block:
            case types.TextContent():
                texts.append(block.text)
            case types.ImageContent() | types.AudioContent():
                await attach(block.data, block.mime_type)
            case types.ResourceLink():
                texts.append(f"[{block.name}]({block.uri}) {block.description or ''}".strip())
            case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
                texts.append(f"{resource.uri}:\n{resource.text}")
            case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
                await attach(blob.blob, blob.mime_type, str(blob.uri))
    if result.structured_content is not None:
        texts += await asyncio.to_thread(_structured, result, attached)
    text = "\n".join(texts) or "[No content]"
    return Output(text, tuple(pictures), result.is_error, data=result.structured_content)


def _structured(result: types.CallToolResult, attached: list[str]) -> list[str]:
    """Give the structured content as a text, unless the blocks have said the same. Blocks."""
    said = [block.text for block in result.content if isinstance(block, types.TextContent)]
    if _repeats(result.structured_content, said):
        return []
    structured = json.dumps(result.structured_content, ensure_ascii=False)
    for data in attached:
        structured = structured.replace(f'"{data}"', '"[the file above]"')
    return [structured]


def _repeats(structured: object, said: list[str]) -> bool:
    """Tell whether structured content is only the text blocks again, as most servers send it.
    The SDKs wrap what is not an object in one of a single key, and give a list a block an item."""
    if not said:
        return False
    values = [structured]
    if isinstance(structured, dict) and len(structured) <= 1:
        values += structured.values() or said
    parsed = [_as_json(text) for text in said]
    blocks = [{"type": "text", "text": text} for text in said]
    return any(value in (*said, *parsed, said, parsed, blocks) for value in values)


def _as_json(text: str) -> object:
    try:
        return text if outweighs(text, _MOST_WEIGHT) else json.loads(text)
    except (ValueError, RecursionError):
        return text


def _file_name(uri: str, tool: str, mime: str | None) -> str:
    """Make a file name that a Markdown link can hold as it is."""
    last = unquote(re.split("[?#]", uri)[0].rpartition("/")[2])
    name = re.sub(r"[^\w.-]+", "_", last or tool).strip(".") or "file"
    if "." in name:
        return name
    kind = (mime or "").partition(";")[0].strip().lower()
    return name + (mimetypes.guess_extension(kind) or "." + re.split(r"\W", kind or "bin")[-1])

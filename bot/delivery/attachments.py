"""Stores the files that a prompt brings, and reads those that a reply links to."""

import asyncio
import base64
import mimetypes
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from bot.sensor_protocol.messages import Block, Quote, Unread
from core.agent.markup import clipped
from core.base.chat import Inline, inline
from core.base.disk import Spool
from core.base.errors import ToolError
from core.base.messages import Picture
from core.base.texts import Problem, Text
from core.documents.pictures import fit_picture
from core.models.transcription import is_audio
from core.store.pictures import Pictures
from core.workspace.provenance import UPLOADS
from core.workspace.workspace import Workspace

File = tuple[str, bytes | Spool]  # name, content

_MOST_FILES = 10
_UNREAD = {
    "too_large": "gateway.unread_too_large",
    "unsupported": "gateway.unread_unsupported",
    "folder": "gateway.unread_folder",
    "forwarded": "gateway.unread_forwarded",
    "failed": "gateway.unread_failed",
    "talk": "gateway.unread_talk",
}
# Markdown allows no bare space in a link, but models write a file's name as they were given it.
_WITH_SPACES = re.compile(
    r"""\]\(((?:sandbox:)?/agent_vm/[^\n<>"\]]{1,300}?\.\w{1,8}(?:#[^\n<>"()\]]{0,200})?)\)"""
)
# A citation's place in a file, as in a.pdf#page=2. The end of a.b#c.txt is none.
_PLACE = re.compile(r"(\.\w{1,8})#(?![^/]*\.[A-Za-z]\w{0,7}$)[^/]*$")


@dataclass(frozen=True)
class Attachments:
    """What a prompt's files come to."""

    lines: list[str] = field(default_factory=list)  # For the model.
    pictures: list[Picture] = field(default_factory=list)
    clips: list[str] = field(default_factory=list)  # The paths of recordings.
    faults: list[Text] = field(default_factory=list)  # For the person.
    files: list[str] = field(default_factory=list)  # The paths of all that are in the workspace.


def store_upload(workspace: Workspace, sensor: str, name: str, content: str, limit: int) -> str:
    """Store a file that came as base64, and return its path as the agent sees it. Blocks."""
    shown = inline(name)
    if len(content) * 3 // 4 - 2 > limit:
        raise Problem(Text("gateway.file_too_large", name=shown, limit=_size(limit)))
    try:
        raw = base64.b64decode("".join(content.split()), validate=True)
    except ValueError:
        raise Problem(Text("gateway.file_garbled", name=shown)) from None
    base = PurePosixPath(name.replace("\\", "/")).name.strip(". ") or "file"
    try:
        return workspace.add(f"{UPLOADS}/{sensor}/{base}", raw, keep_name=True)
    except ToolError as error:
        raise Problem(
            Text("gateway.file_not_saved", name=shown, cause=Inline(error.text, 300))
        ) from None


def path_of(workspace: Workspace, sensor: str, block: Block, limit: int) -> str:
    """Return the path of a block's file, or "", and store one that it carries. Blocks."""
    resource = block.resource
    data = block.data or (resource.blob if resource else "")
    if data or (resource and "blob" in resource.model_fields_set):
        unnamed = block.type + (mimetypes.guess_extension(block.mime) or "")
        name = block.name or (resource.uri if resource else "") or unnamed
        return store_upload(workspace, sensor, name, data, limit)
    return (_workspace_path(block.uri) or block.uri) if block.type == "resource_link" else ""


async def read_blocks(
    workspace: Workspace, pictures: Pictures, sensor: str, blocks: Sequence[Block], limit: int
) -> Attachments:
    """Store a prompt's files, and pick out its pictures and recordings."""
    came = Attachments()
    for block in blocks:
        try:
            path = await asyncio.to_thread(path_of, workspace, sensor, block, limit)
        except Problem as problem:
            came.lines.append(f"[A file came with this message and was not kept: {problem}]")
            came.faults.append(problem.text)
            continue
        if not path:
            continue
        came.lines.append(f"[Attached: {path[:2000]}]")
        if not path.startswith("/agent_vm/"):
            continue
        came.files.append(path[:2000])
        if len(came.pictures) + len(came.clips) >= _MOST_FILES:
            continue
        try:
            content = await asyncio.to_thread(workspace.read, path)
            if block.type == "audio" or block.mime.startswith("audio/") or is_audio(content):
                came.clips.append(path)
            elif fitted := await fit_picture(content):
                came.pictures.extend(await pictures.keep(fitted.pictures))
                came.lines[-1] = fitted.after(came.lines[-1])
        except ToolError as error:
            came.lines.append(f"[It cannot be opened: {error}]")
    return came


def quoted(quotes: Sequence[Quote], limit: int) -> str:
    """Set other people's words apart from the speaker's own."""
    parts = []
    for quote in quotes:
        parts.append(f"[Quoted from {' '.join(quote.sender.split()) or 'another message'}:]")
        parts += [f"> {line}" for line in quote.text.splitlines()]
    return clipped("\n".join(parts), limit)


def unread(attachments: Sequence[Unread], limit: int) -> tuple[list[str], list[Text]]:
    """Tell of attachments that stayed behind, in lines for the model and faults for the person."""
    size = _size(limit)
    faults = [
        Text(_UNREAD[each.why], name=inline(each.name) or Text("gateway.attachment"), limit=size)
        for each in attachments[:_MOST_FILES]
    ]
    return [f"[The person has been told: {fault}]" for fault in faults], faults


def linked_files(workspace: Workspace, text: str) -> tuple[list[File], list[Text]]:
    """Read the workspace files that a reply links to, and say why any cannot be sent. Blocks."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt()
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # It would drop file:.
    text = _WITH_SPACES.sub(r"](<\1>)", text)
    tokens = (child for token in parser.parse(text) for child in token.children or ())
    links = (str(token.attrGet("href") or token.attrGet("src") or "") for token in tokens)
    paths = filter(None, (_workspace_path(unquote(_PLACE.sub(r"\1", each))) for each in links))
    return read_files(workspace, list(dict.fromkeys(paths)))


def read_files(workspace: Workspace, paths: Sequence[str]) -> tuple[list[File], list[Text]]:
    """Return each file's name and content, and why any of them cannot be sent. Blocks."""
    files, faults = [], []
    for path in paths[:_MOST_FILES]:
        try:
            files.append((PurePosixPath(path).name, workspace.snapshot(path)))
        except ToolError:
            faults.append(Text("gateway.file_not_sent", name=inline(path)))
    if len(paths) > _MOST_FILES:
        faults.append(Text("gateway.too_many_files", limit=_MOST_FILES))
    return files, faults


def _size(count: int) -> str:
    unit, name = (2**20, "MB") if count >= 2**20 else (2**10, "KB") if count >= 2**10 else (1, "B")
    return f"{count * 10 // unit / 10:g} {name}"


def _workspace_path(link: str) -> str | None:
    for scheme in ("file://", "sandbox://", "sandbox:"):
        link = link.removeprefix(scheme)
    if re.fullmatch(r"/agent_vm/.*|/(?!/).*\.\w{1,8}", link):  # If it is outside, that is said.
        return link
    try:
        relative = not urlsplit(link).scheme and not link.startswith(("/", "#", "www."))
    except ValueError:
        return None
    return f"/agent_vm/{link.removeprefix('./')}" if relative and "." in link else None

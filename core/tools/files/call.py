"""One FileSystem call: its arguments, the places that it names, and then its work."""

import asyncio
import json
import re
import stat
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from core.base import disk
from core.base.errors import ToolError
from core.base.texts import Text
from core.config.settings import Limits
from core.documents.pictures import fit_picture
from core.documents.reader import DocumentReader
from core.tools.arguments import VERBATIM, Arguments
from core.tools.files.access import Access, Walk, existing
from core.tools.files.changes import Changes
from core.tools.files.finding import glob, listing
from core.tools.files.pages import Page
from core.tools.files.reading import Reading
from core.tools.files.search import Search
from core.tools.tool import Output
from core.workspace.history import History, Record
from core.workspace.paths import Place
from core.workspace.rules import Permission

# Besides the tool's own actions, three that only a paradigm's hook has.
READING = ("list", "read", "search", "glob", "read_whole", "exist_check")
_NEEDED = {
    "read": ("path",),
    "write": ("path", "content"),
    "edit": ("path", "old_string", "new_string"),
    "search": ("pattern",),
    "glob": ("pattern",),
    "move": ("path", "destination"),
    "copy": ("path", "destination"),
    "delete": ("path",),
}


class Request(Arguments):
    action: Literal[
        "list", "read", "write", "edit", "search", "glob", "move", "copy", "delete", "undo"
    ]
    path: str | None = None
    content: Annotated[str | None, VERBATIM] = None
    old_string: Annotated[str | None, VERBATIM] = None
    new_string: Annotated[str | None, VERBATIM] = None
    replace_all: bool = False
    destination: str | None = None
    pattern: Annotated[
        str | None,
        VERBATIM,
        Field(max_length=1000, description="search: a regex; glob: like **/*.csv"),
    ] = None
    offset: Annotated[NonNegativeInt, Field(description="First line or result, from 1")] = 0
    limit: Annotated[NonNegativeInt, Field(description="Most lines or results")] = 0
    depth: Annotated[NonNegativeInt, Field(description="Folder levels")] = 0

    def completed(self) -> "Request":
        """Check that the action has all it needs, and move a glob's leading folders to the path."""
        request = self.model_copy(update={"pattern": self.pattern or None})
        request.require(*_NEEDED.get(self.action, ()))
        if self.action == "edit" and self.old_string in ("", self.new_string):
            raise ToolError("old_string must be text from the file, and differ from new_string.")
        leading = re.match(r"([^*?[{]*/)(.+)", self.pattern or "")
        if self.action != "glob" or not leading:
            return request
        folder = leading[1]
        if not folder.startswith(("/", "~/")):
            folder = f"{self.path or '.'}/{folder}"
        return request.model_copy(update={"path": folder, "pattern": f"./{leading[2]}"})


@dataclass(frozen=True)
class Call:
    action: str
    request: Request
    access: Access
    places: list[tuple[Place, Permission]]
    undone: Record | None = None

    @classmethod
    def locate(cls, action: str, request: Request, access: Access, history: History) -> "Call":
        """Find the places that a request names. Blocks, and changes nothing."""
        path, write = request.path or ".", Permission.WRITABLE
        if action == "undo":
            record = _last_change(request.path, access, history)
            paths = record.step.paths[record.step.action == "copy" :] if record else []
            places = [(access.view.exact(each), write) for each in paths]
            return cls(action, request, access, places, record)
        need = Permission.READONLY if action in (*READING, "copy") else write
        places = [(access.locate(path, need, follow=action not in ("move", "delete")), need)]
        if action in ("move", "copy"):
            places.append((access.locate(request.destination or ".", write), write))
        return cls(action, request, access, places)

    @property
    def to_approve(self) -> tuple[str, ...]:
        """List what an owner has to agree to; nothing, if no owner has to."""
        if not any(self.access.needs_approval(place) for place, _ in self.places):
            return ()
        undone = [self.undone.file.name] if self.undone else []
        return (*(place.shown for place, _ in self.places), *undone)

    @property
    def question(self) -> Text:
        # Quoted, so that a line break in a name cannot pass for a part of the question.
        paths = " → ".join(json.dumps(place.shown, ensure_ascii=False) for place, _ in self.places)
        paths = paths.encode(errors="backslashreplace").decode()
        if self.undone:
            return Text("files.ask_undo", action=self.undone.step.action, paths=paths)
        if self.action in READING:
            return Text("files.ask_read", action=self.request.action, paths=paths)
        return Text("files.ask_change", action=self.request.action, paths=paths)

    async def codec(self, limits: Limits) -> str | None:
        """Find the encoding of the text that the call changes, if there is one."""
        if self.action not in ("write", "append", "edit"):
            return None
        place = self.places[0][0]
        try:
            raw = await asyncio.to_thread(disk.read, place.real, place.shown, limits.file_bytes)
        except ToolError:  # The change reads it too, and says why it cannot.
            return "utf_8"
        async with DocumentReader() as reader:
            return await reader.codec(raw, place.shown)

    def change(self, changes: Changes, codec: str | None) -> str:
        """Carry out an action that changes files. Blocks."""
        request = self.request
        if self.action == "undo":
            if self.undone is None:
                raise ToolError(
                    f"There is nothing to undo{' for that path' * bool(request.path)}. Only "
                    "FileSystem's own latest changes are kept, not those made with Bash."
                )
            return changes.undo(self.undone)
        first, last = self.places[0][0], self.places[-1][0]
        match self.action:
            case "write" | "append":
                store = changes.write if self.action == "write" else changes.append
                return store(first, request.content or "", codec)
            case "edit":
                old, new = request.old_string or "", request.new_string or ""
                return changes.edit(first, old, new, codec, everywhere=request.replace_all)
            case "move" | "copy":
                carry = changes.move if self.action == "move" else changes.copy
                return carry(first, last, into=(request.destination or "").endswith("/"))
            case _:
                return changes.delete(first)

    async def look(self, limits: Limits, reading: Reading) -> Output:
        request, access, place = self.request, self.access, self.places[0][0]
        page = Page(request.offset or 1, request.limit or None, limits.tool_output_bytes)
        pattern, depth = request.pattern or "", request.depth or None
        if self.action == "exist_check":
            return await asyncio.to_thread(_presence, place)
        if self.action == "list":
            return Output(await asyncio.to_thread(listing, access, place, depth or 1, page))
        if self.action == "glob":
            return Output(await asyncio.to_thread(glob, access, place, pattern, depth, page))
        search = Search(pattern, page)
        if self.action == "search" and await asyncio.to_thread(_is_folder, place):
            walk = Walk(access, place, depth, looking=True)
            hits = await search.in_folder(walk, place.shown, limits.file_bytes)
            return Output(hits, outside=await asyncio.to_thread(lambda: search.found_foreign))
        raw = await asyncio.to_thread(disk.read, place.real, place.shown, limits.file_bytes)
        if self.action == "search":
            return Output(await search.in_file(reading, raw, place.shown))
        if self.action == "read":
            if fitted := await fit_picture(raw):
                return Output(fitted.after(f"{place.shown} is a picture."), fitted.pictures)
            return await reading.page(raw, place.shown, page)
        text = await reading.whole(raw, place.shown)
        if len(text.encode()) > limits.message_bytes:
            raise ToolError(Text("files.long_text", path=place.shown, limit=limits.message_bytes))
        return Output(text)


def _last_change(path: str | None, access: Access, history: History) -> Record | None:
    if path is None:
        return history.latest(None)
    for follow in (False, True):
        if record := history.latest(access.locate(path, Permission.WRITABLE, follow=follow).shown):
            return record
    return None


def _is_folder(place: Place) -> bool:
    return stat.S_ISDIR(existing(place).st_mode)


def _presence(place: Place) -> Output:
    try:
        existing(place)
    except ToolError as error:
        return Output(str(error.text), failed=True)
    return Output(f"{place.shown} exists.")

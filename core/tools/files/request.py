"""The arguments of a FileSystem call."""

import re
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

from core.base.errors import ToolError
from core.tools.arguments import VERBATIM, Arguments

DESCRIPTION = (
    "Work with files. A relative path or /agent_vm/... is this chat's workspace; other paths "
    "are the host's, where the owner allows. read also takes PDF, Word, Excel and pictures. "
    "edit replaces old_string, which must be unique unless replace_all. move and copy take "
    "destination. undo reverts the last change (to path, if given)."
)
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

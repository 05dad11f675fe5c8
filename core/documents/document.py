"""A document as the reader gives it, and the reasons why it may give none."""

from dataclasses import dataclass
from enum import StrEnum

from core.base.errors import ToolError
from core.base.texts import Text


@dataclass(frozen=True, slots=True)
class Part:
    """A page, slide or sheet, or what stands under one heading."""

    # What a citation names: "page 3", "slide 2", "sheet Sales", "Leave > Sick leave". Text that
    # stands before any heading has none.
    place: str
    text: str  # Markdown, its own heading included. What was left out is marked in [brackets].
    scan: int = 0  # The page's number, if only a model that sees can read it.


@dataclass(frozen=True, slots=True)
class Document:
    kind: str  # What its content is, whatever its name: "pdf", "word", "text", "zip" and so on.
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts)


class Cause(StrEnum):
    """Why a file cannot be read. Each is the name of its message in `files.toml`."""

    DAMAGED = "damaged"
    LOCKED = "password"
    HEAVY = "heavy"  # It passed the limit of time or memory.
    UNPACKS_LARGE = "unpacks_large"
    UNSUPPORTED = "unsupported"  # It is no document or text, or of a format that is not read.


class Unreadable(ToolError):
    """A file cannot be read. `text` names it with the cause and the fix, in either language."""

    def __init__(self, cause: Cause, name: str = "", detail: object = "") -> None:
        super().__init__(Text(f"files.{cause}", path=name, detail=detail))
        self.cause, self.detail = cause, detail

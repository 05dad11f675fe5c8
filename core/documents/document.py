"""A document as the reader gives it, and the reasons why it may give none."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

from core.base.errors import ToolError
from core.base.texts import Text

SCAN_MARK = "[Page {} is a scan, and is not shown.]"  # A line in the text of such a part.

Loss = Literal["long", "damaged"]


@dataclass(frozen=True, slots=True)
class Part:
    """A page, slide or sheet, or what stands under one heading."""

    # What a citation names: "page 3", "slide 2", "sheet Sales", "Leave > Sick leave". Text that
    # stands before any heading has none.
    place: str
    text: str  # Markdown, its own heading included. What was left out is marked in [brackets].
    scan: int = 0  # The page's number, if only a model that sees can read it.
    lost: Loss | None = None  # Why text is missing here.


@dataclass(frozen=True, slots=True)
class Document:
    kind: str  # By its content: pdf, word, slides, sheets, book, mail, html, text or zip.
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts)

    @property
    def scans(self) -> list[int]:
        return [part.scan for part in self.parts if part.scan]

    def with_scans(self, texts: Mapping[int, str], unread: Container[int] = ()) -> "Document":
        """Put these pages' texts in place of their marks. The `unread` ones stay scans."""
        parts = (
            replace(
                part,
                text=part.text.replace(SCAN_MARK.format(part.scan), texts[part.scan]),
                scan=part.scan if part.scan in unread else 0,
            )
            if part.scan in texts
            else part
            for part in self.parts
        )
        return replace(self, parts=tuple(parts))


@dataclass(frozen=True, slots=True)
class Table:
    """A sheet's cells, as they are shown. It has no empty row, and rows may differ in length."""

    name: str
    rows: list[list[str]]
    is_hidden: bool = False
    is_cut: bool = False  # It is too large, and these are only its first rows.


class Cause(StrEnum):
    """Why a file cannot be read. Each is the key of its message."""

    DAMAGED = "files.damaged"
    LOCKED = "files.password"
    HEAVY = "files.heavy"  # It passed the limit of time or memory.
    UNPACKS_LARGE = "files.unpacks_large"
    PICTURE = "files.picture"  # It has no text, though a model can look at it.
    BAD_QUOTES = "files.bad_quotes"  # Of a CSV file. The detail is the line.
    UNSUPPORTED = "files.unsupported"  # It is no document or text, or of a format that is not read.


class Damage(StrEnum):
    """How a file is damaged, where that is known. Each is the key of its words."""

    CUT_SHORT = "files.cut_short"
    NO_PAGES = "files.no_pages"
    OTHER_BEGINNING = "files.other_beginning"


class Unreadable(ToolError):
    """A file cannot be read. `text` names it with the cause and the fix, in either language."""

    def __init__(self, cause: Cause, name: str = "", detail: object = "") -> None:
        said = Text(str(detail)) if detail in tuple(Damage) else detail
        super().__init__(Text(cause.value, path=name, detail=said))
        self.cause, self.detail = cause, detail

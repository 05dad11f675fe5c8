"""Writes the blocks that anydoc reads as Markdown.

Its own writer drops pictures, and its escapes and emphasis would keep a search from finding words.
"""

import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator

import anydoc

from core.documents.document import Cause, Unreadable
from core.documents.formats.numerals import item_number, spelled_out
from core.documents.formats.outline import Piece, not_shown, table, written

SLIDE = "\ufdd3"  # No character of any text.
_OBJECT = "Embedded object: "  # How anydoc describes one.
_UPRIGHT = re.compile(r"\\mathrm\{([^A-Za-z{}\\]*)\}")  # Digits and signs are upright anyway.
_WRITTEN = ("docx", "doc", "rtf", "odt")
_LONGEST_HEADING = 80
_CHAPTER = re.compile(r"第[\d一二三四五六七八九十百]+章\s[^，。]{1,30}$")
_NO_HEADING = re.compile(r"\n|[.,;!。，；！]$|\t\d+$")  # A sentence, or a line of the contents.


def parsed(raw: bytes, kind: anydoc.Format) -> anydoc.Document:
    """Have anydoc read a file. Raises `Unreadable`."""
    try:
        return anydoc.to_document(raw, kind)
    except anydoc.EncryptedError:
        raise Unreadable(Cause.LOCKED) from None
    except anydoc.ResourceLimitError:
        raise Unreadable(Cause.HEAVY) from None
    except anydoc.UnsupportedError:
        raise Unreadable(Cause.UNSUPPORTED) from None


def pieces_of(raw: bytes, kind: anydoc.Format) -> Iterator[Piece]:
    """Read a file's headings and paragraphs. A footnote follows the first that refers to it."""
    document = parsed(raw, kind)
    writer = _Writer(document)
    # Many writers use no heading styles, or one for the title, and then a citation has no place.
    is_unstyled = kind in _WRITTEN and sum(each.kind == "heading" for each in document.blocks) < 2
    for block in document.blocks:
        text = spelled_out(writer.block(block))
        if text and block.kind == "heading":
            yield min(block.level or 1, 6), " ".join(text.split())
        elif text and is_unstyled and (level := _apparent_level(block, text)):
            yield level, " ".join(text.split())
        elif text:
            yield 0, text
        yield from ((0, note) for note in writer.due_notes())


def by_slide(raw: bytes, kind: anydoc.Format) -> dict[int, list[str]]:
    """Read slides, each of which has been given a first paragraph of `SLIDE` and its number."""
    slides: dict[int, list[str]] = {}
    texts: list[str] = []
    for level, text in pieces_of(raw, kind):
        if start := re.search(f"{SLIDE}(\\d+)$", text):
            texts = slides.setdefault(int(start[1]), [])
        else:  # Only the speaker's notes come as a quotation.
            notes = "Speaker's notes:\n" * text.startswith("> ")
            texts.append(notes + written((level and 3, text)))
    return slides


def by_sheet(raw: bytes, kind: anydoc.Format, first: str) -> dict[str, str]:
    """Read each sheet's table, by its name. A lone sheet comes without one, and gets `first`."""
    tables, name = dict[str, str](), first
    for level, text in pieces_of(raw, kind):
        if level:
            name = text
        else:
            tables[name] = f"{tables[name]}\n\n{text}" if name in tables else text
    return tables


class _Writer:
    def __init__(self, document: anydoc.Document) -> None:
        self._notes = {note.id: note for note in document.notes}
        self._numbers: dict[str, int] = {}
        self._due: list[str] = []

    def due_notes(self) -> Iterator[str]:
        while self._due:
            name = self._due.pop(0)
            text = self._blocks(self._notes[name].blocks) if name in self._notes else "[Missing]"
            yield f"[^{self._numbers[name]}]: {spelled_out(text)}"

    def block(self, block: anydoc.Block) -> str:
        match block.kind:
            case "list" if listed := block.list:
                return "\n".join(self._items(listed))
            case "table" if found := block.table:
                return table([self._cell(slot.cell) for slot in row] for row in found.grid)
            case "block_quote":
                return textwrap.indent(self._blocks(block.blocks or ()), "> ")
            case "code_block":
                return f"```{block.lang or ''}\n{block.text}\n```"
            case "math":
                return f"$${_formula(block.text)}$$"
            case _:
                return self._inlines(block.content or ()).strip()

    def _blocks(self, blocks: Iterable[anydoc.Block]) -> str:
        pieces = ((each.level or 0, self.block(each)) for each in blocks)
        return "\n".join(written(piece) for piece in pieces if piece[1])

    def _cell(self, cell: anydoc.Cell | None) -> str:
        return self._blocks(cell.blocks) if cell else ""

    def _items(self, listed: anydoc.List) -> Iterator[str]:
        for number, item in enumerate(listed.items, listed.start):
            label = item.marker_label or item_number(listed.marker, number)
            if text := self._blocks(item.blocks):
                yield f"{label} {text}".replace("\n", "\n  ")

    def _inlines(self, inlines: Iterable[anydoc.Inline]) -> str:
        texts = []
        for is_struck, run in itertools.groupby(inlines, _is_struck):
            text = "".join(map(self._inline, run))
            words = text.strip()
            texts.append(text.replace(words, f"~~{words}~~") if is_struck and words else text)
        return "".join(texts)

    def _inline(self, inline: anydoc.Inline) -> str:
        match inline.kind:
            case "link":
                words, target = self._inlines(inline.content or ()), inline.target
                address = target.value if target and target.kind == "external" else ""
                return f"[{words}]({address})" if address not in ("", words) else words
            case "image":
                alt = inline.alt or ""
                what = "embedded object" if alt.startswith(_OBJECT) else "picture"
                return not_shown(what, alt.removeprefix(_OBJECT))
            case "note_ref":
                if (name := inline.note_id or "") not in self._numbers:
                    self._numbers[name] = len(self._numbers) + 1
                    self._due.append(name)
                return f"[^{self._numbers[name]}]"
            case "line_break":
                return "\n"
            case "math":
                return f"${_formula(inline.text)}$"
            case "checkbox":
                return "☒ " if inline.checked else "☐ "
            case _:
                return inline.text or ""


def _apparent_level(block: anydoc.Block, text: str) -> int:
    """Give the level of a line that only looks like a heading: a chapter's, or a short bold one."""
    if len(text) > _LONGEST_HEADING or _NO_HEADING.search(text):
        return 0
    if _CHAPTER.match(text):
        return 2
    if block.list and block.list.marker != "bullet":  # A clause that Word has numbered.
        block = next((each for item in block.list.items for each in item.blocks), block)
    words = [each for each in block.content or () if (each.text or "").strip()]
    return 3 * (bool(words) and all(each.style and each.style.bold for each in words))


def _is_struck(inline: anydoc.Inline) -> bool:
    return bool((style := inline.style) and style.strike)


def _formula(latex: str | None) -> str:
    return _UPRIGHT.sub(r"\1", latex or "")

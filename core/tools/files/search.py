"""FileSystem's search, in texts and documents."""

import asyncio
import json
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from core.base import disk
from core.base.errors import ToolError
from core.base.file_kinds import is_document, is_picture
from core.base.processes import run_script
from core.documents.document import SCAN_MARK, Document, Unreadable
from core.documents.reader import DocumentReader
from core.documents.scans import MOST_SCANS, Scanned
from core.tools.files.access import Entry, Walk
from core.tools.files.finding import left_out, printable
from core.tools.files.pages import Page
from core.tools.files.reading import Reading, plain_text
from core.tools.files.text import TextContent
from core.workspace.paths import Zone
from core.workspace.provenance import is_foreign

_MOST_HITS = 1000
_MOST_NAMED = 5
_BATCH_CHARACTERS = 2_000_000
_MATCHER = Path(__file__).with_name("match.py")
_MATCH_SECONDS = 10


class Passage(NamedTuple):
    name: str
    text: str
    line: int = 1  # The offset at which `read` gives it.
    place: str = ""
    wraps: bool = False  # Its lines end at a page's margin, and not where its writer ended them.
    is_one_line: bool = False  # To `read`, as a scanned page is.


class Search:
    """Searches texts in another process: a pattern that never ends would hold Python's lock."""

    def __init__(self, pattern: str, page: Page) -> None:
        self._pattern, self._page = pattern, page
        self._hits: list[tuple[str, str]] = []  # Each with its file's name.
        self._passed_over = 0
        self._unread: list[str] = []  # Why documents, or pages of them, were not searched.
        self._foreign: set[str] = set()  # Others' host files.
        self._quoted: set[str] = set()  # Files of which an error's words are given.

    @property
    def found_foreign(self) -> bool:
        """Whether a folder's results quote a host file that others may have written."""
        return not self._foreign.isdisjoint({name for name, _ in self._hits} | self._quoted)

    async def in_file(self, reading: Reading, raw: bytes, shown: str) -> str:
        name = printable(shown)
        if not (document := await reading.document(raw, shown)):
            await self._match([Passage(name, await reading.whole(raw, shown))])
            return self._results("")
        if document.scans:
            await self._match([])  # A faulty pattern is found before any page is paid for.
        scanned = await reading.scanned(raw, document.scans[:MOST_SCANS])
        await self._match(list(_passages(name, document, scanned)))
        unread = [page.text for page in scanned.values() if not page.is_read]
        if more := len(unread) + len(document.scans[MOST_SCANS:]):
            why = unread[0] if unread else "[Read them.]"
            return self._results(f"[Scanned pages not searched: {more}.] {why}")
        return self._results("")

    async def in_folder(self, walk: Walk, shown: str, file_bytes: int) -> str:
        entries, has_ended = iter(walk), False
        async with DocumentReader() as reader:
            while len(self._hits) < _MOST_HITS and not has_ended:
                passages: list[Passage] = []
                size = 0
                while size < _BATCH_CHARACTERS and not has_ended:
                    with disk.explained(shown):
                        more, other = await asyncio.to_thread(self._next, entries, file_bytes)
                    has_ended = not (more or other)
                    more += await self._converted(reader, *other) if other else []
                    size += sum(len(each.text) for each in more)
                    passages += more
                await self._match(passages)
        notes = [f"[Not searched: {why}]\n" for why in self._unread[:_MOST_NAMED]]
        if others := self._passed_over + len(self._unread[_MOST_NAMED:]):
            notes.append(f"[Binary, huge or unreadable files not searched: {others}.]\n")
        return self._results(left_out(walk) + "".join(notes))

    def _results(self, note: str) -> str:
        if len(self._hits) >= _MOST_HITS:
            note = f"[Stopped at {_MOST_HITS} matches. Narrow the pattern or the path.]"
        return self._page.of_results([hit for _, hit in self._hits], note)

    def _next(
        self, entries: Iterator[Entry], file_bytes: int
    ) -> tuple[list[Passage], tuple[bytes, str] | None]:
        """Read on through UTF-8 texts, up to a file that needs the converter. Blocks."""
        passages: list[Passage] = []
        size = 0
        for place, found in entries:
            if not (stat.S_ISREG(found.st_mode) and found.st_size):
                continue
            name = printable(place.shown)
            if place.zone is Zone.HOST and is_foreign(place.real):
                self._foreign.add(name)
            try:
                raw = disk.read(place.real, place.shown, file_bytes)
                if is_document(raw, name) or not (is_picture(raw) or _is_utf_8(raw)):
                    return passages, (raw, name)
                passages.append(Passage(name, TextContent(raw, name, "utf_8").plain))
            except ToolError:
                self._passed_over += 1
            if (size := size + found.st_size) > _BATCH_CHARACTERS and passages:
                break
        return passages, None

    async def _converted(self, reader: DocumentReader, raw: bytes, name: str) -> list[Passage]:
        try:
            if not is_document(raw, name):
                return [Passage(name, await plain_text(reader, raw, name))]
            document = await reader.read(raw, name)
        except Unreadable as error:
            self._unread.append(str(error))
            self._quoted.add(name)
            return []
        except ToolError:
            self._passed_over += 1
            return []
        if document.scans:
            self._unread.append(f"the scanned pages of {name}. Give that file as the path.")
        return list(_passages(name, document, {}))

    async def _match(self, passages: list[Passage]) -> None:
        def job() -> bytes:
            listed, most = [each._asdict() for each in passages], _MOST_HITS - len(self._hits)
            return json.dumps({"pattern": self._pattern, "passages": listed, "most": most}).encode()

        given = await asyncio.to_thread(job)
        output = await run_script(_MATCHER, given=given, seconds=_MATCH_SECONDS)
        if output is None:
            raise ToolError("The pattern takes too long. Simplify it: avoid repeats like (a+)+.")
        answer = json.loads(output)
        if "fault" in answer:
            raise ToolError(
                f"pattern is not a regular expression: {answer['fault']}. Put \\ before a special "
                "character that you mean literally. To find files by name, use glob."
            )
        self._hits += answer["hits"]


def _is_utf_8(raw: bytes) -> bool:
    try:
        return "\0" not in raw.decode()
    except UnicodeError:
        return False


def _passages(name: str, document: Document, scanned: Mapping[int, Scanned]) -> Iterator[Passage]:
    line = 1
    for part in document.parts:
        mark = SCAN_MARK.format(part.scan)
        yield Passage(name, part.text.replace(mark, ""), line, part.place, document.kind == "pdf")
        if part.scan in scanned and scanned[part.scan].is_read:
            at = line + part.text.count("\n", 0, part.text.find(mark))
            yield Passage(name, scanned[part.scan].text, at, part.place, True, is_one_line=True)
        line += part.text.count("\n") + 2

"""Gives a file's content as FileSystem's read and search need it: text, a document, a picture."""

import asyncio
import hashlib
import re
from dataclasses import dataclass

from core.base.file_kinds import is_document
from core.documents.document import SCAN_MARK, Document
from core.documents.reader import DocumentReader, read_document
from core.documents.scans import PAGES_AT_ONCE, Scanned, Scans
from core.tools.files.pages import Page
from core.tools.files.text import TextContent
from core.tools.tool import Caller, Output

_SCAN = re.compile(f"^{re.escape(SCAN_MARK).replace(re.escape('{}'), '([0-9]{1,6})')}$", re.M)


class LastDocument:
    """Remembers the last document: it is likely to be read on from the next offset."""

    def __init__(self) -> None:
        self._last = b"", "", Document("", ())

    async def read(self, raw: bytes, name: str) -> Document:
        digest = await asyncio.to_thread(lambda: hashlib.sha256(raw).digest())
        if (digest, name) != self._last[:2]:
            self._last = digest, name, await read_document(raw, name)
        return self._last[2]


async def plain_text(reader: DocumentReader, raw: bytes, name: str) -> str:
    """Decode a text file as it stands. Raises `ToolError` for any other."""
    codec = await reader.codec(raw, name)
    return await asyncio.to_thread(lambda: TextContent(raw, name, codec).plain)


@dataclass(frozen=True)
class Reading:
    """Reads for one caller, whose chat pays for scanned pages."""

    documents: LastDocument
    scans: Scans
    caller: Caller

    async def page(self, raw: bytes, name: str, page: Page) -> Output:
        """Give a page of lines. A scan counts as one line, so reading it moves no offset."""
        document = await self.document(raw, name)
        text = document.text if document else await self._text(raw, name)
        shown = await asyncio.to_thread(page.of_text, text)
        scans = set(document.scans if document else ())
        marks = [mark for mark in _SCAN.finditer(shown) if int(mark[1]) in scans]
        if len(marks) > PAGES_AT_ONCE:
            marks = marks[:PAGES_AT_ONCE]
            fewer = Page(page.offset, shown.count("\n", 0, marks[-1].end()) + 1, page.size)
            shown = await asyncio.to_thread(fewer.of_text, text)
        scanned = await self.scanned(raw, [int(mark[1]) for mark in marks])
        read = {number: each.text for number, each in scanned.items()}
        shown = _SCAN.sub(lambda mark: read.get(int(mark[1]), mark[0]), shown) if read else shown
        return Output(shown, extra_bytes=sum(len(each.encode()) for each in read.values()))

    async def whole(self, raw: bytes, name: str) -> str:
        if not (document := await self.document(raw, name)):
            return await self._text(raw, name)
        space, session = self.caller.space, self.caller.session_id
        return (await self.scans.read(document, raw, space, session)).text

    async def document(self, raw: bytes, name: str) -> Document | None:
        """Convert a document. A text file is none."""
        return await self.documents.read(raw, name) if is_document(raw, name) else None

    async def scanned(self, raw: bytes, numbers: list[int]) -> dict[int, Scanned]:
        return await self.scans.pages(raw, numbers, self.caller.space, self.caller.session_id)

    async def _text(self, raw: bytes, name: str) -> str:
        async with DocumentReader() as reader:
            return await plain_text(reader, raw, name)

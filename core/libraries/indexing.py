"""Reads the documents that wait in the libraries' copies, and has their passages indexed."""

import asyncio
import hashlib
import json
import sqlite3
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from core.base import disk
from core.base.errors import ToolError
from core.base.file_kinds import is_document
from core.base.processes import ScriptServer
from core.base.serialization import dump
from core.base.tasks import uninterrupted
from core.base.texts import Text
from core.documents.document import Cause, Document, Unreadable
from core.documents.reader import DocumentReader
from core.libraries.index import Index, StoredText, Waiting

_WRITER = Path(__file__).with_name("index_writer.py")
_SECONDS, _MEMORY_BYTES = 120, 2**30
_BATCH_DOCUMENTS, _BATCH_CHARACTERS, _BATCH_SECONDS = 100, 200_000, 1


@dataclass(frozen=True)
class _Read:
    document: Waiting
    parts: list[tuple[str, str]]  # Each one's place and text.
    fault: Text | None = None
    scans: list[int] = field(default_factory=list)  # The pages that no model has read yet.

    @property
    def job(self) -> dict[str, object]:
        fault = self.fault and StoredText.store(self.fault)
        return self.document._asdict() | {"parts": self.parts, "fault": fault, "scans": self.scans}


class Indexer:
    """Indexes one batch at a time, in two child processes that last until its block ends."""

    def __init__(self) -> None:
        self._reader, self._writer = DocumentReader(), ScriptServer(_WRITER, _MEMORY_BYTES)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await uninterrupted(asyncio.gather(self._reader.__aexit__(), self._writer.stop()))

    async def advance(self, index: Index, copy: Path) -> bool:
        """Index a few documents, and say whether any waited. Raises `sqlite3.Error`."""
        waiting = await asyncio.to_thread(index.waiting, _BATCH_DOCUMENTS)
        batch, size, deadline = list[_Read](), 0, time.monotonic() + _BATCH_SECONDS
        for each in waiting:
            batch.append(read := await self._read(each, index, copy))
            size += sum(len(text) for _, text in read.parts)
            if size > _BATCH_CHARACTERS or time.monotonic() > deadline:
                break
        if batch and not await self._write(index, batch):
            for read in batch:  # Find the one that is too much.
                if len(batch) == 1 or not await self._write(index, [read]):
                    fault = Unreadable(Cause.HEAVY, read.document.path).text
                    await self._write(index, [_Read(read.document, [], fault)])
        return bool(waiting)

    async def _read(self, waiting: Waiting, index: Index, copy: Path) -> _Read:
        if waiting.fault and not waiting.digest:  # It has no copy, so only its name is indexed.
            return _Read(waiting, [], StoredText(waiting.fault))
        try:
            raw = await asyncio.to_thread(content_of, copy, waiting.path, waiting.digest)
            if not raw and is_document(raw, waiting.path):
                raise ToolError(
                    Text("libraries.at", path=waiting.path, cause=Text("libraries.empty"))
                )
            document = await self._reader.read(raw, waiting.path) if raw else Document("text", ())
        except ToolError as error:
            return _Read(waiting, [], error.text)
        except ImportError as error:
            return _Read(waiting, [], Text("libraries.at", path=waiting.path, cause=error))
        if document.scans:
            document = document.with_scans(await asyncio.to_thread(index.scanned, waiting.digest))
        cause = _left_out(document)
        fault = cause and Text("libraries.at", path=waiting.path, cause=cause)
        parts = [(part.place, part.text) for part in document.parts]
        return _Read(waiting, parts, fault, document.scans)

    async def _write(self, index: Index, batch: list[_Read]) -> bool:
        given = await asyncio.to_thread(lambda: dump([read.job for read in batch]).encode())
        job = json.dumps(str(index.path)).encode()
        if answer := await self._writer.ask(job, given, seconds=_SECONDS):
            name, cause = json.loads(answer)
            error = sqlite3.OperationalError(cause)
            error.sqlite_errorname = name
            raise error
        return answer is not None


def content_of(copy: Path, path: str, digest: str) -> bytes:
    """Read a file of a copy. Raises `ToolError` if it no longer has that digest. Blocks."""
    with disk.explained(path), disk.opened(copy / path) as file:
        raw = file.read()
    if hashlib.sha256(raw).hexdigest() != digest:
        raise ToolError(Text("files.changed", path=path))
    return raw


def _left_out(document: Document) -> Text | None:
    if any(part.lost == "long" for part in document.parts):
        return Text("libraries.long")
    if places := [part.place for part in document.parts if part.lost == "damaged"]:
        return Text("libraries.partly_damaged", places=_some(places))
    if document.scans:
        return Text("libraries.scans", pages=_some(list(map(str, document.scans))))
    return None


def _some(names: list[str]) -> str:
    return ", ".join(names[:10]) + "…" * (len(names) > 10)

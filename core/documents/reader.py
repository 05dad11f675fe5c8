"""The one way to read a document. The work is done in a capped child process."""

import asyncio
import json
from pathlib import Path
from typing import Self

from core.base.processes import ScriptServer
from core.documents.document import Cause, Document, Part, Unreadable

_CONVERTER = Path(__file__).with_name("converter.py")
_SECONDS, _MEMORY_BYTES = 60, 2**30


class DocumentReader:
    """Reads files one after another, in one process that lives until the `async with` ends.

    Each file takes its turn among the shared processes, as the current claimant.
    """

    def __init__(self) -> None:
        self._converter = ScriptServer(_CONVERTER, _MEMORY_BYTES)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._converter.stop()

    async def read(self, raw: bytes, name: str) -> Document:
        """Read a document or a text file, by what it is. Raises `Unreadable`, calling it `name`."""
        job = json.dumps({"name": name}).encode()
        if (output := await self._converter.ask(job, raw, seconds=_SECONDS)) is None:
            raise Unreadable(Cause.HEAVY, name)
        return await asyncio.to_thread(_parsed, output, name)


async def read_document(raw: bytes, name: str) -> Document:
    """Read one file. For several, a `DocumentReader` is many times faster."""
    async with DocumentReader() as reader:
        return await reader.read(raw, name)


def _parsed(output: bytes, name: str) -> Document:
    answer = json.loads(output)
    if "cause" in answer:
        raise Unreadable(Cause(answer["cause"]), name, answer["detail"])
    return Document(answer["kind"], tuple(Part(*part) for part in answer["parts"]))

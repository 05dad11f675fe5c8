"""The one way to read a document. The work is done in a capped child process."""

import asyncio
import contextlib
import json
from pathlib import Path
from typing import Any, Self

from core.base.messages import Picture
from core.base.processes import ScriptServer
from core.documents.document import Cause, Document, Part, Table, Unreadable

_CONVERTER = Path(__file__).with_name("converter.py")
_SECONDS, _MEMORY_BYTES = 60, 2**30


class DocumentReader:
    """Reads files one after another, in one process that lives until the `async with` ends.

    Each file takes its turn among the shared processes, as the current claimant. The methods raise
    `Unreadable`, and call the file `name` in it.
    """

    def __init__(self) -> None:
        self._converter = ScriptServer(_CONVERTER, _MEMORY_BYTES)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._converter.stop()

    async def read(self, raw: bytes, name: str) -> Document:
        """Read a document, a web page or a text, by what it is."""
        answer = await self._ask("read", raw, name)
        return Document(answer["kind"], tuple(Part(*part) for part in answer["parts"]))

    async def tables(self, raw: bytes, name: str) -> list[Table]:
        """Read the sheets of a spreadsheet or a CSV file, or the tables of a document."""
        return [Table(*each) for each in (await self._ask("tables", raw, name))["tables"]]

    async def codec(self, raw: bytes, name: str) -> str | None:
        """Name the codec of a text, or None for binary data. UTF-8 needs no process."""
        with contextlib.suppress(UnicodeError):
            if "\0" not in await asyncio.to_thread(raw.decode):
                return "utf_8"
        codec: str | None = (await self._ask("codec", raw, name))["codec"]
        return codec

    async def draw(self, raw: bytes, name: str, page: int) -> Picture:
        """Draw a page of a PDF, for a model to read."""
        return Picture("image/jpeg", (await self._ask("draw", raw, name, page=page))["jpeg"])

    async def _ask(self, do: str, raw: bytes, name: str, **more: int) -> Any:
        job = json.dumps({"do": do, "name": name, **more}).encode()
        if (output := await self._converter.ask(job, raw, seconds=_SECONDS)) is None:
            raise Unreadable(Cause.HEAVY, name)
        answer = await asyncio.to_thread(json.loads, output)
        if "missing" in answer:
            raise ImportError(f"{answer['missing']}. Install the bot's dependencies again.")
        if "cause" in answer:
            raise Unreadable(Cause(answer["cause"]), name, answer["detail"])
        return answer


async def read_document(raw: bytes, name: str) -> Document:
    """Read one file. For several, a `DocumentReader` is many times faster."""
    async with DocumentReader() as reader:
        return await reader.read(raw, name)

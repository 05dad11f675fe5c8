"""Heavy libraries run in child processes, whose memory all comes back when they end.

A job is a line of JSON and then `size` bytes. So is each word from the child: any number with
`progress`, and then one with `error` or with the result.
"""

import asyncio
import contextlib
import json
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
Tell = Callable[[Json], None]


class Trouble(Exception):
    """In a child: `key` names a message of the catalogue."""

    def __init__(self, key: str, **values: object) -> None:
        super().__init__(key)
        self.message = {"error": key, **values}


class SpeechError(Exception):
    """In words for the owner."""


class Child:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process

    @classmethod
    async def start(cls, module: str) -> "Child":
        """Start a module of this package in a process that has the sensor's import path."""
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", f"{__package__}.{module}"),
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            limit=2**22,
        )
        return cls(process)

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    async def do(
        self, job: Json, content: bytes, progress: Tell, patience: float
    ) -> tuple[Json, bytes]:
        """A child that dies, or says nothing for `patience` seconds, is ended and has `error`."""
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        try:
            stdin.write(_packed(job, content))
            while True:
                async with asyncio.timeout(patience):
                    word = json.loads(await stdout.readuntil())
                    attached = await stdout.readexactly(word.pop("size"))
                if "progress" not in word:
                    return word, attached
                progress(word)
        except (OSError, EOFError):
            await self.end()
            return {"error": "died", "status": self._process.returncode}, b""

    async def end(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()


def serve(work: Callable[[Json, bytes, Tell], tuple[Json, bytes]]) -> None:
    """A child's whole life, which ends with its parent's."""
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Libraries print.

    def tell(word: Json, content: bytes = b"") -> None:
        out.write(_packed(word, content))
        out.flush()

    while line := sys.stdin.buffer.readline():
        job = json.loads(line)
        try:
            tell(*work(job, sys.stdin.buffer.read(job["size"]), tell))
        except Trouble as trouble:
            tell(trouble.message)
        except Exception as error:
            traceback.print_exc()
            tell({"error": "failed", "cause": repr(error)[:300]})


def _packed(word: Json, content: bytes) -> bytes:
    return json.dumps({**word, "size": len(content)}).encode() + b"\n" + content

"""Runs heavy libraries in child processes, whose memory all comes back when they end.

A job is a line of JSON and then `size` bytes. So is each message from the worker: any number with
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
Send = Callable[[Json], None]


class JobFailed(Exception):
    """A failure inside a worker. `key` names a message of the catalogue."""

    def __init__(self, key: str, **values: object) -> None:
        super().__init__(key)
        self.message = {"error": key, **values}


class SpeechError(Exception):
    """A failure, in words for the owner."""


class Worker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process

    @classmethod
    async def start(cls, module: str) -> "Worker":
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

    async def run(
        self, job: Json, content: bytes, progress: Send, silence: float
    ) -> tuple[Json, bytes]:
        """Do a job. A worker that dies, or is quiet for `silence` seconds, gives an `error`."""
        stdin, stdout = self._process.stdin, self._process.stdout
        assert stdin and stdout
        try:
            stdin.write(_packed(job, content))
            while True:
                async with asyncio.timeout(silence):
                    message = json.loads(await stdout.readuntil())
                    attached = await stdout.readexactly(message.pop("size"))
                if "progress" not in message:
                    return message, attached
                progress(message)
        except (OSError, EOFError):
            await self.stop()
            return {"error": "died", "status": self._process.returncode}, b""

    async def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()


def serve(work: Callable[[Json, bytes, Send], tuple[Json, bytes]]) -> None:
    """Do the parent's jobs with `work`, until the parent ends."""
    out = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Libraries print.

    def send(message: Json, content: bytes = b"") -> None:
        out.write(_packed(message, content))
        out.flush()

    while line := sys.stdin.buffer.readline():
        job = json.loads(line)
        try:
            send(*work(job, sys.stdin.buffer.read(job["size"]), send))
        except JobFailed as failure:
            send(failure.message)
        except Exception as error:
            traceback.print_exc()
            send({"error": "failed", "cause": repr(error)[:300]})


def _packed(message: Json, content: bytes) -> bytes:
    return json.dumps({**message, "size": len(content)}).encode() + b"\n" + content

"""Keeps what a server prints, masked and within bounds."""

import asyncio
import contextlib
import threading
from pathlib import Path

from core.config.secrets import Secrets

_FILE_BYTES = 256 * 1024
_TAIL = 600
_PAUSE_SECONDS = 0.002


class ServerLog:
    def __init__(self, path: Path, secrets: Secrets) -> None:
        self.tail = ""
        self._path, self._secrets = path, secrets
        self._writing = threading.Lock()

    async def add(self, lines: bytes) -> None:
        """Add output to the log. Give whole lines, so that no secret is cut in two."""
        text = self._secrets.mask(lines.decode(errors="replace"))[-(2**16) :]
        self.tail = (self.tail + text)[-_TAIL:]
        await asyncio.to_thread(self._append, text.encode())
        await asyncio.sleep(_PAUSE_SECONDS)  # One that prints without end then waits on its pipe.

    def _append(self, content: bytes) -> None:
        with self._writing, contextlib.suppress(OSError):  # A full disk must not stop the server.
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(0o600)
            if self._path.stat().st_size + len(content) > _FILE_BYTES:
                self._path.replace(self._path.with_suffix(".log.1"))
                self._path.touch(0o600)
            with self._path.open("ab") as file:
                file.write(content)

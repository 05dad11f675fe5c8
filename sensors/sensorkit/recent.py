"""Small maps that forget their oldest entries: one in memory, and one that outlives the process."""

import json
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

log = logging.getLogger(__name__)


class Latest(dict[K, V]):
    """Holds the entries that were `put` last."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity

    def put(self, key: K, value: V) -> None:
        self.pop(key, None)
        self[key] = value
        if len(self) > self.capacity:
            del self[next(iter(self))]


class Recent:
    """Kept in the sensor's state folder. For hints: a crash may lose the newest entry."""

    def __init__(self, name: str, capacity: int = 5000) -> None:
        folder = os.environ.get("PURRCAT_STATE_DIR")
        self._path = Path(folder, f"{name}.jsonl") if folder else None
        self._entries: Latest[str, str] = Latest(capacity)
        self._appends_left = 0  # The first write starts a clean file, without any torn line.
        if self._path and self._path.is_file():
            for line in self._path.read_bytes().splitlines():
                try:
                    key, value = json.loads(line)
                    self._entries.put(key, value)
                except (ValueError, TypeError):
                    log.warning("Skipped a damaged line of %s", self._path)

    def get(self, key: str) -> str | None:
        return self._entries.get(key)

    def put(self, key: str, value: str) -> None:
        self._entries.put(key, value)
        if self._path:
            try:
                self._save(self._path, key, value)
            except OSError as error:
                log.warning("Could not write %s: %s", self._path, error)

    def migrate(self, into: "Recent", convert: Callable[[str, str], dict[str, str]]) -> None:
        """Move each entry of an earlier version's format, which `convert` turns into today's."""
        for key, value in list(self._entries.items()):
            if value and (converted := convert(key, value)):
                for entry in converted.items():
                    into.put(*entry)
                self.put(key, "")

    def _save(self, path: Path, key: str, value: str) -> None:
        if self._appends_left:
            self._appends_left -= 1
            with path.open("a") as file:
                file.write(json.dumps([key, value]) + "\n")
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            fresh = path.with_suffix(".new")
            fresh.write_text("".join(json.dumps(entry) + "\n" for entry in self._entries.items()))
            fresh.replace(path)
            self._appends_left = self._entries.capacity

"""What was typed in earlier chats, for the arrow keys."""

import contextlib
from pathlib import Path

from prompt_toolkit.history import History

from bot.cli.client.slash import may_hold_a_secret
from core.base.serialization import dump, load
from core.config.home import write_atomically

_MOST_ENTRIES = 500
_LONGEST_ENTRY = 4000


class TypedHistory(History):
    """Keeps what is typed in a file, and does without if that cannot be read or written."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def load_history_strings(self) -> list[str]:
        """Read the entries, the newest first."""
        try:
            return load(list[str], self._path.read_text("utf-8"))
        except (OSError, ValueError):
            return []

    def store_string(self, string: str) -> None:
        if len(string) <= _LONGEST_ENTRY and not may_hold_a_secret(string):
            entries = [string, *self.load_history_strings()][:_MOST_ENTRIES]
            with contextlib.suppress(OSError):
                write_atomically(self._path, dump(entries).encode())

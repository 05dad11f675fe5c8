"""What of a home goes into a backup. It blocks, and never follows a link."""

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from bot.backups.manifest import ASIDE, DRAFT, LONGEST_PATH
from core.base import disk
from core.config.home import Home

WORKSPACES = ("agent_vm", "workspaces")
_LEFT_OUT = re.compile(
    r"state/(lock|service\.json|purrcat\.db(-\w+)?|[^/]*\.log(\.\d+)?|logs|sandbox|sensors)"
    r"|state/mcp-logins"  # A copy would open the accounts, and its tokens work only once.
    r"|sensor/audio/models"
    r"|(sensor|nodes|skills)/(.*/)?__pycache__"
    rf"|{ASIDE}[^/]*|(.*/)?{re.escape(DRAFT)}[^/]*"
)


@dataclass(frozen=True)
class Item:
    name: str  # Inside the home.
    path: Path
    status: os.stat_result

    @property
    def top(self) -> str:
        return self.name.partition("/")[0]

    @property
    def size(self) -> int:
        return self.status.st_size if stat.S_ISREG(self.status.st_mode) else 0


def contents(home: Home, missed: dict[str, str]) -> Iterator[Item]:
    """List the home, each folder before its contents. What fails goes into `missed`, with why."""
    ahead = [(PurePosixPath(), home.root.resolve())]
    while ahead:
        inside, folder = ahead.pop()
        try:
            entries = sorted(disk.entries(folder))
        except FileNotFoundError:
            continue
        except OSError as error:
            missed[str(inside)] = str(error.strerror)
            continue
        for each, status in entries:
            name, path = str(inside / each), folder / each
            if name == "state":  # Even if it has been moved to another disk: it holds the database.
                path = path.resolve()
                status = path.stat()
            if _LEFT_OUT.fullmatch(name):
                continue
            if len(os.fsencode(name)) > LONGEST_PATH:
                missed[name] = "File name too long"
            elif stat.S_ISDIR(status.st_mode):
                yield Item(name, path, status)
                ahead.append((inside / each, path))
            elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                yield Item(name, path, status)

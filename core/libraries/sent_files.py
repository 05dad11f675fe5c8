"""The originals of a library that is made of files sent to the bot. Everything blocks."""

import shutil
from pathlib import Path

from core.base import disk
from core.base.texts import Problem, Text
from core.config.home import Home
from core.config.libraries import name_key
from core.config.settings import Limits
from core.workspace.paths import folded, real_path
from core.workspace.workspace import safe_name


class SentFiles:
    def __init__(self, home: Home, library: str) -> None:
        self.folder: Path = real_path(home.root / "libraries" / name_key(library))

    def names(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("[!.]*") if path.is_file())

    def has(self, name: str, content: bytes) -> bool:
        return name in self.names() and (self.folder / name).read_bytes() == content

    def add(self, name: str, content: bytes, limits: Limits) -> str:
        """Keep a file, in place of any with its name, and give that name. Raises `Problem`."""
        name = safe_name(name).lstrip(".") or "file"
        self.folder.mkdir(parents=True, exist_ok=True)
        used = sum(found.st_size for each, found in disk.entries(self.folder) if each != name)
        if used + len(content) > limits.library_bytes:
            raise Problem(Text("libraries.full", limit=limits.library_bytes))
        if shutil.disk_usage(self.folder).free - len(content) < limits.disk_reserve_bytes:
            raise Problem(Text("libraries.disk_full"))
        disk.write(self.folder / name, [content])
        return name

    def remove(self, name: str) -> str | None:
        """Delete a file, named in any letter case. Give its name, or None if there is none."""
        names = self.names()
        alike = [name] if name in names else [n for n in names if folded(n) == folded(name)]
        if len(alike) != 1:
            return None
        (self.folder / alike[0]).unlink()
        return alike[0]

    def remove_all(self) -> None:
        if self.folder.exists():
            shutil.rmtree(self.folder)

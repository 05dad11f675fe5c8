"""Tells which files may hold outside text, or words that it dictated.

A command can change any file, so this is known by time, not by file: whatever has changed since
the first write under outside influence is suspect. No command can set a file's change time back.
"""

from dataclasses import dataclass
from pathlib import Path

from core.base import disk
from core.base.file_kinds import MAIL_SUFFIXES, SUFFIXES
from core.base.rights import Space
from core.config.home import Home

UPLOADS = "sensor/files"  # In the workspace.
_CLOCK_SLACK = 2  # Seconds. File systems round their times.
_SENT_AROUND = SUFFIXES | MAIL_SUFFIXES | {".zip"}
_SAVED_FROM_THE_WEB = {".html", ".htm", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".avif", ".heic"}
_DOWNLOADS = {"downloads", "下载"}


def is_foreign(path: Path) -> bool:
    """Tell whether a host file is of a kind, or in a place, that mostly others write."""
    in_downloads = any(part.lower() in _DOWNLOADS for part in path.parts)
    return in_downloads or path.suffix.lower() in _SENT_AROUND | _SAVED_FROM_THE_WEB


@dataclass(frozen=True)
class Provenance:
    """What is known of one space's files. Its methods block."""

    home: Home
    space: Space

    def note_influence(self) -> None:
        """Record, before it happens, a write that outside text may have shaped."""
        if not self._mark.exists():
            self._mark.parent.mkdir(parents=True, exist_ok=True)
            self._mark.touch()

    def before_command(self, *, exposed: bool, has_libraries: bool = False) -> bool:
        """Tell whether a command can read outside text here, and record that it may spread it."""
        can_read = has_libraries or self.may_hold_outside_text()
        if exposed or can_read:
            self.note_influence()
        return can_read

    def is_influenced(self, path: Path) -> bool:
        """Tell whether a file may have been written under such influence. A folder may hold one."""
        if not (mark := disk.status(self._mark)):
            return False
        found = disk.status(path)
        return not found or path.is_dir() or found.st_ctime >= mark.st_mtime - _CLOCK_SLACK

    def has_uploads(self, path: Path) -> bool:
        """Tell whether a path is a file that someone sent, or a folder that holds some."""
        uploads = self.home.workspace(self.space).resolve() / UPLOADS
        return uploads in (path, *path.parents) or (path in uploads.parents and uploads.exists())

    def may_hold_outside_text(self, path: Path | None = None) -> bool:
        """Tell this of a path in the workspace, or else of the whole of it."""
        path = path or self.home.workspace(self.space).resolve()
        return self.has_uploads(path) or self.is_influenced(path)

    def is_named_in(self, command: str) -> bool:
        """Tell whether a command has a wildcard, or the name of what may hold outside text."""
        root = self.home.workspace(self.space).resolve()
        names = (path for path in root.iterdir() if path.name in command)
        return "*" in command or any(map(self.may_hold_outside_text, names))

    @property
    def _mark(self) -> Path:
        return self.home.state / "influenced" / self.space.slug

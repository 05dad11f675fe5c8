"""Files by their resolved paths. No link is followed here, at any step of a path: a command in
the sandbox may put one in a folder's place just after the path was judged. Everything blocks."""

import contextlib
import errno
import os
import secrets
import stat
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from core.base.errors import ToolError
from core.base.texts import Text

LONGEST_PATH = 4096
DEEPEST = 128
_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW
_PASSING = _FOLDER | getattr(os, "O_PATH", os.O_RDONLY)  # Needs no right to list the folder.
_TEXTS = {
    errno.ENOENT: "files.absent",
    errno.ENOTDIR: "files.not_a_folder",
    errno.EISDIR: "files.is_a_folder",
    errno.ELOOP: "files.changed",
    errno.ENXIO: "files.special",
    errno.ENAMETOOLONG: "files.long_name",
}
_ADVICE = {
    errno.ENOENT: "Find the right path with list or glob.",
    errno.ENOTDIR: "Check the path with list.",
    errno.EISDIR: "list shows them.",
}


@contextlib.contextmanager
def explained(shown: str) -> Iterator[None]:
    """Raise the system's errors as advice, without the real path that they carry."""
    try:
        yield
    except OSError as error:
        code = error.errno or 0
        text = Text(_TEXTS.get(code, "files.unusable"), path=shown, cause=error.strerror)
        raise ToolError(text, _ADVICE.get(code, "")) from None


@contextlib.contextmanager
def folder(path: Path, *, make: bool = False) -> Iterator[int]:
    handle = os.open("/", _PASSING)
    try:
        for name in path.parts[1:]:
            try:
                inner = os.open(name, _PASSING, dir_fd=handle)
            except FileNotFoundError:
                if not make:
                    raise
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=handle)
                inner = os.open(name, _PASSING, dir_fd=handle)
            os.close(handle)
            handle = inner
        yield handle
    finally:
        os.close(handle)


@contextlib.contextmanager
def _readable(passing: int) -> Iterator[int]:
    handle = os.open(".", os.O_RDONLY | _FOLDER, dir_fd=passing)
    try:
        yield handle
    finally:
        os.close(handle)


def required_status(path: Path) -> os.stat_result:
    with folder(path.parent) as parent:
        return os.lstat(path.name or ".", dir_fd=parent)


def status(path: Path) -> os.stat_result | None:
    try:
        return required_status(path)
    except FileNotFoundError:
        return None


def link_target(path: Path) -> str | None:
    try:
        with folder(path.parent) as parent:
            return os.readlink(path.name, dir_fd=parent)
    except OSError:
        return None


def unlock(path: Path) -> None:
    """Give a folder's owner back the right to list and enter it, if that can be done."""
    with folder(path.parent) as parent:
        mode = os.lstat(path.name, dir_fd=parent).st_mode
        if stat.S_ISDIR(mode) and mode & 0o500 != 0o500:
            # Python raises the other two where the system cannot do it without following links.
            with contextlib.suppress(OSError, NotImplementedError, ValueError):
                os.chmod(path.name, mode | 0o500, dir_fd=parent, follow_symlinks=False)


def entries(path: Path) -> Iterator[tuple[str, os.stat_result]]:
    with folder(path) as passing, _readable(passing) as handle, os.scandir(handle) as found:
        for entry in found:
            with contextlib.suppress(FileNotFoundError):
                yield entry.name, entry.stat(follow_symlinks=False)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """Open an ordinary file to read. Opening a pipe would wait for a writer, hence O_NONBLOCK."""
    with folder(path.parent) as parent:
        name = path.name or "."
        _require_file(os.lstat(name, dir_fd=parent))
        handle = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    try:
        _require_file(os.fstat(handle))
        with os.fdopen(handle, "rb", closefd=False) as file:
            yield file
    finally:
        os.close(handle)


def _require_file(found: os.stat_result) -> None:
    if not stat.S_ISREG(found.st_mode):
        kinds = {stat.S_IFDIR: errno.EISDIR, stat.S_IFLNK: errno.ELOOP}
        raise OSError(kinds.get(stat.S_IFMT(found.st_mode), errno.ENXIO), "not an ordinary file")


class Spool:
    """Holds bytes in a nameless file of `folder`, for as long as it is referred to. It blocks."""

    def __init__(self, folder: Path, content: bytes) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file.write(content)
        self._file.flush()

    def read(self) -> bytes:
        self._file.seek(0)
        return self._file.read()


def read(path: Path, shown: str, limit: int) -> bytes:
    with explained(shown), opened(path) as file:
        size = os.fstat(file.fileno()).st_size
        if size <= limit:
            raw = file.read(limit + 1)
            size = len(raw)
    if size > limit:
        raise ToolError(Text("files.too_large", path=shown, size=size, limit=limit))
    return raw


def write(
    path: Path, chunks: Iterable[bytes], *, mode: int | None = None, replace: bool = True
) -> None:
    """Write a file so that a crash leaves the old or the new one whole. It keeps the old one's
    owner, and its mode unless given. Without `replace`, a name in use raises FileExistsError."""
    if old := status(path):
        if not replace:
            raise FileExistsError(errno.EEXIST, "the name is in use")
        _require_file(old)
        mode = old.st_mode if mode is None else mode
    draft = f".purrcat-{secrets.token_hex(8)}"
    with folder(path.parent, make=True) as parent:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        handle = os.open(draft, flags, 0o666 if mode is None else 0o600, dir_fd=parent)
        try:
            with os.fdopen(handle, "wb") as file:
                file.writelines(chunks)
                file.flush()
                if old:
                    with contextlib.suppress(OSError):
                        os.fchown(handle, old.st_uid, old.st_gid)
                if mode is not None:
                    os.fchmod(handle, mode & 0o777)
                os.fsync(handle)
            if replace or not _claim(parent, draft, path.name):
                os.replace(draft, path.name, src_dir_fd=parent, dst_dir_fd=parent)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=parent)
        with contextlib.suppress(PermissionError), _readable(parent) as readable:
            os.fsync(readable)


def flush(path: Path) -> None:
    """Make a file's content, or the names in a folder, outlast a power cut."""
    handle = os.open(path, os.O_RDONLY)  # Only for our own paths: links are followed.
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def rename(source: Path, target: Path) -> None:
    with folder(source.parent) as old, folder(target.parent, make=True) as new:
        os.rename(source.name, target.name, src_dir_fd=old, dst_dir_fd=new)


def _claim(parent: int, draft: str, name: str) -> bool:
    """Give the draft a name that is free. False on a file system without hard links."""
    try:
        os.link(draft, name, src_dir_fd=parent, dst_dir_fd=parent, follow_symlinks=False)
    except FileExistsError:
        raise
    except OSError:
        return False
    return True

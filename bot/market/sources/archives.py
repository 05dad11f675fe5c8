"""Zip and tar files, told by their content. Nothing is unpacked onto the disk."""

import bz2
import contextlib
import gzip
import io
import lzma
import stat
import tarfile
import zipfile
import zlib
from typing import Any

from bot.market.package import MOST_ENTRIES, FileCollector, Files, not_a_file, too_large, too_many
from core.base.texts import Problem, Text
from core.config.files import decode

_ZIP = (b"PK\3\4", b"PK\5\6")
_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\0": lzma.open}
_HEADER_BYTES = 2048  # What a tar file may spend on an entry, beside its content.
_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError),
    *(EOFError, OSError, ValueError, RuntimeError),
)


def is_archive(raw: bytes) -> bool:
    return raw.startswith((*_ZIP, *_OPENERS)) or raw[257:262] == b"ustar"


def unpack(raw: bytes, limit: int, folder: str | None = None) -> Files:
    """Read an archive's files. With a `folder`, it is a repository's tar file under one top folder,
    and only that folder of the repository is read. Blocks, and raises `Problem`."""
    collector = FileCollector(limit)
    try:
        if raw.startswith(_ZIP):
            _read_zip(raw, collector, limit)
        else:
            _read_tar(_inflated(raw, limit), collector, limit, folder)
    except _DAMAGE:
        raise Problem(Text("installs.damaged")) from None
    return collector.files


def _read_zip(raw: bytes, collector: FileCollector, limit: int) -> None:
    if raw.count(b"PK\1\2") > 2 * MOST_ENTRIES:  # Opening it would make an object of each.
        raise too_many()
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        for entry in archive.infolist():
            name = entry.filename
            if not entry.flag_bits & 0x800:  # Not marked as UTF-8, as on macOS and Chinese Windows.
                with contextlib.suppress(UnicodeError):
                    name = decode(name.encode("cp437"))[0]
            if not (path := collector.admit(name)) or name.endswith(("/", "\\")):
                continue
            if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG):
                raise not_a_file(path)
            if entry.file_size > collector.room:
                raise too_large(limit)
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile  # The library inflates the others without a bound.
            with archive.open(entry) as file:
                collector.add(path, file.read(collector.room + 1))


def _inflated(raw: bytes, limit: int) -> bytes:
    plain, most = raw, limit + MOST_ENTRIES * _HEADER_BYTES
    for magic, opener in _OPENERS.items():
        if raw.startswith(magic):
            with opener(io.BytesIO(raw)) as stream:
                plain = stream.read(most + 1)
    if len(plain) > most:
        raise too_large(limit)
    return plain


def _read_tar(plain: bytes, collector: FileCollector, limit: int, folder: str | None) -> None:
    prefix = f"{folder}/" if folder else ""
    with tarfile.open(fileobj=io.BytesIO(plain), mode="r:") as archive:
        for entry in archive:
            name = entry.name if folder is None else entry.name.partition("/")[2]
            if not name.startswith(prefix):
                continue
            if not (path := collector.admit(name.removeprefix(prefix))) or entry.isdir():
                continue
            if not entry.isfile() or not (file := archive.extractfile(entry)):
                raise not_a_file(path)
            if entry.size > collector.room:
                raise too_large(limit)
            collector.add(path, file.read())
        # The library takes a file that breaks off between two entries for a whole one.
        if plain[archive.offset : archive.offset + tarfile.BLOCKSIZE] != bytes(tarfile.BLOCKSIZE):
            raise EOFError

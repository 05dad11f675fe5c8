"""Tells what a file is by its content, and has its converter read it.

A converter is imported when it is first needed, since a process often reads only one file.
"""

import functools
import io
import itertools
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from core.base import file_kinds
from core.documents.document import SCAN_MARK, Cause, Damage, Document, Part, Unreadable
from core.documents.formats.outline import (
    by_headings,
    not_shown,
    of_markdown,
    only_the_first,
    titled,
)
from core.net.detector import decoded, text_codec

if TYPE_CHECKING:
    from anydoc import Format

    from core.documents.formats.package import Package

_UNPACKED_BYTES = 200 * 2**20
_CHARACTERS = 4_000_000
_DEEPEST = 2  # Files in files: a forwarded mail's attachment.
_MARKDOWN = (".md", ".markdown", ".mdx")
_FOLDERS = {"word": "docx", "ppt": "pptx", "xl": "xlsx"}
# What anydoc leaves out of the formats that it reads alone.
_LEFT_OUT = {
    "doc": "drawings, equations, and which characters are raised",
    "rtf": "headers, footers, comments, drawings, and which characters are raised",
    "odt": "charts and drawings",
    "ppt": "pictures, charts, comments, which slides are hidden, and where an untitled one begins",
    "odp": "charts and comments",
    "ods": "pictures and charts",
    "xlsx": "hidden sheets, rows and columns, pictures, charts and comments",
}
_KINDS = {"odt": "word", "odp": "slides", "ods": "sheets", "xlsx": "sheets", "epub": "book"}
_Read = tuple[str, Iterable[Part]]  # A kind, and the parts.


def convert(raw: bytes, name: str, depth: int = 0) -> Document:
    """Read a file. Raises `Unreadable`, or for a damaged one whatever its parser does."""
    kind, parts = _read(raw, name, depth)
    return Document(kind, tuple(_within_limit(parts)))


def _read(raw: bytes, name: str, depth: int) -> _Read:
    suffix = PurePosixPath(name).suffix.lower()
    if raw.startswith(file_kinds.ZIP):
        return _zip(raw, suffix, depth)
    if raw.startswith(file_kinds.OLD_OFFICE):
        return _old_office(raw, depth)
    if file_kinds.is_pdf(raw, name):
        from core.documents.formats.pdf import pdf_parts

        return "pdf", pdf_parts(raw)
    if raw.startswith(file_kinds.RTF):
        is_cut = not raw.rstrip(b"\0\x1a\r\n ").endswith(b"}")
        return "word", _by_anydoc(raw, "rtf", ["[The file is cut short here.]"] * is_cut)
    if file_kinds.is_mail(raw, name):
        from core.documents.formats.mail import mime_parts

        return "mail", mime_parts(raw, functools.partial(_inner_text, depth))
    if file_kinds.is_picture(raw):
        raise Unreadable(Cause.PICTURE)
    if (codec := text_codec(raw)) is None:
        if suffix in file_kinds.SUFFIXES:
            raise Unreadable(Cause.DAMAGED, detail=Damage.OTHER_BEGINNING)
        raise Unreadable(Cause.UNSUPPORTED)
    text = re.sub(r"\r\n?", "\n", raw.decode(codec, "replace").removeprefix("\ufeff"))
    if suffix in (".html", ".htm", ".xhtml") or file_kinds.is_html(text, name):
        from core.documents.formats.html import to_markdown

        return "html", of_markdown(to_markdown(text, ""))
    return "text", of_markdown(text) if suffix in _MARKDOWN else [Part("", text)]


def archive_of(raw: bytes) -> zipfile.ZipFile:
    """Open a zip, unless it is damaged or unpacks too large. Raises `Unreadable`."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(raw))
    except zipfile.BadZipFile:
        raise Unreadable(Cause.DAMAGED, detail=Damage.CUT_SHORT) from None
    if sum(entry.file_size for entry in archive.infolist()) > _UNPACKED_BYTES:
        raise Unreadable(Cause.UNPACKS_LARGE, detail=_UNPACKED_BYTES >> 20)
    return archive


def _zip(raw: bytes, suffix: str, depth: int) -> _Read:
    import anydoc

    from core.documents.formats.package import Package

    archive = archive_of(raw)
    package, kind = Package(archive), anydoc.format_from_bytes(raw)
    if not kind and suffix in file_kinds.SUFFIXES:
        folders = {re.split(r"[/\\]", name.lower())[0] for name in archive.namelist()}
        kind = next((_FOLDERS[each] for each in _FOLDERS if each in folders), None)  # type: ignore[misc]
    if kind and _is_locked(package):
        raise Unreadable(Cause.LOCKED)
    if kind == "docx":
        from core.documents.formats.word import word_parts

        return "word", word_parts(package, functools.partial(_inner_text, depth))
    if kind == "pptx":
        from core.documents.formats.slides import slide_parts

        return "slides", slide_parts(package)
    if kind == "xlsx" and not package.main("").endswith(".bin"):
        from core.documents.formats.sheets import Workbook

        return "sheets", Workbook(package).parts()
    if kind in ("odt", "ods", "odp"):
        return _KINDS[kind], _open_document(package, kind)
    if kind:
        return _KINDS[kind], _by_anydoc(raw, kind)
    return "zip", [Part("", _listing(archive))]


def _open_document(package: "Package", kind: "Format") -> Iterable[Part]:
    from core.documents.formats import open_document

    if kind == "odt":
        around = open_document.headers_and_footers(package)
        return _by_anydoc(open_document.prepared(package), kind, around)
    parts = open_document.sheet_parts if kind == "ods" else open_document.slide_parts
    return itertools.chain(parts(package), _left_out(kind))


def _is_locked(package: "Package") -> bool:
    """Tell a book with copy protection, or an OpenDocument file with a password."""
    if (name := "META-INF/manifest.xml") in package:
        return any(True for _ in package.stream(name, "encryption-data"))
    return any(f"META-INF/{each}" in package for each in ("rights.xml", "sinf.xml"))


def _old_office(raw: bytes, depth: int) -> _Read:
    import olefile

    container = olefile.OleFileIO(io.BytesIO(raw))
    if container.exists("EncryptedPackage"):  # How a new file with a password is wrapped.
        raise Unreadable(Cause.LOCKED)
    if container.exists("WordDocument"):
        from core.documents.formats.old_word import side_texts

        return "word", _by_anydoc(raw, "doc", side_texts(container))
    if container.exists("PowerPoint Document"):
        return "slides", _by_anydoc(raw, "ppt")
    if container.exists("Workbook"):
        from core.documents.formats.old_sheets import old_sheet_parts

        return "sheets", old_sheet_parts(raw)
    if container.exists("Book"):  # Excel 95.
        return "sheets", _by_anydoc(raw, "xlsx")
    if any(path[0].startswith("__substg1.0_") for path in container.listdir()):
        from core.documents.formats.mail import outlook_parts

        return "mail", outlook_parts(container, functools.partial(_inner_text, depth))
    raise Unreadable(Cause.UNSUPPORTED)


def _by_anydoc(raw: bytes, kind: "Format", besides: Iterable[str] = ()) -> Iterator[Part]:
    from core.documents.formats.blocks import pieces_of

    for part in by_headings(pieces_of(raw, kind)):
        is_sheet = kind == "xlsx" and part.place
        yield titled("sheet", part.place, part.text.split("\n\n")[1:]) if is_sheet else part
    yield from (Part("", text) for text in besides)
    yield from _left_out(kind)


def _left_out(kind: str) -> Iterator[Part]:
    if kind in _LEFT_OUT:
        yield Part("", f"[Not shown from a file of this format, if it has any: {_LEFT_OUT[kind]}.]")


def _listing(archive: zipfile.ZipFile) -> str:
    files = [entry for entry in archive.infolist() if not entry.is_dir()]
    # Windows writes names in its own encoding, which zipfile takes for that of DOS.
    unmarked = [entry for entry in files if not entry.flag_bits & 0x800]
    names = decoded(
        "\n".join(each.filename.replace("\n", " ") for each in unmarked).encode("cp437", "replace")
    )
    for entry, name in zip(unmarked, names.split("\n"), strict=False):
        entry.filename = name
    lines = (
        f"{each.filename} ({each.file_size} bytes{', locked' * (each.flag_bits & 1)})"
        for each in files
    )
    return "\n".join([f"[A zip. Unpack it with Bash to read its files: {len(files)}.]", *lines])


def _inner_text(depth: int, raw: bytes, name: str) -> str:
    """Read a file that is inside another, or say why it is left out."""
    if depth == _DEEPEST or file_kinds.is_picture(raw):
        return not_shown("picture" if file_kinds.is_picture(raw) else "file", name)
    try:
        parts = convert(raw, name, depth + 1).parts
    except Unreadable as error:
        return not_shown("file", str(Unreadable(error.cause, name, error.detail)))
    except Exception:  # The parsers raise errors of every kind for a broken file.
        return not_shown("file", f"{name} is damaged")
    scan = not_shown("scanned page", "ask for this file by itself")
    return "\n\n".join(part.text.replace(SCAN_MARK.format(part.scan), scan) for part in parts)


def _within_limit(parts: Iterable[Part]) -> Iterator[Part]:
    room = _CHARACTERS
    for part in parts:
        text = unicodedata.normalize("NFC", part.text[:room].encode(errors="replace").decode())
        if text.strip():
            yield replace(part, place=part.place.encode(errors="replace").decode(), text=text)
        if (room := room - len(part.text)) < 0:
            yield only_the_first(f"{_CHARACTERS:,} characters")
            return

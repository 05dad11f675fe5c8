"""Tells a file's kind by its first bytes, which is quick enough for the service's own process."""

import re
from pathlib import PurePosixPath

ZIP = (b"PK\3\4", b"PK\5\6")
OLD_OFFICE = b"\xd0\xcf\x11\xe0"
RTF = b"{\\rtf"
# The names of documents, which are never plain text.
SUFFIXES = frozenset(
    [
        ".pdf",
        ".doc",
        ".docx",
        ".docm",
        ".dotx",
        ".odt",
        ".rtf",
        ".wps",
        ".xls",
        ".xlsx",
        ".xlsm",
        ".xlsb",
        ".xltx",
        ".ods",
        ".et",
        ".ppt",
        ".pptx",
        ".pptm",
        ".pps",
        ".ppsx",
        ".potx",
        ".odp",
        ".dps",
        ".epub",
        ".msg",
    ]
)
MAIL_SUFFIXES = frozenset((".eml", ".mht", ".mhtml"))
_PICTURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0|II\*\0|MM\0\*"
    rb"|\0...ftyp(?:hei[cxms]|hev[cx]|m[is]f1|avi[fs])",
    re.DOTALL,
)
_MAIL = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:From |[\w-]+:)")
_HTML = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<(!doctype html|html|head|body|meta|table)\b", re.I)


def is_picture(raw: bytes) -> bool:
    return bool(_PICTURE.match(raw))


def is_pdf(raw: bytes, name: str) -> bool:
    return raw.startswith(b"%PDF-") or (_suffix(name) == ".pdf" and b"%PDF-" in raw[:1024])


def is_mail(raw: bytes, name: str) -> bool:
    if _suffix(name) in SUFFIXES:  # Many a wiki exports a page as such a ".doc".
        return bool(_MAIL.match(raw)) and b"mime-version:" in raw[:2000].lower()
    return _suffix(name) in MAIL_SUFFIXES and bool(_MAIL.match(raw))


def is_html(text: str, name: str) -> bool:
    """Tell a page that passes for a document, as many a system's exported ".xls" does."""
    return _suffix(name) in SUFFIXES and bool(_HTML.match(text))


def is_packed(raw: bytes, name: str) -> bool:
    """Tell whether it is a document that no text editor can change."""
    return is_pdf(raw, name) or raw.startswith((*ZIP, OLD_OFFICE))


def is_document(raw: bytes, name: str) -> bool:
    """Tell whether it is to be read by a converter, rather than as it stands."""
    is_named = _suffix(name) in SUFFIXES
    return is_named or is_packed(raw, name) or raw.startswith(RTF) or is_mail(raw, name)


def _suffix(name: str) -> str:
    return PurePosixPath(name).suffix.lower()

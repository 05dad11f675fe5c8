"""Mail, as Outlook saves it (.msg) and as it is sent (.eml). A saved web page (.mht) is one too."""

import email
import email.policy
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta

import olefile

from core.documents.document import Part
from core.documents.formats.html import to_markdown
from core.documents.formats.outline import not_shown
from core.net.detector import decoded

TextOf = Callable[[bytes, str], str]  # Reads an attachment, given its content and its name.
_HEADERS = ("From", "To", "Cc", "Date", "Subject")
# The ids of [MS-OXPROPS].
_SUBJECT, _SENT, _SENDER, _ADDRESS, _SMTP_ADDRESS = 0x37, 0x39, 0xC1A, 0xC1F, 0x5D01
_CC, _TO, _BODY, _RTF, _HTML = 0xE03, 0xE04, 0x1000, 0x1009, 0x1013
_CONTENT, _FILE_NAME, _SHOWN_NAME = 0x3701, 0x3707, 0x3001


def mime_parts(raw: bytes, text_of: TextOf) -> Iterator[Part]:
    message = email.message_from_bytes(raw.lstrip(b"\xef\xbb\xbf\r\n"), policy=email.policy.default)
    texts, attached = [], []
    pending = [message]
    while pending:
        part = pending.pop(0)
        content = part.get_payload(decode=True)
        if part.get_content_type() == "multipart/alternative":
            pending[:0] = filter(None, [part.get_body(("related", "html", "plain"))])  # type: ignore[list-item]
        elif part.get_content_maintype() == "multipart":
            pending[:0] = part.iter_parts()  # type: ignore[assignment]
        elif not isinstance(content, bytes):
            attached += [("message.eml", each.as_bytes()) for each in part.iter_parts()]
        elif part.get_filename() or part.get_content_subtype() not in ("plain", "html"):
            attached.append((part.get_filename() or part.get_content_type(), content))
        else:
            text = decoded(content, part.get_content_charset())
            texts.append(to_markdown(text, "") if part.get_content_subtype() == "html" else text)
    headers = {name: str(message.get(name, "")) for name in _HEADERS}
    return _parts(headers, "\n\n".join(texts), attached, text_of)


def outlook_parts(container: "olefile.OleFileIO[str]", text_of: TextOf) -> Iterator[Part]:
    def stream(key: int, kind: str, folder: str = "") -> bytes:
        name = f"{folder}__substg1.0_{key:04X}{kind}"
        return container.openstream(name).read() if container.exists(name) else b""

    def text(key: int, folder: str = "") -> str:
        wide = stream(key, "001F", folder).decode("utf-16-le", "replace")
        return (wide or decoded(stream(key, "001E", folder).rstrip(b"\0"))).rstrip("\0")

    address = text(_SMTP_ADDRESS) or text(_ADDRESS)
    sender = f"{text(_SENDER)} <{address}>".strip() if address else text(_SENDER)
    values = (sender, text(_TO), text(_CC), _sent_at(container), text(_SUBJECT))
    body = text(_BODY).strip() or to_markdown(decoded(stream(_HTML, "0102")) or text(_HTML), "")
    if not body and stream(_RTF, "0102"):
        body = not_shown("text in Outlook's own format", "ask for the mail as .eml or PDF")
    folders = sorted({f"{path[0]}/" for path in container.listdir() if "__attach" in path[0]})
    attached = (
        (text(_FILE_NAME, each) or text(_SHOWN_NAME, each), stream(_CONTENT, "0102", each))
        for each in folders
    )
    return _parts(dict(zip(_HEADERS, values, strict=True)), body, attached, text_of)


def _sent_at(container: "olefile.OleFileIO[str]") -> str:
    if container.exists(name := "__properties_version1.0"):
        entries = container.openstream(name).read()[32:]
        for _, key, _, ticks in struct.iter_unpack("<HHIQ", entries[: len(entries) // 16 * 16]):
            if key == _SENT:
                return str(datetime(1601, 1, 1, tzinfo=UTC) + timedelta(seconds=ticks // 10**7))
    return ""


def _parts(
    headers: Mapping[str, str], body: str, attached: Iterable[tuple[str, bytes]], text_of: TextOf
) -> Iterator[Part]:
    head = "\n".join(f"{name}: {value}" for name, value in headers.items() if value)
    yield Part("", f"{head}\n\n{body}".replace("\r\n", "\n").strip())
    for name, content in attached:
        text = text_of(content, name) if content else not_shown("attachment", name)
        yield Part(f"attachment {name}", f"# Attachment {name}\n\n{text}")

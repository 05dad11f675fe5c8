"""A script that serves a `DocumentReader`: a file in, and its parts or its fault out."""

import json
import sys
from collections.abc import Iterator
from dataclasses import astuple, replace

from core.base.script_jobs import serve
from core.config.files import plain_text
from core.documents.document import Cause, Part, Unreadable
from core.documents.formats.office import markdown
from core.documents.formats.outline import by_headings


def _parts(raw: bytes) -> tuple[str, Iterator[Part]]:
    if raw.startswith(b"PK\3\4"):
        return "office", by_headings(markdown(raw))
    if b"%PDF-" in raw[:1024]:
        return "pdf", (replace(p, place=p.place.lower()) for p in by_headings(markdown(raw)))
    try:
        return "text", by_headings(plain_text(raw))
    except UnicodeError:
        raise Unreadable(Cause.UNSUPPORTED) from None


def _answer(job: bytes, raw: bytes) -> bytes:
    try:
        kind, parts = _parts(raw)
        answer: dict[str, object] = {"kind": kind, "parts": list(map(astuple, parts))}
    except Unreadable as error:
        answer = {"cause": error.cause, "detail": error.detail}
    except MemoryError:
        answer = {"cause": Cause.HEAVY, "detail": ""}
    except Exception as error:  # The parsers raise errors of every kind for a broken file.
        answer = {"cause": Cause.DAMAGED, "detail": str(error)[:200] or type(error).__name__}
    return json.dumps(answer).encode()


if __name__ == "__main__":
    # openpyxl would load numpy for nothing, and its threads reserve more memory than the cap.
    sys.modules["numpy"] = None  # type: ignore[assignment]
    serve(_answer)

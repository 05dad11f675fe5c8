"""A script that serves a `DocumentReader`: a job and a file in, and the answer as JSON out."""

import base64
import json
import sys
from typing import Any

from core.base.script_jobs import serve
from core.documents.document import Cause, Unreadable
from core.documents.formats.any_file import convert
from core.net.detector import text_codec


def _work(job: dict[str, Any], raw: bytes) -> dict[str, object]:
    match job["do"]:
        case "codec":
            return {"codec": text_codec(raw)}
        case "draw":
            from core.documents.formats.pdf import drawn

            return {"jpeg": base64.b64encode(drawn(raw, job["page"])).decode()}
        case "tables":
            from core.documents.formats.tables import tables_in

            found = tables_in(raw, job["name"])
            return {"tables": [(t.name, t.rows, t.is_hidden, t.is_cut) for t in found]}
        case _:
            document = convert(raw, job["name"])
            parts = [(part.place, part.text, part.scan, part.lost) for part in document.parts]
            return {"kind": document.kind, "parts": parts}


def _answer(job: bytes, raw: bytes) -> bytes:
    try:
        answer = _work(json.loads(job), raw)
    except Unreadable as error:
        answer = {"cause": error.cause, "detail": error.detail}
    except (MemoryError, RecursionError):
        answer = {"cause": Cause.HEAVY, "detail": ""}
    except ImportError as error:  # The installation's fault, and not the file's.
        answer = {"missing": str(error)}
    except BaseException as error:  # Parsers raise errors of every kind, and Rust's panics.
        answer = {"cause": Cause.DAMAGED, "detail": str(error)[:200] or type(error).__name__}
    return json.dumps(answer, ensure_ascii=False).encode(errors="replace")


if __name__ == "__main__":
    # Libraries would load numpy for nothing, and its threads reserve more memory than the cap.
    sys.modules["numpy"] = None  # type: ignore[assignment]
    serve(_answer)

"""How values are written into the `body` columns."""

import dataclasses
import json
from typing import Any


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_fields)


def dump(value: object) -> str:
    """JSON, with dataclasses as objects."""
    return well_formed(_ENCODER.encode(value))


def well_formed(text: str) -> str:
    """Without lone surrogates, which JSON can carry but UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()

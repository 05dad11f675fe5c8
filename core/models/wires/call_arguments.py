"""Reading a tool call's arguments as models write them and as proxies pass them on."""

import ast
import contextlib
import itertools
import json
import re
from collections.abc import Sequence
from typing import Any

from core.base.json_fields import join_surrogates, storable

DECODER = json.JSONDecoder(strict=False)  # Models leave raw line breaks in strings.

_LONGEST_LITERAL = 2**16
_MOST_COPIES = 1000
# What may stand around an object and mean nothing: a fence, an empty value, a template's token.
_NOISE = re.compile(r'(?:\s|```(?:json)?|null|""|\}|<[|｜][^<>]{1,40}>|</\w{1,40}>)*')


def arguments_from(pieces: Sequence[str]) -> str:
    """Give the JSON object that the streamed pieces spell.

    Raises ValueError unless the meaning is plain. Nothing that is missing is made up, so a call
    that was cut short never runs.
    """
    pieces = [piece for piece in pieces if piece]
    source = join_surrogates("".join(pieces)).strip()
    try:
        value = DECODER.decode(source)
        if isinstance(value, str):  # Some encode the object twice.
            value = DECODER.decode(value)
    except ValueError:
        readings = (_resent(pieces), _repeated(source), _literal(source))
        if (value := next((each for each in readings if each is not None), None)) is None:
            raise
    if not isinstance(value, dict):
        raise ValueError("they must be in braces")
    return json.dumps(storable(value), ensure_ascii=False)


def _resent(pieces: Sequence[str]) -> Any:
    """Read pieces of which each holds all that came before it, or the last one does."""
    if len(pieces) > 1 and (
        all(later.startswith(earlier) for earlier, later in itertools.pairwise(pieces))
        or pieces[-1].startswith("".join(pieces[:-1]))
    ):
        with contextlib.suppress(ValueError):
            return DECODER.decode(pieces[-1])
    return None


def _repeated(source: str) -> Any:
    """Pick the fullest of several objects, if it holds the others. Two that differ are two calls,
    to tools that we cannot name."""
    objects: list[dict[str, Any]] = []
    place = _after_noise(source, 0)
    while source.startswith("{", place) and len(objects) < _MOST_COPIES:
        try:
            found, place = DECODER.raw_decode(source, place)
        except ValueError:
            return None
        objects.append(found)
        place = _after_noise(source, place)
    if place < len(source) or not objects:
        return None
    fullest = max(objects, key=len)
    agree = all(each.items() <= fullest.items() for each in objects)
    return fullest if agree else None


def _literal(source: str) -> Any:
    """Read Python's spelling, with single quotes or a last comma, if its escapes are JSON's."""
    if len(source) <= _LONGEST_LITERAL and not re.search(r"\\[^nt\\'\"]", source):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError):
            return json.loads(json.dumps(ast.literal_eval(source)))
    return None


def _after_noise(source: str, place: int) -> int:
    match = _NOISE.match(source, place)
    return match.end() if match else place

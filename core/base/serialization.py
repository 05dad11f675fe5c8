"""Writes values as JSON for the database, and reads them back as the types they were."""

import dataclasses
import functools
import json
import operator
from collections.abc import Callable
from typing import Any, TypeVar, overload

from pydantic import TypeAdapter

from core.base.conversation import Conversation

T = TypeVar("T")
_adapter = functools.cache(TypeAdapter)


@functools.cache
def _writer(kind: Any) -> Callable[[Any], dict[str, Any]]:
    if issubclass(kind, Conversation):
        return Conversation.stored
    names = [field.name for field in dataclasses.fields(kind)]
    if len(names) < 2:  # `attrgetter` gives a tuple only for several.
        return lambda value: {name: getattr(value, name) for name in names}
    values = operator.attrgetter(*names)
    return lambda value: dict(zip(names, values(value), strict=True))


def fields_of(value: Any) -> dict[str, Any]:
    """Give a dataclass's fields by name, without the deep copy that `asdict` makes."""
    kind: type = type(value)
    return _writer(kind)(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=fields_of)


def dump(value: object) -> str:
    """Write JSON, with dataclasses as objects."""
    return well_formed(_ENCODER.encode(value))


@overload
def load(kind: type[T], text: str) -> T: ...
@overload
def load(kind: object, text: str) -> Any: ...
def load(kind: Any, text: str) -> Any:
    """Read what `dump` wrote as `kind`: a dataclass, or any annotation such as `Target | None`."""
    return convert(kind, json.loads(text))  # Pydantic's own parser refuses deep nesting.


@overload
def convert(kind: type[T], value: object) -> T: ...
@overload
def convert(kind: object, value: object) -> Any: ...
def convert(kind: Any, value: object) -> Any:
    """Turn parsed JSON into `kind`. Missing fields get their defaults; unknown ones are dropped."""
    return _adapter(kind).validate_python(value)


def well_formed(text: str) -> str:
    """Replace lone surrogates, which JSON can carry but UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()

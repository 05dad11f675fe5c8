"""The setting `fields`: the values that a model's answer, or a person's form, must hold."""

from dataclasses import dataclass
from typing import Any

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.values import (
    as_number,
    as_text,
    chosen,
    json_number,
    listed,
    names_in,
    option_named,
)

TYPES = ("string", "number", "integer", "boolean", "array", "object", "any")
_OTHER_NAMES = {"str": "string", "text": "string", "float": "number", "int": "integer"}
_OTHER_NAMES |= {"bool": "boolean", "list": "array", "dict": "object"}
_MOST_FIELDS = 100


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    description: str
    options: tuple[str, ...]
    required: bool

    @property
    def wanted(self) -> str:
        """Say, in a way that any model reads, which values it takes."""
        choice = " | ".join(f'"{each}"' for each in self.options)
        kind = f"array of {choice}" if choice and self.type == "array" else choice or self.type
        return kind if self.required else f"{kind} | null"

    def read(self, value: Any) -> Any:
        """Give a value in the field's type. Raises `ValueError`."""
        if value is None and not self.required:
            return None
        if self.options and self.type == "array" and isinstance(value, list):
            return list(map(self._option, value))
        match self.type, self._option(value) if self.options else value:
            case ("array", list() as good) | ("object", dict() as good):
                return good
            case "any", good if good is not None:
                return good
            case "string", str() | int() | float() as plain:
                return as_text(plain)
            case "boolean", plain if (word := as_text(plain).strip().lower()) in ("true", "false"):
                return word == "true"
            case "number" | "integer", plain if (number := as_number(plain)) is not None:
                if self.type == "number" or number == int(number):
                    return json_number(number)
        raise ValueError

    def _option(self, value: Any) -> str:
        if (option := option_named(self.options, as_text(value))) is None:
            raise ValueError
        return option


def fields_of(config: Json) -> list[Field]:
    """Read the setting `fields`. Raises `Problem`."""
    entries = listed(config.get("fields"))
    if len(entries) > _MOST_FIELDS:
        raise Problem(Text("calls.many_fields", limit=_MOST_FIELDS))
    return list(map(_field, entries))


def _field(entry: Json) -> Field:
    name, about = entry["name"], as_text(entry.get("description") or entry.get("label"))
    said = as_text(entry.get("type")).strip().lower()
    if not said and about.lower() in (*TYPES, *_OTHER_NAMES):  # As in {"total": "number"}.
        said, about = about.lower(), ""
    kind = chosen(f"fields.{name}.type", _OTHER_NAMES.get(said, said) or "any", TYPES)
    options = tuple(names_in(entry.get("options") or entry.get("enum")))
    return Field(name, kind, about, options, entry.get("required") is not False)

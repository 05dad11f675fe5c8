"""A tool's arguments, declared once: checked on the way in, and described to the model."""

import contextlib
import difflib
import functools
import json
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.fields import FieldInfo

from core.base.errors import ToolError
from core.base.json_fields import storable
from core.base.messages import Json, ToolSpec

VERBATIM = "verbatim"  # Marks, in `Annotated`, an argument for which "" or 0 is a value.


class Arguments(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _respelled(cls, given: Any) -> Any:
        """Drop blanks, and take `top_k` for `topk` or `oldString` for `old_string`."""
        if not isinstance(given, dict):
            return given
        fields = {argument_key(name): field for name, field in cls.model_fields.items()}
        given = {k: v for k, v in given.items() if not _is_filler(v, fields.get(argument_key(k)))}
        free = {argument_key(name): name for name in cls.model_fields if name not in given}
        return {free.pop(argument_key(key), key): value for key, value in given.items()}

    @classmethod
    @functools.cache
    def spec(cls, name: str, description: str) -> ToolSpec:
        schema = cls.model_json_schema()
        parameters = _portable(schema, schema.get("$defs", {}))
        parameters.pop("description", None)
        return ToolSpec(name, description, parameters)

    @classmethod
    def parse(cls, arguments: Json) -> Self:
        """Check arguments, forgiving a blank for "not given" and JSON inside a string."""
        given = dict(arguments)
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            faults = error.errors()
        for name in {fault["loc"][0] for fault in faults if fault["loc"]}:
            if isinstance(value := given.get(str(name)), str):
                with contextlib.suppress(ValueError, RecursionError):
                    given[str(name)] = storable(json.loads(value))
        with contextlib.suppress(ValidationError):
            return cls.model_validate(given)
        schema = cls.spec("", "").parameters
        lines = [
            _explained(fault["loc"], fault["type"], fault["msg"], schema) for fault in faults[:10]
        ]
        raise ToolError(f"Invalid arguments. {'. '.join(lines)}. Correct them and call again.")

    def require(self, *names: str) -> None:
        """Demand arguments that only some of a tool's actions need."""
        if missing := [name for name in names if getattr(self, name) is None]:
            raise ToolError(f"This action needs {' and '.join(missing)}. Add it and call again.")


def argument_key(name: object) -> str:
    """Give a key that is equal for every spelling of an argument's name that a tool accepts."""
    return str(name).replace("_", "").replace("-", "").lower()


def _is_filler(value: object, field: FieldInfo | None) -> bool:
    """Tell whether a value only stands for "not given", as some models write for everything."""
    if field and (field.is_required() or VERBATIM in field.metadata):
        return value is None
    types = (field.annotation, *get_args(field.annotation)) if field else ()
    if isinstance(value, str):
        return not value.strip() or (value == "0" and (int in types or float in types))
    if isinstance(value, list):
        return all(each in ("", None) for each in value)
    return not value and not (value is False and bool in types)


def _explained(path: tuple[int | str, ...], kind: str, message: str, schema: Json) -> str:
    where = ".".join(map(str, path)) or "arguments"
    for step in path[:-1] if kind == "extra_forbidden" else path:
        inner = schema.get("items") or schema.get("properties", {}).get(step)
        schema = inner or schema  # A step may also be the name of a union's member.
    names = list(schema.get("properties", ()))
    if kind == "extra_forbidden" and names:
        close = difflib.get_close_matches(str(path[-1]), names) if len(path) == 1 else []
        return f"{where}: no such argument; use {' or '.join(close or names)}"
    if kind == "model_type":
        return f"{where}: must be an object" + f" with keys among {', '.join(names)}" * bool(names)
    return f"{where}: {message.removeprefix('Value error, ')}"


def _portable(schema: Json, definitions: Json) -> Json:
    """Reduce a JSON Schema to the subset that every provider takes. That has no references and no
    unions (a union is described as its first member), `items` on each array and `required` on each
    object. An object with keys of the model's choosing is declared as text, which `parse` reads as
    JSON: where decoding is constrained, one with no declared keys can only be `{}`."""
    while reference := schema.get("$ref") or schema.get("anyOf"):
        if isinstance(reference, str):
            inner = definitions[reference.rpartition("/")[2]]
        else:
            inner = next(member for member in reference if member.get("type") != "null")
        schema = inner | {k: v for k, v in schema.items() if k not in ("$ref", "anyOf")}
    result: dict[str, Any] = {"type": schema.get("type", "string")}
    result |= {key: schema[key] for key in ("description", "enum") if key in schema}
    if result["type"] == "object" and "properties" not in schema:
        described = f"A JSON object, as text. {schema.get('description', '')}"
        return {"type": "string", "description": described.strip()}
    if result["type"] == "array":
        result["items"] = _portable(schema.get("items", {}), definitions)
    if result["type"] == "object":
        fields = schema.get("properties", {})
        result["properties"] = {key: _portable(each, definitions) for key, each in fields.items()}
        result["required"] = schema.get("required", [])
    return result

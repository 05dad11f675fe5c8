"""Plain data to typed models, with errors that name the line, the cause and the fix."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from core.base.texts import Problem, Text
from core.config.document import Document, Location

M = TypeVar("M", bound=BaseModel)

# What PurrCat and editors put at the top of a file. It is kept, and means nothing here.
STAMPS = ("_version", "$schema", "$comment")
# For a number: pydantic would take `true` for 1.
NOT_BOOLEAN = BeforeValidator(lambda value: str(value) if isinstance(value, bool) else value)

_MOST_FAULTS = 10
_EXPECTED = {
    "string": "config.want_text",
    "int": "config.want_whole_number",
    "float": "config.want_number",
    "finite": "config.want_number",
    "bool": "config.want_boolean",
    "list": "config.want_list",
    "tuple": "config.want_list",
    "dict": "config.want_object",
    "model": "config.want_object",
}
_BOUNDS = {
    "greater_than": ("config.want_above", "gt"),
    "greater_than_equal": ("config.want_at_least", "ge"),
    "less_than_equal": ("config.want_at_most", "le"),
}


class Invalid(ValueError):
    """Raised by a validator to say, in both languages, what is wrong with a value."""

    def __init__(self, text: Text, *below: str | int) -> None:
        super().__init__(text)
        self.text, self.below = text, below


class Section(BaseModel):
    """Part of a file that people edit. Letter case in keys and choices makes no difference,
    `null` means the default, and unknown keys are kept so that they can be warned about."""

    model_config = ConfigDict(
        extra="allow",
        frozen=True,
        defer_build=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )

    @classmethod
    def known_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        data = fold_keys(data, cls.known_keys())
        for key, field in zip(cls.known_keys(), cls.model_fields.values(), strict=True):
            value = data.get(key)
            if value is None:
                data.pop(key, None)
            elif isinstance(value, str) and get_origin(field.annotation) is Literal:
                choices = {str(choice).lower(): choice for choice in get_args(field.annotation)}
                data[key] = choices.get(unicodedata.normalize("NFKC", value).strip().lower(), value)
        return data


def fold_keys(data: dict[Any, Any], known: Iterable[str]) -> dict[str, Any]:
    """Respell the keys that differ from a known one only in letter case or outer spaces."""
    spelling = {key.lower(): key for key in known if key not in data}
    return {spelling.pop(str(key).strip().lower(), str(key)): value for key, value in data.items()}


def suggestion(word: str, known: Iterable[str]) -> Text | str:
    """Give ` Did you mean "x"?`, or nothing."""
    spelling = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower()[:100], spelling, n=1)
    return Text("config.did_you_mean", word=spelling[close[0]]) if close else ""


def validate(document: Document, model: type[M]) -> tuple[M, list[Text]]:
    """Give the typed value and its warnings. No value is quoted: any of them may be a secret."""
    data = {} if document.data is None else document.data
    if isinstance(data, dict):
        data = {key: item for key, item in data.items() if key not in STAMPS}
    try:
        value = model.model_validate(data)
    except ValidationError as error:
        faults = [document.fault(*_explain(each)) for each in error.errors()[:_MOST_FAULTS]]
        raise Problem(Text("config.lines", lines=faults)) from None
    unknown = zip(range(_MOST_FAULTS), _unknown_keys(value, ()), strict=False)
    return value, [document.fault(*warning) for _, warning in unknown]


def _explain(error: ErrorDetails) -> tuple[Location, Text]:
    location, kind, context = error["loc"], error["type"], error.get("ctx", {})
    if isinstance(invalid := context.get("error"), Invalid):
        return (*location, *invalid.below), invalid.text
    field = ".".join(str(step) for step in location if step != "[key]") or Text("config.the_file")
    if kind == "missing":
        if key := near_miss(word := str(location[-1]), error["input"]):
            return (*location[:-1], key), Text("config.misspelled", field=field, key=key, word=word)
        return location, Text("config.missing", field=field)
    if kind == "string_type" and isinstance(error["input"], list):
        return location, Text("config.want_one_text", field=field)
    if kind in ("literal_error", "enum"):
        choices = re.findall(r"'([^']*)'", context["expected"])
        hint = suggestion(str(error["input"]), choices)
        wanted = Text("config.want_choice", field=field, choices=", ".join(choices), hint=hint)
    elif kind in _BOUNDS:
        key, bound = _BOUNDS[kind]
        wanted = Text(key, field=field, bound=context[bound])
    elif expected := _EXPECTED.get(kind.partition("_")[0]):
        wanted = Text(expected, field=field)
    else:
        wanted = Text("config.bad_value", field=field, cause=error["msg"])
    return location, wanted


def near_miss(missing: str, given: Any) -> str | None:
    """Find the key of an object that is most likely a slip for a missing one."""
    keys = {str(key).lower(): str(key) for key in given} if isinstance(given, dict) else {}
    close = difflib.get_close_matches(missing.lower(), keys, n=1, cutoff=0.75)
    return keys[close[0]] if close and keys[close[0]] != missing else None


def _unknown_keys(value: Any, location: Location) -> Iterator[tuple[Location, Text]]:
    if isinstance(value, Section):
        for key in value.model_extra or ():
            hint = suggestion(key, value.known_keys())
            yield (*location, key), Text("config.unknown_key", key=key, hint=hint)
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            step = () if name == "root" else (field.alias or name,)
            yield from _unknown_keys(getattr(value, name), (*location, *step))
    elif isinstance(value, dict | list | tuple):
        for place, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _unknown_keys(item, (*location, place))

"""The fields that an `llm_call` wants: how they are asked for, and how they are checked."""

import contextlib
import re

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.fields import Field
from core.harness.values import (
    as_text,
    fenced,
    parse,
)


def instruction(fields: list[Field]) -> str:
    lines = (f'- "{f.name}" ({f.wanted}): {f.description}'.removesuffix(": ") for f in fields)
    return "\n".join(["Answer with one JSON object and nothing else. Its fields:", *lines])


def checked(fields: list[Field], answer: str) -> Json:
    """Take the fields out of a model's answer. Raises `Problem` for the first that is amiss."""
    given, outputs = _object_in(answer), {}
    for field in fields:
        try:
            outputs[field.name] = field.read(value := given.get(field.name))
        except ValueError:
            key = "calls.field_missing" if value is None else "calls.field_wrong"
            shown = as_text(value)[:200]
            raise Problem(Text(key, name=field.name, value=shown, wanted=field.wanted)) from None
    return outputs


def _object_in(answer: str) -> Json:
    braced = answer[answer.find("{") : answer.rfind("}") + 1]
    for text in (answer, *fenced(answer), braced):
        with contextlib.suppress(ValueError):
            if isinstance(found := parse(text), dict):
                return found
    raise Problem(Text("calls.no_fields", start=re.sub(r"\s+", " ", answer[:200])))

"""A run's inputs, checked against the graph's `global_schema`."""

import math
import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import Any

from core.base.chat import inline
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.document import Bounds, parse_json
from core.config.schema import fold_keys, suggestion
from core.harness.definition.graph import Graph
from core.harness.values import as_text as text_of

_MOST_UNKNOWN = 20
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_TEXT = (str,), "config.want_text"
_NUMBER = (int, float), "config.want_number"
_WHOLE = (int,), "config.want_whole_number"
_BOOLEAN = (bool,), "config.want_boolean"
_LIST = (list,), "config.want_list"
_OBJECT = (dict,), "config.want_object"
# A type that is not here, such as `any`, takes every value.
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    **dict.fromkeys(("string", "str", "text"), _TEXT),
    **dict.fromkeys(("number", "float"), _NUMBER),
    **dict.fromkeys(("integer", "int"), _WHOLE),
    **dict.fromkeys(("boolean", "bool"), _BOOLEAN),
    **dict.fromkeys(("array", "list"), _LIST),
    **dict.fromkeys(("object", "dict"), _OBJECT),
}
_TRUTHS = dict.fromkeys(("true", "yes", "y", "on", "1", "是", "对"), True) | dict.fromkeys(
    ("false", "no", "n", "off", "0", "否", "不"), False
)


class BadInputs(Problem):
    def __init__(self, graph: Graph, faults: list[Text], missing: list[str]) -> None:
        lines = [*faults, *(Text("harness.input_missing", name=name) for name in missing)]
        super().__init__(Text("harness.bad_inputs", graph=inline(graph.name), faults=lines))
        self.faults, self.missing = faults, missing  # With no `faults`, asking would mend it.


def checked_inputs(
    graph: Graph, given: Mapping[str, Any], *, as_text: bool = False, later: Collection[str] = ()
) -> Json:
    """Check inputs, and add defaults. If a person typed them `as_text`, `3` may be a number."""
    given = fold_keys(dict(given), graph.inputs)
    inputs, missing = {}, []
    faults = [
        Text("harness.input_unknown", name=inline(name), hint=suggestion(name, graph.inputs))
        for name in [name for name in given if name not in graph.inputs][:_MOST_UNKNOWN]
    ]
    for name, wanted in graph.inputs.items():
        if (value := given.get(name)) is None:
            if wanted.default is not None:
                inputs[name] = wanted.default
            elif wanted.required and name not in later:
                missing.append(name)
            continue
        if rule := _rule_of(wanted.type):
            if as_text and isinstance(value, str):
                value = _meant(value, rule[0])
            if rule is _WHOLE and isinstance(value, float) and value.is_integer():
                value = int(value)
            if type(value) not in rule[0] or (type(value) is float and not math.isfinite(value)):
                faults.append(Text(rule[1], field=name))
        inputs[name] = value
    if faults or missing:
        raise BadInputs(graph, faults, missing)
    return inputs


def passed_inputs(graph: Graph, given: Mapping[str, Any]) -> Json:
    """Check the inputs that wires bring. As at any port, each value can be read as text."""
    values = fold_keys(dict(given), graph.inputs)
    for name, wanted in graph.inputs.items():
        if values.get(name) is not None and _rule_of(wanted.type) is _TEXT:
            values[name] = text_of(values[name])
    return checked_inputs(graph, values, as_text=True)


def is_true(value: Any) -> bool:
    """Read a value as a yes or a no. Words such as `false` and `no` are a no, as is nothing."""
    return bool(_meant(value.strip(), (bool,)) if isinstance(value, str) else value)


def as_typed(text: str, kind: str) -> Any:
    """Read what a person has typed as a value of this type, or leave it as it is."""
    return _meant(text, rule[0]) if (rule := _rule_of(kind)) else text


def _rule_of(written: str) -> tuple[tuple[type, ...], str] | None:
    return _TYPES.get(unicodedata.normalize("NFKC", written).strip(" .").lower())


def stored_inputs(graph: Graph, typed: Mapping[str, Any], later: Collection[str] = ()) -> Json:
    """Check typed inputs that are kept for runs to come, each of which adds those of `later`.

    Defaults stay out, as they may change.
    """
    given = {k: v for k, v in fold_keys(dict(typed), graph.inputs).items() if v is not None}
    checked = checked_inputs(graph, given, as_text=True, later=later)
    return {name: checked[name] for name in given}


def _meant(text: str, types: tuple[type, ...]) -> Any:
    """Read a text as one of these types, or leave it as it is."""
    if str in types:
        return text
    word = unicodedata.normalize("NFKC", text[:400]).strip().lower()
    if bool in types:
        return _TRUTHS.get(word.rstrip(".!。"), text)
    try:
        if int in types:
            word = word.replace(",", "") if _THOUSANDS.fullmatch(word) else word
            return int(word) if word.lstrip("+-").isdigit() else float(word)
        return parse_json("", text, Bounds()).data
    except (ValueError, Problem):
        return text

"""`<type>.json`: a node type's ports and the form for its configuration."""

import contextlib
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.schema import Invalid, Section
from core.harness.node_types.templates import variables, variables_in
from core.harness.values import as_number, json_number, names_in

TRIGGER = "trigger"
# What editors leave in a configuration. None of it is the value of an input.
EDITOR_KEYS = frozenset(("name", "color", "inputs", "outputs", "configSchema", "dynamic_inputs"))


class Rule(Section):
    """How a set of ports follows the configuration's `watch_config`.

    `array_map`: one for each name in a list. `regex`: one for what each match of `pattern`
    captures, but for the words that `unless` captures. `template`: one for each variable of a
    Jinja template, or as `regex` while the template does not parse. `variables`: one for each
    variable of any text in that setting, which must then be fed.
    """

    watch_config: str
    method: Literal["array_map", "regex", "template", "variables"] = "array_map"
    pattern: str = ""
    unless: str = ""

    @field_validator("pattern", "unless")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise Invalid(Text("nodes.bad_regex", cause=error)) from None
        return pattern

    def names(self, config: Json) -> list[str]:
        value = config.get(self.watch_config)
        if self.method == "array_map":
            return names_in(value)
        if self.method == "variables":
            return variables_in(value)
        if not isinstance(value, str):
            return []
        if self.method == "template":
            with contextlib.suppress(Problem):
                return list(variables(value))
        bound = re.findall(r"\w+", " ".join(_captured(self.unless, value)))
        return [name for name in _captured(self.pattern, value) if name not in bound]


def _captured(pattern: str, text: str) -> list[str]:
    return list(filter(None, (match[match.lastindex or 0] for match in re.finditer(pattern, text))))


class _Described(Section):
    description: str = ""
    description_zh: str = Field("", alias="description-zh")


class Port(_Described):
    name: str
    type: str | list[str] = "any"
    required: bool = False
    dynamic_rules: Rule | None = None  # With it, this stands for any number of ports.


class ConfigField(_Described):
    """One field of the form. A `type` that the editor does not know counts as json."""

    name: str
    type: str = "string"
    default: Any = None
    options: list[Any] = Field(default_factory=list)  # A select's values, or `{label, value}`s.
    item_schema: list["ConfigField"] = Field(default_factory=list)  # The keys of a list's entries.
    joins: bool = False  # What an edge brings follows its value, and does not take its place.

    @field_validator("default")
    @classmethod
    def _is_finite(cls, default: Any) -> Any:
        if isinstance(default, float) and not math.isfinite(default):
            raise Invalid(Text("config.want_number", field="default"))
        return default

    def as_meant(self, value: Any) -> Any:
        """Read a number or a boolean kept as text, and described names written as an object."""
        if isinstance(value, dict) and any(each.name == "description" for each in self.item_schema):
            return [
                (about if isinstance(about, dict) else {"description": about}) | {"name": name}
                for name, about in value.items()
            ]
        if self.type == "number" and (number := as_number(value)) is not None:
            return json_number(number)
        if self.type == "boolean" and isinstance(value, str):
            return {"true": True, "false": False}.get(value.strip().lower(), value)
        return value


@dataclass(frozen=True)
class Ports:
    """The ports of one configured node, by name. `trigger` is among the inputs."""

    inputs: dict[str, Port]
    outputs: dict[str, Port]


class NodeSchema(_Described):
    type: str = ""
    name: str = ""
    name_zh: str = Field("", alias="name-zh")
    side_effects: bool = True
    reads_outside: bool | None = None  # It can bring in outside text. If unsaid, it may.
    inputs: list[Port] = Field(default_factory=list)
    outputs: list[Port] = Field(default_factory=list)
    config: list[ConfigField] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _older_name(cls, data: Any) -> Any:
        if isinstance(data, dict) and "config" not in data and "configSchema" in data:
            return {**data, "config": data["configSchema"]}
        return data

    @field_validator("inputs", "outputs", "config", mode="before")
    @classmethod
    def _either_form(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return [
                {**(entry if isinstance(entry, dict) else {"type": entry}), "name": name}
                for name, entry in value.items()
            ]
        if isinstance(value, list):
            return [{"name": entry} if isinstance(entry, str) else entry for entry in value]
        return value

    @property
    def templates(self) -> list[str]:
        """List the settings whose `variables` are inputs."""
        rules = filter(None, (port.dynamic_rules for port in self.inputs))
        return [rule.watch_config for rule in rules if rule.method == "variables"]

    def completed(self, config: Json) -> Json:
        """Give `config` with the default of each field that it leaves out."""
        completed = dict(config)
        for field in self.config:
            value = field.default if config.get(field.name) is None else config[field.name]
            if value is not None:
                completed[field.name] = field.as_meant(value)
        return completed

    def ports(self, config: Json) -> Ports:
        config = self.completed(config)
        inputs = _expanded(self.inputs, config)
        inputs.setdefault(TRIGGER, Port.model_construct(name=TRIGGER))
        return Ports(inputs, _expanded(self.outputs, config))

    def presets(self, config: Json) -> Json:
        """Give each input's value for when no edge leads to it. One that is absent has none."""
        config = self.completed(config)
        names = (name for name in _expanded(self.inputs, config) if name not in EDITOR_KEYS)
        return {name: config[name] for name in names if config.get(name) is not None}


def _expanded(declared: Iterable[Port], config: Json) -> dict[str, Port]:
    ports: dict[str, Port] = {}
    for port in declared:
        if port.dynamic_rules is None:
            ports[port.name] = port
            continue
        for name in port.dynamic_rules.names(config):
            ports.setdefault(name, port.model_copy(update={"name": name, "dynamic_rules": None}))
    return ports

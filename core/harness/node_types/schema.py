"""`<type>.json`: a node type's ports and the form for its configuration."""

import contextlib
import functools
import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.schema import Invalid, Section
from core.harness.node_types.templates import variables, variables_in
from core.harness.values import as_number, duration_in, json_number, names_in, number_in

TRIGGER, ON_ERROR = "trigger", "on_error"
# What editors leave in a configuration. None of it is the value of an input.
EDITOR_KEYS = frozenset(("name", "color", "inputs", "outputs", "configSchema", "dynamic_inputs"))
_COMMON = json.loads(Path(__file__).with_name("common.json").read_text("utf-8"))
_COMMON_KEYS = frozenset(field["name"] for field in _COMMON["config"])
_MOST_RETRIES = 100


class Rule(Section):
    """How a set of ports follows the configuration's `watch_config`.

    `array_map`: one for each name in a list. `regex`: one for what each match of `pattern`
    captures, but for the words that `unless` captures. `template`: one for each variable of a
    Jinja template, or as `regex` while the template does not parse. `variables`: one for each
    variable of any text in that setting, which must then be fed. `graph`: one for each input or
    output of the graph of that name, but for the input that the field `unless` names.
    """

    watch_config: str
    method: Literal["array_map", "regex", "template", "variables", "graph"] = "array_map"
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
        if not isinstance(value, str) or self.method == "graph":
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
    gates: bool = False  # It needs no edge, but an empty one skips the node.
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


@dataclass(frozen=True)
class Tries:
    """How often a node is tried, and for how long. Every type has these settings."""

    retries: int = 0
    retry_seconds: float = 1
    timeout: float | None = None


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

    @functools.cached_property
    def runs_a_graph(self) -> bool:
        """Whether some of its ports are another graph's."""
        rules = (port.dynamic_rules for port in self.inputs)
        return any(rule and rule.method == "graph" for rule in rules)

    def with_common(self) -> "NodeSchema":
        """Add the settings and the output that every type has, but those whose names it uses."""
        taken = {field.name for field in self.config} | {port.name for port in self.inputs}
        config = [field for field in _common().config if field.name not in taken]
        outputs = [] if any(port.name == ON_ERROR for port in self.outputs) else _common().outputs
        return self.model_copy(
            update={"config": self.config + config, "outputs": self.outputs + outputs}
        )

    def tries(self, config: Json) -> Tries:
        """Read the common settings, but those whose names are the node's own. Raises `Problem`."""
        if _COMMON_KEYS.isdisjoint(config):
            return Tries()
        own = {field.name for field in self.config} | set(self.ports(config).inputs)
        given = {key: config.get(key) for key in _COMMON_KEYS - own}
        retries = number_in(given, "retries", 0, _MOST_RETRIES, whole=True)
        pause = duration_in(given, "retry_seconds")
        timeout = duration_in(given, "timeout", 0.001)
        return Tries(int(retries or 0), Tries.retry_seconds if pause is None else pause, timeout)

    def ports(self, config: Json, takes: Iterable[str] = (), gives: Iterable[str] = ()) -> Ports:
        """Give a node's ports. If it runs a graph, that `takes` and `gives` these names."""
        config = self.completed(config)
        inputs = _expanded(self.inputs, config, [*takes, *self._passed_on(config)])
        inputs.setdefault(TRIGGER, Port.model_construct(name=TRIGGER))
        outputs = _expanded(self.outputs, config, gives)
        outputs.setdefault(ON_ERROR, _common().outputs[0])
        return Ports(inputs, outputs)

    def presets(self, config: Json) -> Json:
        """Give each input's value for when no edge leads to it. One that is absent has none."""
        config = self.completed(config)
        ports = _expanded(self.inputs, config, self._passed_on(config))
        names = (name for name in ports if name not in EDITOR_KEYS)
        return {name: config[name] for name in names if config.get(name) is not None}

    def _passed_on(self, config: Json) -> list[str]:
        """List the keys of a configuration that are inputs of the graph which the node runs."""
        if not self.runs_a_graph:
            return []
        own = {field.name for field in self.config} | _COMMON_KEYS | EDITOR_KEYS
        return [key for key in config if key not in own]


@functools.cache
def _common() -> NodeSchema:
    return NodeSchema.model_validate(_COMMON)


def is_common(port: Port) -> bool:
    """Tell the `on_error` that every node has from an output that only has its name."""
    return port is _common().outputs[0]


def _expanded(declared: Iterable[Port], config: Json, of_graph: Iterable[str]) -> dict[str, Port]:
    ports: dict[str, Port] = {}
    for port in declared:
        if (rule := port.dynamic_rules) is None:
            ports[port.name] = port
            continue
        if rule.method == "graph":
            left_out = TRIGGER, ON_ERROR, config.get(rule.unless)
            names = [name for name in of_graph if name not in left_out]
        else:
            names = rule.names(config)
        for name in names:
            ports.setdefault(name, port.model_copy(update={"name": name, "dynamic_rules": None}))
    return ports

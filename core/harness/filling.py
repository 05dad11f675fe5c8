"""Fills the variables of a node's settings with its inputs.

Only what the graph's author wrote is a template. A value that came by an edge stays as it is.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.context import Context
from core.harness.node_types import templates
from core.harness.values import as_text, decoded, parse

EXPRESSION = re.compile(r"\{\{-?([^{}]*?)-?\}\}")
_LAST_FILTER = re.compile(r"\|\s*(\w+)\s*$")
# Is given a value, the text before it, and the filter with which its expression ends, if any.
Escape = Callable[[str, str, str], str]


async def render(source: str, values: Json, context: Context) -> str:
    """Fill in a Jinja template. Raises `Problem`."""
    limit = context.services.settings().limits.file_bytes
    if len(source) > templates.LONGEST:
        raise Problem(Text("nodes.long_template", limit=templates.LONGEST))
    if (parts := templates.plain_parts(source)) is None:
        return await context.evaluator.render(source, values, limit, context.job.language)
    texts = {name: as_text(values.get(name)) for name in set(parts[1::2])}
    parts[1::2] = [texts[name] for name in parts[1::2]]
    if sum(map(len, parts)) > limit:
        raise Problem(Text("nodes.large_text", limit=limit))
    return "".join(parts)


def require_expressions(field: str, source: str) -> None:
    """Raise `Problem` if a template has more than `{{ }}`, whose values alone can be escaped."""
    if re.search(r"\{[{%]", EXPRESSION.sub("", source)):
        raise Problem(Text("calls.only_expressions", field=field))


def require_quoted(field: str, written: Any) -> None:
    """Raise `Problem` if a text is JSON but for its variables, whose values could reshape it."""
    is_like_json = isinstance(written, str) and re.match(r'\s*(\{\s*"|\[\s*["{])', written)
    if is_like_json and isinstance(decoded(written), str) and templates.variables_in(written):
        raise Problem(Text("calls.unquoted", field=field))


def object_in(field: str, value: Any) -> Json:
    """Read an object or its JSON text. Nothing is an empty one. Raises `Problem`."""
    if value is None or value == "":
        return {}
    if not isinstance(found := decoded(value), dict):
        raise Problem(Text("config.want_object", field=field))
    return found


def check_object(field: str, config: Json) -> None:
    """Raise `Problem` unless a setting is an object, or one variable that may bring one."""
    require_quoted(field, written := config.get(field))
    if not (isinstance(written, str) and EXPRESSION.fullmatch(written.strip())):
        object_in(field, written)


@dataclass
class Filler:
    """The values of those `ports` of a node whose settings may have variables.

    A variable may be named like a port, as in `?q={{ query }}`. An edge to it feeds the variable.
    """

    config: Json
    inputs: Json
    context: Context
    ports: Sequence[str]

    def __post_init__(self) -> None:
        self.variables = templates.variables_in([self.config.get(port) for port in self.ports])
        self._values = {name: self.inputs[name] for name in self.variables if name in self.inputs}

    def written(self, port: str) -> Any:
        """Give the port's setting, or None if it has none or an edge takes its place."""
        setting = self.config.get(port)
        counts = port in self.variables or self.inputs.get(port) == setting
        return setting if counts and setting != "" else None

    def wired(self, port: str) -> Any:
        """Give what an edge has brought for the port itself, or None."""
        is_taken = port in self.variables or self.written(port) is not None
        return None if is_taken else self.inputs.get(port)

    async def data(self, port: str) -> Any:
        """Give a port's value, in which a text that is one `{{ }}` has kept its type."""
        if (written := self.written(port)) is None:
            return self.wired(port)
        structure = decoded(written)
        return await self.fill(structure if isinstance(structure, dict | list) else written)

    async def words(self, port: str) -> str:
        """Give a port's setting as text, and after it what an edge has brought."""
        own = await self.fill(self.config.get(port), keep_types=False)
        return "\n\n".join(filter(None, map(as_text, (own, self.wired(port)))))

    async def fill(self, written: Any, *, keep_types: bool = True) -> Any:
        """Fill in each text of a value."""
        if isinstance(written, list):
            return [await self.fill(each, keep_types=keep_types) for each in written]
        if isinstance(written, dict):
            return {k: await self.fill(v, keep_types=keep_types) for k, v in written.items()}
        if not (isinstance(written, str) and templates.is_template(written)):
            return written
        if not (keep_types and (found := EXPRESSION.fullmatch(written.strip()))):
            return await render(written, self._values, self.context)
        if (name := found[1].strip()) in self.variables:
            return self._values.get(name)
        listed = "{{ [(" + name + ") | default(none)] }}"
        return parse(await render(listed, self._values, self.context))[0]

    async def escaped(self, source: str, escape: Escape) -> str:
        """Fill in a text that has only `{{ }}`, and escape each value."""
        parts = EXPRESSION.split(source)
        filled = parts[0]
        for expression, after in zip(parts[1::2], parts[2::2], strict=True):
            value = await render("{{" + expression + "}}", self._values, self.context)
            last = _LAST_FILTER.search(expression)
            filled += escape(value, filled, last[1] if last else "") + after
        return filled

"""What can be known about a Jinja template without running any of it."""

import functools
import re
from collections.abc import Iterator
from typing import Any

from core.base.texts import Problem, Text
from core.harness.values import decoded

LONGEST = 200_000  # Characters.
_PLAIN = re.compile(r"\{\{\s*([^\W\d]\w*)\s*\}\}")
_SYNTAX = re.compile(r"\{[{%#]|\r")
_VARIABLE = re.compile(r"\{\{-?\s*([^\W\d]\w*)")
_CONSTANTS = frozenset(("true", "false", "none", "True", "False", "None", "not", "self"))
_PROVIDED = frozenset(("loop", "caller", "varargs", "kwargs", "self"))
_FUNCTIONS = frozenset(("range", "dict", "namespace", "cycler", "joiner", "lipsum"))
_EXTENSIONS = ("jinja2.ext.loopcontrols",)
_FILTERS = ("inline", "zh")  # Those that `evaluate.py` adds.


def plain_parts(source: str) -> list[str] | None:
    """Split a template into text and variables by turns, if it has nothing but `{{ name }}`."""
    parts = _PLAIN.split(source.removesuffix("\n"))
    texts, names = parts[::2], parts[1::2]
    odd = any(map(_SYNTAX.search, texts)) or any(text.endswith("{") for text in texts[:-1])
    return None if odd or _CONSTANTS.intersection(names) else parts


def variables(source: str) -> tuple[str, ...]:
    """List the names that a template reads, in order. Raises `Problem` if it does not parse."""
    if len(source) > LONGEST:
        raise Problem(Text("nodes.long_template", limit=LONGEST))
    if (parts := plain_parts(source)) is not None:
        return tuple(dict.fromkeys(parts[1::2]))
    if isinstance(found := _parse(source), Text):  # Not raised there, so that it is cached too.
        raise Problem(found)
    return found


def is_template(text: str) -> bool:
    """Tell a template, even a broken one, from a text that merely has braces, such as JSON."""
    if "{{" not in text and "{%" not in text:
        return False
    try:
        variables(text)
    except Problem:
        return bool(_VARIABLE.search(text))
    return True


def variables_in(value: Any, *, strict: bool = False) -> list[str]:
    """List the variables of all the texts in a setting. If `strict`, a broken one raises."""
    names: list[str] = []
    for text in filter(is_template, _texts_in(value)):
        try:
            names += variables(text)
        except Problem:
            if strict:
                raise
            names += _VARIABLE.findall(text)
    return list(dict.fromkeys(names))


def needed_in(value: Any) -> set[str]:
    """Give the variables of a setting that it cannot do without: those outside any condition."""
    needed = set(variables_in(value))
    for text in filter(is_template, _texts_in(value)):
        if plain_parts(text) is None:
            needed -= _conditional(text)
    return needed


@functools.lru_cache(maxsize=128)
def _conditional(source: str) -> frozenset[str]:
    """Give the names within an `if`, an `or`, a test or a `default`."""
    from jinja2 import Environment, nodes

    try:
        variables(source)
    except Problem:  # The graph's check tells of it.
        return frozenset()
    conditions = nodes.If, nodes.CondExpr, nodes.Or, nodes.And, nodes.Test
    todo: list[nodes.Node] = [Environment(extensions=_EXTENSIONS).parse(source)]
    names: set[str] = set()
    for node in todo:
        has_default = isinstance(node, nodes.Filter) and node.name in ("default", "d")
        if has_default or isinstance(node, conditions):
            names.update(each.name for each in node.find_all(nodes.Name))
        else:
            todo += node.iter_child_nodes()
    return frozenset(names)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str) and not isinstance(decoded(value), dict | list):
        yield value
    elif isinstance(inside := decoded(value), dict | list):
        for each in inside.values() if isinstance(inside, dict) else inside:
            yield from _texts_in(each)


@functools.lru_cache(maxsize=128)
def _parse(source: str) -> tuple[str, ...] | Text:
    """Parse a template without `jinja2.meta`, which works out constants such as `9 ** 9 ** 9`."""
    from jinja2 import Environment, TemplateSyntaxError, nodes

    environment, read = Environment(extensions=_EXTENSIONS), dict[str, None]()

    def visit(node: nodes.Node, bound: set[str]) -> None:
        children = list(node.iter_child_nodes())
        match node:
            case nodes.Name(name=name, ctx="load") if name not in bound:
                read[name] = None
            case nodes.Name(name=name):
                bound.add(name)
            case nodes.Call(node=nodes.Name(name=name)) if name in _FUNCTIONS:
                children = children[1:]
            case nodes.Filter(name=name) if (
                name not in environment.filters and name not in _FILTERS
            ):
                raise TemplateSyntaxError(f"no filter named {name!r}", node.lineno)
            case nodes.Assign():
                children.reverse()
            case nodes.For():
                visit(node.iter, bound)
                children, bound = [each for each in children if each is not node.iter], set(bound)
            case nodes.With():
                for value in node.values:
                    visit(value, bound)
                children, bound = [*node.targets, *node.body], set(bound)
            case nodes.Macro(name=name):
                bound.add(name)
                bound = set(bound)
            case nodes.If():  # A name that only a branch sets may still come from outside.
                bound = set(bound)
        for child in children:
            visit(child, bound)

    try:
        visit(environment.parse(source), set(_PROVIDED))
    except TemplateSyntaxError as error:
        return Text("nodes.bad_template", line=error.lineno, cause=error.message)
    except (RecursionError, ValueError):
        return Text("nodes.deep_template")
    return tuple(read)

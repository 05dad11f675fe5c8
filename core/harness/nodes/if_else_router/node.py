"""Sends a value one of two ways."""

import operator
import re
from collections.abc import Callable
from typing import Any

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.nodes.if_else_router.amounts import comparable
from core.harness.values import as_text, chosen, same

_LONGEST_PATTERN = 10_000


def _contains(a: Any, b: Any) -> bool:
    if isinstance(a, list | dict):
        return any(same(item, b) for item in a)
    return as_text(b) in as_text(a)


def _is_empty(a: Any, _: Any) -> bool:
    return not a if isinstance(a, list | dict) else not as_text(a).strip()


_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "==": same,
    "!=": lambda a, b: not same(a, b),
    ">": lambda a, b: operator.gt(*comparable(a, b)),
    "<": lambda a, b: operator.lt(*comparable(a, b)),
    ">=": lambda a, b: operator.ge(*comparable(a, b)),
    "<=": lambda a, b: operator.le(*comparable(a, b)),
    "contains": _contains,
    "not_contains": lambda a, b: not _contains(a, b),
    "startswith": lambda a, b: as_text(a).lstrip().startswith(as_text(b).lstrip()),
    "endswith": lambda a, b: as_text(a).rstrip().endswith(as_text(b).rstrip()),
    "is_empty": _is_empty,
    "not_empty": lambda a, b: not _is_empty(a, b),
}


def _operator(config: Json) -> str:
    return chosen("operator", config["operator"], (*_TESTS, "regex_match"))


def _pattern(given: Any) -> str:
    if len(pattern := as_text(given)) > _LONGEST_PATTERN:
        raise Problem(Text("nodes.long_regex", limit=_LONGEST_PATTERN))
    return pattern


def _check_operator(config: Json) -> None:
    try:
        if _operator(config) == "regex_match":
            re.compile(_pattern(config.get("var_b")))
    except (re.error, OverflowError, RecursionError) as error:
        raise Problem(Text("nodes.bad_regex", cause=error)) from None


class Node(BaseNode):
    config_checks = (_check_operator,)

    async def execute(self, inputs: Json, context: Context) -> Json:
        a, b = inputs.get("var_a"), inputs.get("var_b")
        if test := _TESTS.get(_operator(self.config)):
            return {str(test(a, b)): a}
        return {str(await context.evaluator.matches(_pattern(b), as_text(a))): a}

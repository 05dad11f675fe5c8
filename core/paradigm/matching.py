"""Whether a tool call is the one that a `tool_use_check` describes."""

import contextlib
import json
from typing import Any

from core.base.messages import ToolCall
from core.paradigm.format import CallPattern
from core.tools.arguments import argument_key
from core.tools.control import tool_key


def matches(pattern: CallPattern, call: ToolCall) -> bool:
    if tool_key(call.name) != tool_key(pattern.name):
        return False
    if not (wanted := pattern.parameter_check):
        return True
    arguments = _decoded(call.arguments)
    if not isinstance(arguments, dict):
        return False
    # As the tool will read them, or another spelling would slip past a guard.
    given = {argument_key(key): value for key, value in arguments.items() if value is not None}
    if isinstance(wanted, str):
        value = given.get(argument_key(wanted))
        return (value.strip() if isinstance(value, str) else value) not in (None, "", [], {})
    pairs = ((argument_key(key), value) for each in wanted for key, value in each.items())
    return all(key in given and _is(given[key], value) for key, value in pairs)


def _is(given: Any, wanted: Any) -> bool:
    """Compare values as tools read them, so `"5"` is 5. A wanted list means any of it."""
    choices = [wanted, *wanted] if isinstance(wanted, list) else [wanted]
    return _decoded(given) in map(_decoded, choices)


def _decoded(value: Any) -> Any:
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value

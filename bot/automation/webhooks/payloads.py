"""Makes a delivery's body into a graph's inputs, or into an item for the agent to report."""

import contextlib
import json
from typing import Any

from core.agent.markup import clipped
from core.base.chat import inline
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.settings import Limits
from core.harness.definition.graph import Graph
from core.harness.definition.inputs import BadInputs, checked_inputs, stored_inputs
from core.harness.values import as_json, parse

PAYLOAD, EVENT = "payload", "event"
_LONGEST_ITEM = 12_000  # Characters.
_LONGEST_VALUE = 1000


def fixed_inputs(graph: Graph, given: Json) -> Json:
    """Check a webhook's own inputs, which with a delivery must be all that the graph needs."""
    if PAYLOAD not in graph.inputs:
        raise Problem(Text("webhooks.no_payload", graph=inline(graph.name)))
    return stored_inputs(graph, given, later=(PAYLOAD, EVENT))


def inputs_of(graph: Graph, fixed: Json, event: str, body: str, limits: Limits) -> Json:
    """Give the body as JSON if it is that and the graph takes it so, or else as text. Blocks.

    Raises `Problem` if no run can begin with this body.
    """
    inputs = ({EVENT: event} if EVENT in graph.inputs else {}) | fixed
    with contextlib.suppress(BadInputs):
        return checked_inputs(graph, inputs | {PAYLOAD: _parsed(body, limits)})
    return checked_inputs(graph, as_json(inputs | {PAYLOAD: body}, limits))


def item_of(event: str, body: str, limits: Limits) -> str:
    """Put a delivery as a text that fits a turn. Blocks."""
    if not isinstance(value := _parsed(body, limits), str):
        whole = json.dumps(value, ensure_ascii=False)
        fits = len(whole) <= _LONGEST_ITEM
        value = whole if fits else json.dumps(_essentials(value), ensure_ascii=False)
    return clipped(f"{event} {value}".strip(), _LONGEST_ITEM) or "(empty)"


def _parsed(body: str, limits: Limits) -> Any:
    """Read a body as JSON that a run can hold, or else leave it as text."""
    with contextlib.suppress(Problem, ValueError):
        if (value := as_json({PAYLOAD: parse(body)}, limits)[PAYLOAD]) is not None:
            return value
    return body


def _essentials(value: Any) -> Any:
    """Leave out blanks, and the API addresses and ids that make up most of GitHub's payloads."""
    if isinstance(value, dict):
        kept = ((key, _essentials(each)) for key, each in value.items() if not _is_plumbing(key))
        return {key: each for key, each in kept if each not in (None, "", [], {})}
    if isinstance(value, list):
        return list(map(_essentials, value))
    return clipped(value, _LONGEST_VALUE) if isinstance(value, str) else value


def _is_plumbing(key: str) -> bool:
    is_address = key.endswith("_url") and key not in ("html_url", "web_url", "target_url")
    return is_address or key in ("node_id", "_links")

"""Waits for one run of another graph for each item, and gives their `results` and `errors`."""

import contextlib
from typing import Any

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.nodes.subgraph import node as subgraph
from core.harness.values import as_text, fenced, number_in, parse

MOST_AT_ONCE = 1000
_MOST_ITEMS = 10_000


def items_of(given: Json) -> list[Any]:
    """Read `items`: a list or its JSON text, also inside a code fence. Blocks; raises `Problem`."""
    items = given.get("items")
    if items is None or items == "":
        return []
    for text in (items, *fenced(items)) if isinstance(items, str) else ():
        with contextlib.suppress(ValueError):
            items = parse(text)
            break
    if not isinstance(items, list):
        raise Problem(Text("nodes.not_a_list", start=as_text(given["items"])[:80]))
    if len(items) > _MOST_ITEMS:
        raise Problem(Text("nodes.many_items", count=len(items), limit=_MOST_ITEMS))
    return items


def concurrency_of(config: Json) -> int:
    """Read `concurrency`. Raises `Problem`."""
    return int(number_in(config, "concurrency", 1, MOST_AT_ONCE, whole=True) or 4)


class Node(subgraph.Node):
    config_checks = (concurrency_of, items_of)  # type: ignore[assignment]

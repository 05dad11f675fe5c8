"""A node that runs another graph, read against that graph."""

from collections.abc import Iterator

from core.base.chat import inline
from core.base.texts import Text
from core.config.schema import fold_keys, suggestion
from core.harness.definition.graph import Graph
from core.harness.definition.plan import Plan
from core.harness.node_types.schema import ON_ERROR, TRIGGER
from core.harness.values import as_text

OWN_INPUTS = {"subgraph": ("graph",), "for_each": ("graph", "items")}  # By type.
WHAT_IS_RUN = "graph", "items", "item_input"  # With one changed, no earlier child counts.


def is_named_by_wire(plan: Plan, node: str) -> bool:
    """Tell whether a value picks the graph, and not the author of this one."""
    return any(edge.target_port == "graph" for edge in plan.graph.into[node])


def graphs_named(plan: Plan) -> dict[str, str]:
    """Give the nodes that name a graph to run, each with that name."""
    callers = (node.id for node in plan.graph.written if node.type in OWN_INPUTS)
    return {node: name for node in callers if (name := as_text(plan.presets[node].get("graph")))}


def item_input(plan: Plan, node: str) -> str:
    """Name the input that gets a `for_each`'s item."""
    return as_text(plan.graph.nodes[node].config.get("item_input")).strip() or "item"


def repeat_until(plan: Plan, node: str) -> str:
    """Name the output that ends a `subgraph`'s rounds; "" if it has only one."""
    return as_text(plan.graph.nodes[node].config.get("repeat_until")).strip()


def misfits(plan: Plan, node: str, called: Graph) -> Iterator[Text]:
    """Say where a node's ports and settings are not those of the graph that it runs."""
    graph, kind, name = plan.graph, plan.graph.nodes[node].type, inline(called.name)
    fed = [*(edge.target_port for edge in graph.into[node]), *plan.presets[node]]
    given = [port for port in fed if port not in (TRIGGER, *OWN_INPUTS[kind])]
    if kind == "for_each":
        given, read = [*given, item_input(plan, node)], []
    else:
        read = [*(edge.source_port for edge in graph.out_of[node]), repeat_until(plan, node)]
    given = list(fold_keys(dict.fromkeys(given), called.inputs))
    for key, wanted, known in (
        ("harness.call_no_input", given, list(called.inputs)),
        ("harness.call_no_output", [each for each in read if each != ON_ERROR], called.outputs),
    ):
        for port in dict.fromkeys(each for each in wanted if each and each not in known):
            ports, hint = inline(", ".join(known), 300) or "-", suggestion(port, known)
            yield Text(key, graph=name, port=inline(port), ports=ports, hint=hint)
    for port, needed in called.inputs.items():
        if needed.is_needed and port not in given:
            yield Text("harness.call_unfed", graph=name, port=inline(port))

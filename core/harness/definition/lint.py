"""What is legal in a graph, and probably not meant. Editors leave keys of their own, so an unknown
key counts only if it is nearly one that is missing, or is in a built-in node's configuration."""

import difflib
import functools
from collections.abc import Collection, Iterator, Mapping

from core.base.chat import inline
from core.base.messages import Json
from core.base.texts import Text
from core.harness.definition.branches import Required, branch_lints
from core.harness.definition.graph import FILE_KEYS, Edge, Fault, Graph, Node, TaskInput
from core.harness.node_types.registry import NodeType
from core.harness.node_types.schema import EDITOR_KEYS, NodeSchema, Ports
from core.harness.node_types.templates import variables_in
from core.harness.values import listed

_EDITORS_OWN = EDITOR_KEYS | {"id", "version", "position", "label", "selected"}
_MAY_BE_TEMPLATES = ("template", "value", "agentloop")


def lints_in(
    graph: Graph, types: Mapping[str, NodeType], ports: Mapping[str, Ports], required: Required
) -> Iterator[Fault]:
    """Find the likely mistakes in a graph that has no faults. Blocks."""
    yield from branch_lints(graph, types, ports, required)
    found = [*_misspelt(graph.data, FILE_KEYS)]
    for entry in (graph.data.get("global_schema") or {}).values():
        found += _misspelt(entry, TaskInput.known_keys())
    yield from (Fault(None, what) for what in found)
    for node, written in zip(graph.written, graph.data["nodes"], strict=True):
        wired = {edge.target_port for edge in graph.into[node.id]}
        yield from (Fault(node.id, what) for what in _of(node, written, types[node.type], wired))
    keys = Edge.known_keys()
    for edge, written in zip(graph.edges, graph.data.get("edges") or (), strict=True):
        yield from (Fault(edge.source, what) for what in _misspelt(written, keys))


def _of(node: Node, written: Json, kind: NodeType, wired: Collection[str]) -> Iterator[Text]:
    schema, own = _with_common(kind), Node.known_keys()
    keys = [field.name for field in schema.config]
    keys += [port.name for port in schema.inputs if not port.dynamic_rules]
    for key in written:
        if key in keys and key not in node.config and key not in own and key not in _EDITORS_OWN:
            yield Text("harness.outside_config", key=inline(key))
    yield from _misspelt(written, own)
    if schema.runs_a_graph:  # Any other key is an input of that graph.
        return
    config = kind.schema.completed(node.config)
    for rule in filter(None, (port.dynamic_rules for port in schema.inputs)):
        names = rule.names(config)
        keys += names
        entries = listed(config.get(rule.watch_config)) if rule.method == "array_map" else ()
        fed = {
            *wired,
            *kind.schema.presets(node.config),
            *(e["name"] for e in entries if "value" in e),
        }
        if rule.watch_config not in wired and rule.method != "variables":
            yield from (Text("harness.unfed_name", name=inline(n)) for n in names if n not in fed)
    used = variables_in([config.get(name) for name in schema.templates])
    for field in schema.config:
        is_lost = field.name in wired and field.name not in used and not field.joins
        is_text = kind.built_in and field.type == "textarea" and node.config.get(field.name)
        if is_lost and is_text and field.name != "template":  # A template's ports follow its text.
            yield Text("calls.overridden", field=field.name)
    for key, value in schema.presets(node.config).items() if kind.built_in else ():
        if key not in (*schema.templates, *_MAY_BE_TEMPLATES) and variables_in(value):
            yield Text("calls.no_template", field=inline(key))
    for key, meant in _unknown(node.config, keys, exact=True):
        if meant:
            yield Text("harness.misspelt", key=inline(key), meant=inline(meant))
        elif kind.built_in:
            known = inline(", ".join(dict.fromkeys(keys)), 300) or "-"
            yield Text("harness.unknown_setting", key=inline(key), type=node.type, known=known)


@functools.lru_cache(maxsize=64)
def _with_common(kind: NodeType) -> NodeSchema:
    return kind.schema.with_common()


def _misspelt(written: Json, known: Collection[str]) -> Iterator[Text]:
    for key, meant in _unknown(written, known):
        if meant:
            yield Text("harness.misspelt", key=inline(key), meant=inline(meant))


def _unknown(
    written: Json, known: Collection[str], *, exact: bool = False
) -> Iterator[tuple[str, str | None]]:
    """Find unknown keys, each with the missing one that it nearly is. Case counts if `exact`."""
    wanted = {key if exact else key.lower(): key for key in known}
    given = {key if exact else key.strip().lower(): key for key in written}
    unknown = [key for folded, key in given.items() if folded not in wanted]
    missing = tuple(key for folded, key in wanted.items() if folded not in given)
    for key in unknown:
        if key not in _EDITORS_OWN:
            yield key, _nearest(key[:100], missing[:100])


@functools.lru_cache(maxsize=256)
def _nearest(key: str, missing: tuple[str, ...]) -> str | None:
    word, spelling = key.strip().lower(), {each.lower(): each for each in missing}
    close = difflib.get_close_matches(word, spelling, n=1, cutoff=0.75)
    close += [each for each in spelling if len(word) > 1 and each.startswith(word)]
    return spelling[close[0]] if close else None

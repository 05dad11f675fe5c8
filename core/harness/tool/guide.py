"""What the model is told of the format of graphs, made from the node types' own schemas."""

from collections.abc import Iterator, Mapping

from core.harness.node_types.registry import NodeType
from core.harness.node_types.schema import ConfigField, NodeSchema, Port

_FORMAT = """Call save_graph again with graph_name and, as content, a graph like this:
{"version": "2.0", "description": "Greets someone.",
 "global_schema": {"who": {"type": "string", "required": true, "description": "A name"}},
 "nodes": [
  {"id": "in", "type": "task_input", "name": "Input", "config": {"global_vars": [{"name": "who"}]}},
  {"id": "say", "type": "template_renderer", "config": {"template": "Hello {{who}}"}},
  {"id": "out", "type": "task_output", "config": {"target_vars": [{"name": "text"}]}}],
 "edges": [
  {"source": "in", "sourceHandle": "who", "target": "say", "targetHandle": "who"},
  {"source": "say", "sourceHandle": "rendered_text", "target": "out", "targetHandle": "text"}]}
No cycles. An input with no edge takes the config value of its name. Every node also has the input
"trigger", which only orders and gates it. A router fills one output, and what hangs on the others
is skipped; two branches may join at one port. Give each node a short name in the person's language.
{{ x }} works only in the settings that <variables of ...> names below. It makes an input "x", which
needs an edge of its own, also where x is an input of the graph. Prefer llm_call to agent_loop where
no tools are needed. Never put a key into a graph: read it with env_loader, and have the owner add
it to the file's "env".
Every node's config takes retries, retry_seconds and timeout (seconds), and every node has the
output "on_error": wired, it carries the error and the run goes on. Save a graph that subgraph or
for_each runs before the one that names it.
Node types (* is required; <each of x> stands for one port for each name in the config's x):"""


def guide_to(types: Mapping[str, NodeType]) -> str:
    """Explain the format, and every port and setting of every node type."""
    lines = (line for name, kind in types.items() for line in _about(name, kind.schema))
    return "\n".join([_FORMAT, *lines])


def _about(name: str, schema: NodeSchema) -> Iterator[str]:
    fields = {field.name: field for field in schema.config}
    yield f"- {name}: {schema.description}"
    for side, ports in (("in", schema.inputs), ("out", schema.outputs)):
        for port in ports:
            if port.dynamic_rules and port.dynamic_rules.method == "variables":
                continue
            field = fields.pop(port.name, None) if side == "in" else None
            shape = _shape(field, port.type) if field else _kind(port.type)
            yield f"  {side} {_label(port)}{shape}: {port.description}".removesuffix(": ")
        if side == "in" and schema.templates:
            yield f"  in <variables of {', '.join(schema.templates)}>"
    for field in fields.values():
        yield f"  config {field.name}{_shape(field, field.type)}: {field.description}".rstrip(": ")


def _label(port: Port) -> str:
    if not (rule := port.dynamic_rules):
        return port.name + "*" * port.required
    if rule.method == "graph":
        return "<each of that graph's>"
    return f"<{'each' if rule.method == 'array_map' else 'variables'} of {rule.watch_config}>"


def _kind(kind: str | list[str]) -> str:
    return "" if kind in ("any", "string", "textarea") or isinstance(kind, list) else f" ({kind})"


def _shape(field: ConfigField, kind: str | list[str]) -> str:
    if field.item_schema:
        return f"=[{{{', '.join(each.name + _shape(each, 'any') for each in field.item_schema)}}}]"
    return f"={'|'.join(map(str, field.options))}" if field.options else _kind(kind)

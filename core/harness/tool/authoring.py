"""Graphs that the model writes: how it learns the format, and how an owner approves one."""

import asyncio
import contextlib
import hashlib
import json
from collections.abc import Callable, Iterable

from core.base.chat import inline
from core.base.rights import OWNER_SPACE
from core.base.texts import Problem, Text
from core.config.settings import Settings
from core.harness.definition.library import Entry, Graphs, UnknownGraph
from core.harness.diagram.picture import draw
from core.harness.node_types.registry import NodeTypes
from core.harness.node_types.schema import ConfigField, Port
from core.requests.approvals import Approval
from core.tools.tool import Action, Output

_LONGEST_SHOWN = 4000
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
Node types (* is required; <x> stands for one port for each name or variable in the config's x):"""


class Authoring:
    def __init__(self, graphs: Graphs, types: NodeTypes, settings: Callable[[], Settings]) -> None:
        self._graphs, self._types, self._settings = graphs, types, settings

    async def guide(self) -> Output:
        lines = [_FORMAT]
        for name, kind in (await self._types.current()).items():
            schema = kind.schema
            lines.append(
                f"- {name}: {schema.description} In: {_ports(schema.inputs)}."
                f" Config: {_fields(schema.config)}. Out: {_ports(schema.outputs)}."
            )
        return Output("\n".join(lines))

    def source_of(self, entry: Entry) -> str:
        """Give a graph's file without its `env`, which may hold keys."""
        data = {key: value for key, value in (entry.data or {}).items() if key.lower() != "env"}
        source = json.dumps(data, ensure_ascii=False)
        return f"{entry.problem}\n{source}" if entry.problem else source

    async def saving(self, name: str, source: str) -> Action:
        """Prepare to save a graph. Raises `InvalidGraph`, so no owner is asked in vain."""
        plan = await self._graphs.check(name, source)
        graph, warnings = plan.graph, await asyncio.to_thread(lambda: plan.warnings)
        stamp, data = "", dict(graph.data)
        written = json.dumps(data, ensure_ascii=False, indent=2)
        with contextlib.suppress(UnknownGraph):
            earlier = await self._graphs.find(name)
            stamp = earlier.stamp
            if env := (earlier.data or {}).get("env"):  # The model was not shown it.
                data["env"] = env | data.get("env", {})
        files = [(f"{graph.name}.json", written.encode())]
        with contextlib.suppress(Problem):
            picture = await draw(graph, graph.name, self._settings().language_in(OWNER_SPACE))
            files.insert(0, (f"{graph.name}.png", picture))
        shown = "\n".join(json.dumps(node, ensure_ascii=False) for node in graph.data["nodes"])
        digest = hashlib.sha256(written.encode()).hexdigest()[:16]
        shown = f"{shown[:_LONGEST_SHOWN]}{'…' * (len(shown) > _LONGEST_SHOWN)}\nsha256 {digest}"
        key = "graphs.approve_replace" if stamp else "graphs.approve_save"

        async def save() -> Output:
            entry = await self._graphs.save(name, data, stamp)
            saved = f"Saved. The person can start it with /run {entry.name}, and you with add."
            return Output("\n".join([saved, *(f"Warning: {each}" for each in warnings)]))

        what = Text(key, graph=inline(graph.name))
        return Action(save, approval=Approval(what, "", shown, tuple(files)))


def _ports(ports: Iterable[Port]) -> str:
    names = (
        f"<{port.dynamic_rules.watch_config}>"
        if port.dynamic_rules
        else port.name + "*" * port.required
        for port in ports
    )
    return ", ".join(names) or "-"


def _fields(fields: Iterable[ConfigField]) -> str:
    def shape(field: ConfigField) -> str:
        if field.item_schema:
            return f"=[{{{', '.join(each.name for each in field.item_schema)}}}]"
        return f"={'|'.join(map(str, field.options))}" if field.options else ""

    return ", ".join(field.name + shape(field) for field in fields) or "-"

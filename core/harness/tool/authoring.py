"""Graphs that the model writes: how it learns the format, and how an owner approves one."""

import contextlib
import hashlib
import json
from collections.abc import AsyncIterator, Callable

from core.base.chat import inline
from core.base.rights import OWNER_SPACE
from core.base.texts import Problem, Text
from core.config.settings import Settings
from core.harness.definition.graph import Fault
from core.harness.definition.library import Entry, Graphs, UnknownGraph
from core.harness.definition.plan import InvalidGraph, Plan
from core.harness.definition.variables import WRITTEN_BY, references_in, used_env
from core.harness.diagram.picture import draw
from core.harness.node_types.registry import NodeTypes
from core.harness.nodes.agent_loop.node import AGENT, is_yaml, paradigm_of
from core.harness.tool.guide import guide_to
from core.harness.values import as_text
from core.models.registry import ModelRegistry
from core.paradigm.library import Paradigms
from core.requests.approvals import Approval
from core.tools.tool import Action, Output

_LONGEST_SHOWN = 4000
_LONGEST_GUIDE = 40_000


class Authoring:
    def __init__(
        self,
        graphs: Graphs,
        types: NodeTypes,
        settings: Callable[[], Settings],
        paradigms: Paradigms,
        models: ModelRegistry,
    ) -> None:
        self._graphs, self._types, self._settings = graphs, types, settings
        self._paradigms, self._models = paradigms, models

    async def guide(self) -> Output:
        return Output(guide_to(await self._types.current()), extra_bytes=_LONGEST_GUIDE)

    def source_of(self, entry: Entry) -> str:
        """Give a graph's file without its `env`, which may hold keys."""
        data = {key: value for key, value in (entry.data or {}).items() if key.lower() != "env"}
        source = json.dumps(data, ensure_ascii=False)
        return f"{entry.problem}\n{source}" if entry.problem else source

    async def saving(self, name: str, source: str) -> Action:
        """Prepare to save a graph. Raises `InvalidGraph`, so no owner is asked in vain."""
        plan = await self._graphs.check(name, source)
        graph, warnings = plan.graph, await self._graphs.warnings(plan)
        faults = [fault async for fault in self._unknown_names(plan)]
        if names := references_in(graph.data.get("env") or {}):
            faults.append(Fault(None, Text("calls.agents_variable", name=names[0])))
        if faults:
            raise InvalidGraph(graph.name, faults)
        written = json.dumps(graph.data, ensure_ascii=False, indent=2)
        stamp, data = "", graph.data | {WRITTEN_BY: "agent"}
        with contextlib.suppress(UnknownGraph):
            earlier = await self._graphs.find(name)
            stamp = earlier.stamp
            if env := (earlier.data or {}).get("env"):  # The model was not shown it.
                data["env"] = env | data.get("env", {})
        what = Text(
            "graphs.approve_replace" if stamp else "graphs.approve_save", graph=inline(graph.name)
        )
        if names := references_in(used_env((await self._graphs.check(name, data)).graph)):
            warnings.append(Text("calls.agents_graph", graph=inline(graph.name), name=names[0]))
            what = Text.lines([warnings[-1], what])
        files = [(f"{graph.name}.json", written.encode())]
        with contextlib.suppress(Problem):
            picture = await draw(graph, graph.name, self._settings().language_in(OWNER_SPACE))
            files.insert(0, (f"{graph.name}.png", picture))
        shown = "\n".join(json.dumps(node, ensure_ascii=False) for node in graph.data["nodes"])
        digest = hashlib.sha256(written.encode()).hexdigest()[:16]
        shown = f"{shown[:_LONGEST_SHOWN]}{'…' * (len(shown) > _LONGEST_SHOWN)}\nsha256 {digest}"

        async def save() -> Output:
            entry = await self._graphs.save(name, data, stamp)
            saved = f"Saved. The person can start it with /run {entry.name}, and you with add."
            return Output("\n".join([saved, *(f"Warning: {each}" for each in warnings)]))

        return Action(save, approval=Approval(what, "", shown, tuple(files)))

    async def _unknown_names(self, plan: Plan) -> AsyncIterator[Fault]:
        """Find the paradigms and models that a graph names, and this home does not have."""
        for node in plan.graph.written:
            given = plan.presets[node.id] if node.type in (AGENT, "llm_call") else {}
            if (model := as_text(given.get("model")).strip()) and not await self._models.find(
                model
            ):
                yield Fault(node.id, Text("calls.unknown_model", name=model[:80]))
            name = paradigm_of(given.get("agentloop"))
            if name and not is_yaml(name) and not await self._paradigms.hooks_for(name):
                names = ", ".join(self._paradigms.names())
                yield Fault(node.id, Text("calls.unknown_paradigm", name=name[:80], names=names))

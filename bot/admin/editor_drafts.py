"""What the service can tell of a graph that is still being drawn. Nothing here writes."""

import asyncio
import contextlib
from collections.abc import Iterable, Mapping

from aiohttp import web
from pydantic import Field

from bot.admin.handlers import SETTINGS, body_of, faults_of, post, text_of
from core.base.messages import Json
from core.base.texts import Problem
from core.config.document import parse_json
from core.config.schema import Section, fold_keys
from core.config.settings import Limits
from core.harness.definition.graph import Edge, Graph, Node, TaskInput
from core.harness.definition.library import Graphs
from core.harness.definition.plan import InvalidGraph
from core.harness.node_types.registry import NodeTypes
from core.harness.node_types.schema import Port
from core.harness.values import as_text


class _Configured(Section):
    type: str
    config: Json = Field(default_factory=dict)


class _Nodes(Section):
    nodes: list[_Configured]


def routes(graphs: Graphs, node_types: NodeTypes) -> list[web.RouteDef]:
    async def read(request: web.Request) -> Json:
        name, source = request.query.get("file", "request")[:200], await text_of(request)
        limits = request.app[SETTINGS].value.limits
        return await asyncio.to_thread(_respelled, name, source, limits)

    async def check(request: web.Request) -> Json:
        name, source = request.query.get("name") or "draft", await text_of(request)
        try:
            plan = await graphs.check(name, source)
        except InvalidGraph as invalid:
            return {"faults": faults_of(request, invalid.faults), "warnings": []}
        lints = await graphs.lints(plan)
        return {"faults": [], "warnings": faults_of(request, lints)}

    async def ports(request: web.Request) -> list[Json | None]:
        body = await body_of(request, _Nodes)
        types = await node_types.current()

        called: dict[str, tuple[Iterable[str], Iterable[str]]] = {}
        known = (node for node in body.nodes if node.type in types)
        for name in {_called(node) for node in known if types[node.type].schema.runs_a_graph}:
            with contextlib.suppress(Problem):
                graph = (await graphs.written_plan(name)).graph
                called[name] = graph.inputs, graph.outputs

        def of(node: _Configured) -> Json | None:
            if node.type not in types:
                return None
            found = types[node.type].schema.ports(node.config, *called.get(_called(node), ()))
            return {"inputs": _listed(found.inputs), "outputs": _listed(found.outputs)}

        return await asyncio.to_thread(lambda: list(map(of, body.nodes)))

    return [
        post("/api/graphs/draft/read", read),
        post("/api/graphs/draft/check", check),
        post("/api/graphs/draft/ports", ports),
    ]


def _called(node: _Configured) -> str:
    return as_text(node.config.get("graph"))


def _listed(ports: Mapping[str, Port]) -> list[Json]:
    return [port.model_dump(by_alias=True) for port in ports.values()]


def _respelled(name: str, source: str, limits: Limits) -> Json:
    """Spell the known keys and the ids as the service reads them, and leave all else."""
    graph = Graph(name, parse_json(name, source, limits.bounds), limits.graph_nodes, {})
    data, node_keys, edge_keys = dict(graph.data), Node.known_keys(), Edge.known_keys()
    data["nodes"] = [
        fold_keys(written, node_keys) | {"id": node.id, "type": node.type}
        for node, written in zip(graph.written, data["nodes"], strict=True)
    ]
    data["edges"] = [
        fold_keys(written, edge_keys) | edge.model_dump(by_alias=True)
        for edge, written in zip(graph.edges, data.get("edges") or (), strict=True)
    ]
    if declared := data.get("global_schema"):
        keys = TaskInput.known_keys()
        data["global_schema"] = {key: fold_keys(each or {}, keys) for key, each in declared.items()}
    return data

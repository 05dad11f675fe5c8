"""`graphs/<name>.json`, or the folder that the graph already has."""

import asyncio
import json
import re
from pathlib import Path, PurePosixPath

from bot import bundled
from bot.market.kinds import Kind, checked_name
from bot.market.package import PASTED_FILE, Download, Package, as_file
from bot.market.records import Shipped
from bot.market.targets.target import Advice, InstallTarget, Placement, as_one_file, with_own_env
from core.base.chat import Button
from core.base.json_fields import object_in
from core.base.texts import Text
from core.config.files import text_of
from core.harness.definition.library import graph_files, key_of
from core.harness.definition.plan import Plan

_FILE = "graph.json"
_RUNNERS = ("python_runner", "command", "http_request", "mcp_call", "subgraph", "for_each")
_COMMAND_HOOK = re.compile("command_run|command_on", re.IGNORECASE)


class GraphTarget(InstallTarget):
    kind = Kind.GRAPH

    async def examine(self, download: Download) -> Package:
        name, raw, source = await asyncio.to_thread(self._chosen, download)
        plan = await self.services.graphs.check(name, source)
        runs, warnings = await asyncio.to_thread(lambda: (_code_in(plan), plan.warnings))
        facts = (Text("installs.graph_runs"),) if runs else ()
        return Package(self.kind, name, {_FILE: raw}, runs, facts, tuple(warnings))

    def replaces(self, package: Package) -> bool:
        return any(_files(each, package.name) for each in (self.root / "graphs", bundled.GRAPHS))

    def placement(self, package: Package, shipped: Shipped) -> Placement:
        folder, raw = self.root / "graphs", package.files[_FILE]
        path = next(iter(_files(folder, package.name)), folder / f"{package.name}.json")
        new = object_in(self.document(_FILE, raw).data)
        return as_one_file(path, *with_own_env(raw, new, self.read_object(path), shipped))

    def removal(self, name: str, shipped: Shipped) -> Placement:
        return Placement(dict.fromkeys(_files(self.root / "graphs", name)))

    async def advice(self, package: Package) -> Advice:
        name = package.name
        button = Button(Text("installs.show"), f"/graph {name}")
        return Advice((Text("installs.then_run", name=name),), (button,))

    def _chosen(self, download: Download) -> tuple[str, bytes, str]:
        def has_nodes(path: PurePosixPath) -> bool:
            return path.name == _FILE or b'"nodes"' in download.files[str(path)]

        path = download.pick(self.kind, has_nodes)
        raw = download.files[str(path)]
        data = object_in(self.document(path.name, raw).data)
        if beside := download.around(path).get("env.json"):  # The home's own is the user's.
            env = object_in(self.document("env.json", beside).data)
            raw = as_file(data | {"env": object_in(data.get("env")) | env})
        own = "-".join(str(data.get("name") or "").split())
        name = download.name
        if not download.is_named and path.name not in (_FILE, PASTED_FILE):
            name = name if len(download.files) == 1 and "/" not in str(path) else path.stem
        elif not download.is_named:
            name = path.parent.name or (name if name not in ("", "graph") else own)
        return checked_name(name), raw, text_of(path.name, raw, self.bounds)


def _files(folder: Path, name: str) -> list[Path]:
    """List the files of the graph with this name, the one in use first."""
    return [path for each, path in graph_files(folder) if key_of(each) == key_of(name)]


def _code_in(plan: Plan) -> str:
    """Show the nodes that run something, and those that feed them: code can come by an edge."""
    graph = plan.graph
    shown = {
        node.id: json.dumps(node.config, ensure_ascii=False, indent=1) for node in graph.written
    }
    running = [
        node.id
        for node in graph.written
        if node.type in _RUNNERS or _COMMAND_HOOK.search(shown[node.id])
    ]
    feeding = [edge.source for node in running for edge in graph.into[node]]
    return "\n\n".join(
        f"==> {node} ({graph.nodes[node].type}) <==\n" + shown[node].replace("\\n", "\n")
        for node in dict.fromkeys([*running, *feeding])
    )

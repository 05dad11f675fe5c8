"""Fills in `${NAME}` in a graph's `env` from the service's environment.

That gives the graph the owner's keys, so only one that the owner wrote may have it.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from core.base.chat import inline
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.secrets import Secrets
from core.harness.definition.graph import Graph
from core.harness.definition.plan import Plan
from core.harness.runs.masking import VARIABLE
from core.harness.values import as_text, names_in

WRITTEN_BY = "written_by"  # The key with which `save_graph` marks a file.
_REFERENCE = re.compile(r"(\$?)\$\{(\w+)\}")  # `$${NAME}` is that text.


def references_in(env: Json) -> list[str]:
    """List the variables that an `env` names, at any depth."""
    found = _REFERENCE.findall(as_text(list(env.values())))
    return list(dict.fromkeys(name for escape, name in found if not escape))


def used_env(graph: Graph) -> Json:
    """Give the part of `env` that an `env_loader` gives out: an `env.json` serves many graphs."""
    loaders = (node for node in graph.written if node.type == "env_loader")
    keys = {key for node in loaders for key in names_in(node.config.get("exposed_keys"))}
    return {key: value for key, value in graph.env.items() if key in keys}


@dataclass(frozen=True)
class Variables:
    secrets: Secrets
    is_installed: Callable[[str], Awaitable[bool]]  # Is given a graph's name.

    async def filled_into(self, plan: Plan) -> Plan:
        """Give the plan that a run begins with. Raises `Problem`."""
        graph = plan.graph
        if VARIABLE not in as_text(graph.env):
            return plan
        has_own_nodes = not all(plan.types[node.type].built_in for node in graph.written)
        env, needed = used_env(graph), references_in(used_env(graph))
        if why := await self._refusal(graph):
            if needed:
                raise Problem(Text(why, graph=inline(graph.name), name=needed[0]))
        elif has_own_nodes:  # They may read all of `context.env`.
            env = graph.env
        file = f"graphs/{graph.name}.json"
        # Each value is also kept alone, so that it is masked whatever stood around it.
        references = [f"${{{name}}}" for name in references_in(env)]
        values = {each: self.secrets.resolve(each, file) for each in references}
        return await asyncio.to_thread(plan.with_env, graph.env | _filled(env, values) | values)

    async def require_caller(self, caller: Graph, called: Plan) -> None:
        """Raise `Problem` if a graph that may have no variables would run one that has some."""
        filled = any(key.startswith(VARIABLE) for key in called.graph.env)
        if filled and await self._refusal(caller):
            names = inline(caller.name), inline(called.graph.name)
            raise Problem(Text("calls.borrowed_variables", graph=names[0], child=names[1]))

    async def _refusal(self, graph: Graph) -> str:
        if graph.data.get(WRITTEN_BY):
            return "calls.agents_graph"
        return "calls.installed_graph" if await self.is_installed(graph.name) else ""


def _filled(value: Any, values: dict[str, str]) -> Any:
    if isinstance(value, str):
        return _REFERENCE.sub(lambda found: found[0][1:] if found[1] else values[found[0]], value)
    if isinstance(value, dict):
        return {key: _filled(each, values) for key, each in value.items()}
    return [_filled(each, values) for each in value] if isinstance(value, list) else value

"""Picks the entry of `model.json` that a node asks first."""

from collections.abc import Callable

from core.base.texts import Problem, Text
from core.harness.execution.job import Job
from core.harness.node_types.templates import variables_in
from core.harness.values import as_text
from core.models.registry import ModelRegistry


async def model_for(job: Job, task: str, models: ModelRegistry, log: Callable[[Text], None]) -> str:
    """Find the node's `model`, or else the graph's `core`; "" for neither. Raises `Problem`.

    `task` names the node's template, in which `{{ model }}` is a variable like any other.
    """
    given = job.config if "model" in variables_in(job.config.get(task)) else job.inputs
    if name := as_text(given.get("model")).strip():
        if found := await models.find(name):
            return found
        raise Problem(Text("calls.unknown_model", name=name[:80]))
    if (found := job.core and await models.find(job.core)) is None:
        log(Text("harness.no_core", name=job.core))  # A graph from a market names its author's.
    return found or ""

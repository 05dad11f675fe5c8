"""The seam between a run and the place where a node does its work, and the runner of this place."""

import asyncio
import copy
import dataclasses
import inspect
import sys
from typing import Any, Protocol

from core.base.errors import ToolError
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.document import fault
from core.config.schema import suggestion
from core.harness.context import ApprovalNeeded, Context, KnownFailure, Progress, Services
from core.harness.evaluator import Evaluator
from core.harness.execution.job import Done, Failed, Job, NeedsAnswer, NeedsTime, Result, Suspended
from core.harness.node_types.loader import described, line_of
from core.harness.node_types.registry import NodeType, NodeTypes
from core.harness.values import as_json

_LONGEST_ERROR = 4000
_MOST_UNDECLARED = 10


class NodeRunner(Protocol):
    """Runs attempts somewhere. It never calls back: all that it needs is in the job."""

    async def run(self, job: Job, progress: Progress) -> Result:
        """Make one attempt. A failure is a result too. Cancelling ends whatever it started."""
        ...


class LocalRunner:
    """Runs nodes in this process."""

    def __init__(self, types: NodeTypes, services: Services) -> None:
        self._types, self._services, self._evaluator = types, services, Evaluator()

    async def run(self, job: Job, progress: Progress) -> Result:
        """Make one attempt. No result outlives this process, so a job that is in doubt fails."""
        context = Context(job, self._services, self._evaluator, progress)
        try:
            kind = await self._types.find(job.type)
            if job.in_doubt and not kind.code.settles_doubt:
                raise Problem(Text("harness.interrupted"))
            async with asyncio.timeout(job.timeout):
                result = await self._execute(job, kind, context)
        except TimeoutError:
            key = "nodes.timed_out_in_doubt" if context.has_acted else "nodes.timed_out"
            result = _failure(context, Text(key, seconds=job.timeout), not context.has_acted)
        except ApprovalNeeded as needed:  # The next attempt will log the same lines again.
            return dataclasses.replace(needed.result, tokens=context.tokens)
        except (Problem, ToolError) as error:  # A `Problem` is a node's verdict on its inputs.
            may_pass = isinstance(error, ToolError) and not context.has_acted
            result = _failure(context, error.text, may_pass or isinstance(error, KnownFailure))
        return dataclasses.replace(result, log=context.lines, tokens=context.tokens)

    async def close(self) -> None:
        """End the processes that fill in templates."""
        await self._evaluator.close()

    async def _execute(self, job: Job, kind: NodeType, context: Context) -> Result:
        config, inputs = kind.schema.completed(job.config), job.inputs
        if not kind.built_in:  # It may change what other nodes hold too, and act without `perform`.
            config, inputs = copy.deepcopy((config, inputs))
            context.has_acted = kind.schema.side_effects
        try:
            pushed = [list(job.force_push_msgs)] if kind.takes_messages else []
            given: Any = kind.code(job.node_id, config).execute(inputs, *pushed, context)
            if inspect.isawaitable(given):
                given = await given
            return await self._result(given, kind, context)
        except (Problem, ToolError):
            raise
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            file = getattr(sys.modules.get(kind.code.__module__), "__file__", "")
            why = fault(f"nodes/{job.type}/node.py", line_of(error, file), described(error))
            # Code of one's own fails by raising, but cannot know what came of a call cut short.
            is_known = not (kind.built_in or isinstance(error, TimeoutError | ConnectionError))
            return _failure(context, why, is_known or not context.has_acted)

    async def _result(self, given: Any, kind: NodeType, context: Context) -> Result:
        """Make a result of what a node has returned."""
        limits = self._services.settings().limits
        if isinstance(given, NeedsAnswer | NeedsTime):
            return given
        if isinstance(given, Suspended):
            return Suspended(given.on, as_json(given.details, limits))
        if not isinstance(given, dict | None):
            raise Problem(Text("nodes.not_a_dict", kind=type(given).__name__))
        outputs = as_json(given or {}, limits)
        if not kind.built_in:
            await asyncio.to_thread(_log_undeclared, kind, outputs, context)
        return Done(outputs, context.files)


def _failure(context: Context, why: Text, retryable: bool) -> Failed:
    return Failed(context.words(why)[:_LONGEST_ERROR], retryable)


def _log_undeclared(kind: NodeType, outputs: Json, context: Context) -> None:
    ports = kind.schema.ports(context.job.config).outputs
    for port in [port for port in outputs if port not in ports][:_MOST_UNDECLARED]:
        file, hint = f"{context.job.type}.json", suggestion(port, ports)
        context.log(Text("nodes.undeclared", port=port[:80], file=file, hint=hint), "warning")

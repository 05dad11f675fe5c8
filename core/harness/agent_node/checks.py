"""The model and the end checks of a node's agent."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from core.agent.hooks import Hooks, Stage, TurnView, Verdict
from core.harness.agent_node.task import NodeTask
from core.models.model import Reply, Request
from core.models.preferred import PreferredModel
from core.models.registry import ModelRegistry
from core.tools.control import FINISH_TASK, summary_of, tool_key
from core.workspace.paths import View
from core.workspace.workspace import Workspace


class TaskModel(PreferredModel):
    """The `task` role, with the graph's `core`, or else the chat's model, asked first."""

    def __init__(self, registry: ModelRegistry, first: str, spent: Callable[[int], None]) -> None:
        super().__init__(registry, lambda: first, "task")
        self.last_words, self._spent = "", spent

    async def complete(self, request: Request) -> Reply:
        reply = await super().complete(request)
        self.last_words = reply.message.text
        self._spent(reply.usage.prompt + reply.usage.output)
        return reply


class EndChecks(Hooks):
    """A paradigm's hooks, and after them the node's own checks. It is its own `HookSource`."""

    def __init__(
        self, hooks: Hooks, node_task: NodeTask, model: TaskModel, workspace: Workspace, view: View
    ) -> None:
        self._follow(hooks)
        self.declared: Any = None  # The latest summary, which may be from before a replay.
        self._node_task, self._model = node_task, model
        self._workspace, self._view = workspace, view

    async def hooks_for(self, name: str | None) -> Hooks:
        return self

    async def as_of(self, version: str) -> Hooks:
        self._follow(await self._hooks.as_of(version))
        return self

    def _follow(self, hooks: Hooks) -> None:
        self._hooks, self.name, self.max_replays = hooks, hooks.name, hooks.max_replays
        self.version = hooks.version

    async def sections(self, turn: TurnView, told: Mapping[str, str] | None) -> dict[str, str]:
        return await self._hooks.sections(turn, told)

    async def fire(self, stage: Stage, turn: TurnView) -> Verdict:
        verdict = await self._hooks.fire(stage, turn)
        if stage is Stage.LOOP_START:
            verdict.hints.append(self._node_task.rules())
        elif stage is Stage.LOOP_END:
            for call, succeeded in turn.calls_made():
                if succeeded and tool_key(call.name) == FINISH_TASK:
                    self.declared = summary_of(call)
            summary = await self.summary("", self._model.last_words)
            unmet = await asyncio.to_thread(self._node_task.unmet, summary, self._view)
            verdict.unmet += unmet
            verdict.hints += (f"This check is unmet: {each}" for each in unmet)
        return verdict

    async def summary(self, answer: str, last_words: str) -> Any:
        """Give the node's `summary` output, were the turn to end with these words."""
        return await asyncio.to_thread(
            self._node_task.summary, self.declared, answer, last_words, self._workspace
        )

"""The model and the tools as the heartbeat has them."""

import dataclasses
import json
from collections.abc import Awaitable, Callable

from core.agent.toolbox import Toolbox
from core.base.messages import ToolCall, estimate_tokens
from core.base.rights import Role
from core.base.serialization import dump
from core.base.texts import Problem, Text
from core.models.model import ChatRole, Model, Reply, Request
from core.requests.approvals import Approval
from core.tools.control import tool_key
from core.tools.memo import MemoArguments
from core.tools.tool import Action, Caller, Output


class BudgetSpent(Problem):
    """The heartbeat has used its tokens for the day."""


class BudgetedModel:
    """Refuses a request that the day's budget has no room for."""

    def __init__(self, model: Model, tokens_left: Callable[[], Awaitable[int]]) -> None:
        self._model, self._tokens_left = model, tokens_left

    async def complete(self, request: Request) -> Reply:
        so_far = request.transcript
        parts = (so_far.system + dump(so_far.tools), *so_far.messages, *request.tail)
        if sum(map(estimate_tokens, parts)) > await self._tokens_left():
            raise BudgetSpent(Text("heartbeat.budget_spent"))
        return await self._model.complete(request)

    async def window(self, role: ChatRole = "main") -> int:
        return await self._model.window(role)


class RestrictedTools(Toolbox):
    """Reads as the owner and acts as a member, so a change outside the workspace asks first.

    So does a change to the alarms or a loss of memory, which here are the owner's.
    """

    def __init__(self, tools: Toolbox) -> None:
        self.specs, self._inner = tools.specs, tools

    async def prepare(self, call: ToolCall, caller: Caller) -> Action:
        action = await self._inner.prepare(call, caller)
        if action.read_only:
            return action
        tool = tool_key(call.name)
        if tool == "cron":
            return dataclasses.replace(action, approval=Approval(Text("heartbeat.alter_alarm"), ""))
        if tool == "memo" and MemoArguments.parse(json.loads(call.arguments)).action == "forget":
            return dataclasses.replace(action, approval=Approval(Text("heartbeat.forget"), ""))
        return await self._inner.prepare(call, dataclasses.replace(caller, role=Role.MEMBER))

    async def fit(self, output: Output, caller: Caller) -> Output:
        return await self._inner.fit(output, caller)

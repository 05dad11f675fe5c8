"""Makes one chat message for a model."""

from core.base.messages import Json
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.values import as_text, chosen


def _role(inputs: Json) -> str:
    return chosen("role", inputs.get("role") or "user", ("user", "system", "assistant"))


class Node(BaseNode):
    config_checks = (_role,)

    async def execute(self, inputs: Json, context: Context) -> Json:
        message = {"role": _role(inputs), "content": as_text(inputs.get("content"))}
        return {"message_list": [message]}

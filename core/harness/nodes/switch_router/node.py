"""Sends a value down the first case that it equals."""

from core.base.messages import Json
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.values import listed, same


class Node(BaseNode):
    async def execute(self, inputs: Json, context: Context) -> Json:
        value = inputs.get("match_value")
        for case in listed(self.config["cases"]):
            if same(value, case.get("value", case["name"])):
                return {case["name"]: value}
        return {"default": value}

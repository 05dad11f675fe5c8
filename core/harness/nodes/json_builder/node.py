"""Writes a JSON object."""

from core.base.messages import Json
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.values import as_text, listed


class Node(BaseNode):
    async def execute(self, inputs: Json, context: Context) -> Json:
        fixed = {pair["name"]: pair.get("value", "") for pair in listed(self.config["kv_pairs"])}
        return {"json_string": as_text({key: inputs.get(key, fixed[key]) for key in fixed})}

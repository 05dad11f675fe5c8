"""Calls one tool of an MCP server."""

import asyncio
import contextlib
import functools
from typing import Any

from core.base.messages import Json
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.filling import Filler, check_object, object_in
from core.harness.runs.masking import Mask
from core.harness.values import parse, text_in
from core.tools.tool import Output


class Node(BaseNode):
    config_checks = (functools.partial(check_object, "arguments"),)
    settles_doubt = True  # Only the server knows whether its tool just reads.

    async def execute(self, inputs: Json, context: Context) -> Json:
        context.require_member()
        arguments = await Filler(self.config, inputs, context, ["arguments"]).data("arguments")
        call = {
            "server_name": text_in(inputs, "server"),
            "tool_name": text_in(inputs, "tool"),
            "arguments": object_in("arguments", arguments),
        }
        action = await context.services.call_mcp.prepare(call, context.caller)
        output, mask = await context.perform(call, action), Mask({}, context.services.secrets)
        data = await asyncio.to_thread(lambda: mask.values({"json": _data_in(output)}))
        return {"text": output.text} | data


def _data_in(output: Output) -> Any:
    """Give a result's structured content, or else its text as JSON; None if it is neither."""
    data = output.data
    if isinstance(data, dict) and list(data) == ["result"]:  # How the SDKs wrap what is no object.
        data = data["result"]
    if isinstance(data, str | None):
        with contextlib.suppress(ValueError):
            return parse(data or output.text)
        return None
    return data

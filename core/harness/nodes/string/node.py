"""Gives a fixed value, in each form that it can be read as."""

import contextlib

from core.base.messages import Json
from core.base.texts import Problem
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.values import as_number, as_text, json_number, parse

_TRUE = ("true", "yes", "on", "1", "是")
_FALSE = ("false", "no", "off", "0", "否")


class Node(BaseNode):
    async def execute(self, inputs: Json, context: Context) -> Json:
        text = as_text(inputs.get("value"))
        outputs: Json = {"text": text}
        if (number := as_number(text)) is not None:
            outputs["number"] = json_number(number)
        if (word := text.strip().lower()) in _TRUE + _FALSE:
            outputs["boolean"] = word in _TRUE
        with contextlib.suppress(ValueError, Problem):
            outputs["json"] = parse(text)
        return outputs

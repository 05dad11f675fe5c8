"""Takes values out of a JSON object."""

import contextlib
from typing import Any

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.values import fenced, names_in, parse


class Node(BaseNode):
    async def execute(self, inputs: Json, context: Context) -> Json:
        data = inputs.get("data")
        if isinstance(data, str):
            data = _parsed(data, context)
        if not isinstance(data, dict | list):
            raise Problem(Text("nodes.not_an_object"))
        outputs = dict.fromkeys(names_in(self.config["extract_keys"]))
        for key in outputs:
            try:
                outputs[key] = _at(data, key)
            except (LookupError, ValueError):
                if isinstance(data, list) and not key[0].isdigit():
                    raise Problem(Text("nodes.not_an_object")) from None
                context.log(Text("nodes.no_key", key=key))
        return outputs


def _parsed(text: str, context: Context) -> Any:
    try:
        return parse(text)
    except ValueError as error:
        for block in fenced(text):
            with contextlib.suppress(ValueError):
                return parse(block)
        start = context.words(text)[:80]  # Masked first: half of a secret would not be.
        raise Problem(Text("nodes.not_json", cause=error, start=start)) from None


def _at(data: Any, key: str) -> Any:
    if isinstance(data, dict) and key in data:
        return data[key]
    for step in key.split("."):
        if not isinstance(data, dict | list):
            raise KeyError(step)
        data = data[step] if isinstance(data, dict) else data[int(step)]
    return data

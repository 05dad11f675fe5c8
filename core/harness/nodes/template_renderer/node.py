"""Fills in a Jinja2 template."""

from core.base.messages import Json
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.filling import render
from core.harness.node_types import templates
from core.harness.values import as_text


class Node(BaseNode):
    config_checks = (lambda config: templates.variables(as_text(config.get("template"))),)

    async def execute(self, inputs: Json, context: Context) -> Json:
        return {"rendered_text": await render(as_text(inputs.get("template")), inputs, context)}

"""Fills in a Jinja2 template."""

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.node_types import templates
from core.harness.values import as_text


class Node(BaseNode):
    config_checks = (lambda config: templates.variables(as_text(config.get("template"))),)

    async def execute(self, inputs: Json, context: Context) -> Json:
        source = as_text(inputs.get("template"))
        limit = context.services.settings().limits.file_bytes
        if len(source) > templates.LONGEST:
            raise Problem(Text("nodes.long_template", limit=templates.LONGEST))
        if (parts := templates.plain_parts(source)) is None:
            return {"rendered_text": await context.evaluator.render(source, inputs, limit)}
        texts = {name: as_text(inputs.get(name)) for name in set(parts[1::2])}
        parts[1::2] = [texts[name] for name in parts[1::2]]
        if sum(map(len, parts)) > limit:
            raise Problem(Text("nodes.large_text", limit=limit))
        return {"rendered_text": "".join(parts)}

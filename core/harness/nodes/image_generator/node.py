"""Draws or edits pictures, and sends them to the chat."""

import asyncio

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.values import as_list, as_number, as_text, text_in
from core.models.images import kind_of

_MOST_PICTURES = 10
_OPTIONS = ("size", "quality", "output_format", "background")


def _count(inputs: Json) -> int:
    count = as_number(as_text(inputs.get("n")) or 1)
    if count is None or count not in range(1, _MOST_PICTURES + 1):
        raise Problem(Text("nodes.bad_count", limit=_MOST_PICTURES))
    return int(count)


class Node(BaseNode):
    config_checks = (_count,)

    async def execute(self, inputs: Json, context: Context) -> Json:
        prompt, workspace = text_in(inputs, "prompt"), context.workspace()
        fields: Json = {name: as_text(inputs.get(name)).strip().lower() for name in _OPTIONS}
        fields = {name: value for name, value in fields.items() if value}
        fields |= {"prompt": context.without_secrets(prompt), "n": _count(inputs)}
        paths = [as_text(path).strip() for path in as_list(inputs.get("source_image"))]
        if len(paths) > _MOST_PICTURES:
            raise Problem(Text("nodes.many_sources", limit=_MOST_PICTURES))
        sources = [await asyncio.to_thread(workspace.read, path) for path in paths]
        for path, source in zip(paths, sources, strict=True):
            if not kind_of(source):
                raise Problem(Text("nodes.not_a_picture", path=path))
        key = as_text(inputs.get("api_key")).strip()
        context.has_acted = True  # Drawing costs money, even if it fails.
        pictures, context.tokens = await context.services.images.draw(fields, sources, key)
        made = [await context.deliver(f"image.{kind_of(each)}", each) for each in pictures]
        return {"image_paths": made}

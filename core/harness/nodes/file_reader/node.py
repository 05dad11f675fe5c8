"""Reads a text, a document or a web address."""

import re

from core.base.disk import LONGEST_PATH
from core.base.errors import ToolError
from core.base.messages import Json
from core.base.texts import Text
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.values import as_text, text_in

_ADDRESS = re.compile(r"https?://\S+", re.IGNORECASE)
_PATH = re.compile(r"(~|\.{0,2})/.*|.*\.[a-z]\w{0,7}", re.IGNORECASE | re.ASCII)
_PICTURE = re.compile(r".*\.(png|jpe?g|gif|webp|bmp|tiff?|hei[cf]|avif)", re.IGNORECASE)


class Node(BaseNode):
    async def execute(self, inputs: Json, context: Context) -> Json:
        text = as_text(inputs.get("source"))
        if "\n" in text.strip() or len(text) > LONGEST_PATH:
            return {"content": text}
        source = text_in(inputs, "source")
        if _ADDRESS.fullmatch(source):
            return {"content": await context.fetch(source="web", url=source)}
        if _PICTURE.fullmatch(source):
            await context.on_file("exist_check", source)
            return {"content": "", "file": (await context.locate(source)).shown}
        if not _PATH.fullmatch(source):
            try:
                await context.on_file("exist_check", source)
            except ToolError:
                context.log(Text("nodes.taken_as_text"))
                return {"content": text}
        content = await context.on_file("read", source)
        return {"content": content, "file": (await context.locate(source)).shown}

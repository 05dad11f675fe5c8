"""Writes text to a file."""

from core.base.messages import Json
from core.base.texts import Text
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.values import as_text, text_in
from core.workspace.paths import Zone


class Node(BaseNode):
    async def execute(self, inputs: Json, context: Context) -> Json:
        path = text_in(inputs, "file_path")
        await context.on_file(
            "write_in", path, context.without_secrets(as_text(inputs.get("content")))
        )
        place = await context.locate(path)
        if self.config["send_to_chat"] is True:
            if place.zone is Zone.WORKSPACE:
                context.send(place.shown)
            else:
                context.log(Text("nodes.not_sent", path=place.shown))
        return {"absolute_path": place.shown}

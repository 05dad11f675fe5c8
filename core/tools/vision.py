"""Asking the `vision` model about a picture, for an agent whose own model may not see."""

import dataclasses
from collections.abc import Callable

from core.base.errors import ToolError
from core.base.messages import Transcript, UserMessage
from core.base.rights import Space
from core.models.model import Model, ModelError, Request
from core.tools.tool import Action, Caller, Output, Tool


class Vision:
    def __init__(self, files: Tool, model_of: Callable[[Space], Model]) -> None:
        self._files, self._model_of = files, model_of

    async def about(self, path: str, question: str, caller: Caller) -> Action:
        """Prepare a question about a picture, with the rights and approval that a read needs."""
        reading = await self._files.prepare({"action": "read", "path": path}, caller)

        async def look() -> Output:
            if not (pictures := (read := await reading.run()).pictures):
                raise ToolError(f"{path} is not a picture. Read it with FileSystem.")
            asked = UserMessage(question or "Describe this picture, with any text in it.", pictures)
            try:
                reply = await self._model_of(caller.space).complete(
                    Request(Transcript("", messages=[asked]), role="vision")
                )
            except ModelError as error:
                cause = f" {error}" if caller.conversation.reaches_only_the_owner else ""
                raise ToolError(f"The vision model did not answer.{cause}") from None
            return Output(reply.message.text, outside=read.outside)

        return dataclasses.replace(reading, run=look, asks_model=True)

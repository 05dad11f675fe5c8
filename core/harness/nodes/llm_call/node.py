"""Asks a model once, with no tools."""

import asyncio

from core.base.errors import ToolError
from core.base.messages import Json, Transcript, UserMessage
from core.base.texts import Problem, Text
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.fields import fields_of
from core.harness.filling import Filler
from core.harness.model_choice import model_for
from core.harness.nodes.llm_call.fields import checked, instruction
from core.models.model import ModelError, Overflow, Reply, Request, Unavailable
from core.models.preferred import PreferredModel


class Node(BaseNode):
    config_checks = (fields_of,)
    asks_model = True

    async def execute(self, inputs: Json, context: Context) -> Json:
        context.require_member()
        filler, fields = Filler(self.config, inputs, context, ["prompt"]), fields_of(self.config)
        if not (prompt := (await filler.words("prompt")).strip()):
            raise Problem(Text("nodes.blank", port="prompt"))
        system = instruction(fields) if fields else ""
        asked = UserMessage(context.without_secrets(prompt))
        reply = await self._ask(Request(Transcript(system, messages=[asked])), context)
        context.tokens = reply.usage.prompt + reply.usage.output
        # Another call may well do better, so these are no `Problem`s.
        if reply.finish in ("length", "filtered"):
            raise ToolError(Text("calls.cut_off" if reply.finish == "length" else "calls.filtered"))
        if not (text := reply.message.text.strip()):
            raise ToolError(Text("calls.no_answer"))
        try:
            values = await asyncio.to_thread(checked, fields, text) if fields else {}
        except Problem as problem:
            raise ToolError(problem.text) from None
        return {"text": text} | values

    async def _ask(self, request: Request, context: Context) -> Reply:
        services, caller = context.services, context.caller
        first = await model_for(context.job, "prompt", services.models, context.log)
        first = first or services.settings().chat(caller.space).model
        services.meter.require_budget()
        try:
            return await PreferredModel(services.models, lambda: first, "task").complete(request)
        except Overflow as error:
            raise Problem(Text("calls.long_prompt", window=error.window)) from None
        except ModelError as error:
            is_private = caller.conversation.reaches_only_the_owner
            why = error.text if is_private else Text("calls.model_failed")
            raise (ToolError if isinstance(error, Unavailable) else Problem)(why) from None

"""Asks a person, and gives their reply."""

from core.base.messages import Json
from core.base.texts import Language, Problem, Text
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.execution.job import NeedsAnswer
from core.harness.runs.records import Question
from core.harness.values import as_list, as_text, chosen, names_in, option_named

_MOST_OPTIONS = 20


def _question(config: Json, inputs: Json, language: Language) -> Question:
    text = as_text(inputs.get("prompt_message")) or as_text(inputs.get("prompt"))
    given = inputs.get("options")
    options = names_in(given if as_list(given) == [given] else as_list(given))
    if len(options) > _MOST_OPTIONS:
        raise Problem(Text("harness.many_options", limit=_MOST_OPTIONS))
    text = text or Text("harness.your_reply").render(language)
    context = as_text(inputs.get("context_data"))
    return Question(text, context, tuple(dict.fromkeys(options)), Node.answered_by(config))


class Node(BaseNode):
    config_checks = (lambda config: _question(config, config, "en"),)

    @classmethod
    def answered_by(cls, config: Json) -> str:
        given = config.get("answered_by") or "starter"
        return chosen("answered_by", given, ("starter", "owner", "anyone"))

    async def execute(
        self, inputs: Json, force_push_msgs: list[str], context: Context
    ) -> Json | NeedsAnswer:
        question = _question(self.config, inputs, context.job.language)
        if not force_push_msgs:
            return NeedsAnswer(question)
        reply = option_named(question.options, force_push_msgs[-1]) or force_push_msgs[-1]
        return {"human_reply": reply, "context_data": inputs.get("context_data")}

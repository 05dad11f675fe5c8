"""The two tools that end a turn. They do nothing: the loop sees that they were called."""

import json
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from core.base.messages import Json, ToolCall, ToolSpec
from core.tools.arguments import VERBATIM, Arguments
from core.tools.tool import Action, Caller, Output

YIELD_TO_HUMAN = "yield_to_human"
FINISH_TASK = "finish_task"


class _Yield(Arguments):
    reason: str = Field(min_length=1, description="The question, worded for the person")


class _Finish(Arguments):
    summary: Annotated[str | dict[str, Any], VERBATIM] = Field(
        "", description="The result, worded for the person; text, or an object if asked for one"
    )


@dataclass(frozen=True)
class _Control:
    arguments: type[Arguments]
    spec: ToolSpec
    reply: str

    async def prepare(self, arguments: Json, caller: Caller) -> Action:
        self.arguments.parse(arguments)
        return Action.giving(Output(self.reply))


_ASKS = "Stop and ask the person, when you cannot go on without their answer."
_FINISHES = "Declare a piece of work done. A plain answer needs no such call."
CONTROL_TOOLS = (
    _Control(_Yield, _Yield.spec(YIELD_TO_HUMAN, _ASKS), "The person is asked."),
    _Control(_Finish, _Finish.spec(FINISH_TASK, _FINISHES), "Noted."),
)


def tool_key(name: str) -> str:
    """Normalise a tool's name: lower case, and with `finish_task`'s older name understood."""
    key = name.strip().lower()
    return FINISH_TASK if key == "task_done" else key


def question_of(call: ToolCall) -> str:
    return _Yield.parse(json.loads(call.arguments)).reason


def summary_of(call: ToolCall) -> str | Json:
    return _Finish.parse(json.loads(call.arguments)).summary


def as_markdown(summary: str | Json) -> str:
    if isinstance(summary, str):
        return summary
    return "\n".join(f"- **{name}**: {_shown(value)}" for name, value in summary.items())


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

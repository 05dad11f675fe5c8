"""Has the service send a message, which it stores together with the note that it has done so."""

import re

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.execution.job import Suspended
from core.harness.filling import Filler
from core.harness.values import as_list, as_text, people_in

MESSAGE = "send_message"
_MOST_RECIPIENTS = 50


def _recipients(given: Json) -> list[str] | None:
    """Read `to`. None stands for the run's chat."""
    if "to" not in given:
        return None
    names = [] if given["to"] == [] else people_in(given["to"]) or [""]
    if len(names) > _MOST_RECIPIENTS:
        raise Problem(Text("calls.many_recipients", limit=_MOST_RECIPIENTS))
    if not all(names):  # What was meant for one person must not go to the chat.
        raise Problem(Text("nodes.blank", port="to"))
    return names


def _check_plain(config: Json) -> None:
    for field in ("to", "files"):
        if re.search(r"\{\{\s*\w", as_text(config.get(field))):
            raise Problem(Text("calls.no_variables", field=field))


class Node(BaseNode):
    config_checks = (_check_plain,)
    settles_doubt = True

    async def execute(self, inputs: Json, context: Context) -> Json | Suspended:
        if (outcome := context.job.resumed) is not None:
            return {"sent": outcome["sent"]}
        context.require_member()
        text = context.words(await Filler(self.config, inputs, context, ["text"]).words("text"))
        files = [as_text(each).strip() for each in as_list(inputs.get("files"))]
        if not (text.strip() or files):
            raise Problem(Text("nodes.blank", port="text"))
        if len(text.encode()) > (limit := context.services.settings().limits.message_bytes):
            raise Problem(Text("calls.long_message", limit=limit))
        is_unset = inputs.get("to") == self.config.get("to") == ""
        to = None if is_unset else _recipients(inputs)
        return Suspended(MESSAGE, {"text": text.strip(), "files": files, "to": to})

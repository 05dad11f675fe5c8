"""Waits for an agent, which works in the service, and gives its `answer` and `summary`."""

import json
import re
from typing import Any

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.document import Bounds
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.execution.job import Suspended
from core.harness.filling import Filler
from core.harness.values import as_list, as_text, listed, names_in
from core.paradigm.parsing import read_paradigm

AGENT = "agent_loop"
_FIELD = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]*|\w{1,4}")
_SENTENCE = re.compile(r"[,，。！？!?；\n]|\.$|(\S+\s+){3}|^(you are|你是)", re.IGNORECASE)
_NAMED = re.compile(r"""^["']?name["']? *:""", re.MULTILINE | re.IGNORECASE)


def messages_of(value: Any) -> list[Json]:
    """Read a value as chat messages. Anything that is none becomes one from the user."""
    return [
        each if isinstance(each, dict) and "content" in each else _said("user", each)
        for each in as_list(value)
    ]


def paradigm_of(value: Any) -> str:
    """Read a paradigm's name or its YAML text, which need not name itself as a file must."""
    text = as_text({"name": AGENT} | value if isinstance(value, dict) else value).strip()
    nameless = is_yaml(text) and not text.startswith("{") and not _NAMED.search(text)
    return f"{text}\nname: {AGENT}" if nameless else text


def is_yaml(paradigm: str) -> bool:
    """Tell YAML text from a paradigm's name, which never has a colon."""
    return ":" in paradigm


def fields_of(value: Any) -> dict[str, str]:
    """Read `task_done_info`: an object, its JSON text, or a list of names. Raises `Problem`."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            raise Problem(Text("config.want_object", field="task_done_info")) from None
    if isinstance(value, str) and not all(map(_FIELD.fullmatch, names_in(value))):
        raise Problem(Text("calls.prose_fields"))
    if isinstance(value, dict):
        return {name: as_text(about) for name, about in value.items()}
    return {entry["name"]: as_text(entry.get("description")) for entry in listed(value)}


def _said(role: str, content: Any) -> Json:
    return {"role": role, "content": as_text(content)}


def _check_paradigm(config: Json) -> None:
    paradigm = paradigm_of(config.get("agentloop"))
    if is_yaml(paradigm) and re.search("hook|on_[a-z]", paradigm, re.IGNORECASE):
        read_paradigm("agentloop", paradigm, Bounds())
    elif is_yaml(paradigm) or _SENTENCE.search(paradigm[:200]):
        raise Problem(Text("calls.persona"))


async def _task(config: Json, inputs: Json, context: Context) -> Json:
    """Give `messages` with its variables filled in and its edge's value, if it has either."""
    filler = Filler(config, inputs, context, ["messages"])
    own, wired = messages_of(config.get("messages")), filler.wired("messages")
    filled = await filler.fill(own, keep_types=False)
    is_as_given = not own or (filled == own and wired is None)
    return {} if is_as_given else {"messages": [*filled, *messages_of(wired)]}


class Node(BaseNode):
    config_checks = (lambda config: fields_of(config.get("task_done_info")), _check_paradigm)

    async def execute(
        self, inputs: Json, force_push_msgs: list[str], context: Context
    ) -> Json | Suspended:
        if (ending := context.job.resumed) is None:
            return Suspended(AGENT, await _task(self.config, inputs, context))
        later = [_said("user", text) for text in force_push_msgs]
        task = messages_of(ending.get("messages", inputs["messages"]))
        messages = [*task, *later, _said("assistant", ending["answer"])]
        return {"messages": messages, "summary": ending["summary"]}

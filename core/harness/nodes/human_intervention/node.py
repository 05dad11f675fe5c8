"""Asks a person and gives their reply, or gathers a reply from each of several."""

import contextlib
import dataclasses
import time

from core.base.messages import Json
from core.base.serialization import convert
from core.base.texts import Problem, Text
from core.harness.base import BaseNode
from core.harness.context import Context
from core.harness.execution.job import NeedsAnswer, Suspended
from core.harness.filling import Filler
from core.harness.nodes.human_intervention import settings
from core.harness.runs.answers import read_reply
from core.harness.runs.records import ONE_OF, Person, Push, Question

PEOPLE = "people"


class Node(BaseNode):
    config_checks = (settings.check,)

    @classmethod
    def answered_by(cls, config: Json) -> str:
        return settings.kind_of(config)

    async def execute(
        self, inputs: Json, force_push_msgs: list[str], context: Context
    ) -> Json | NeedsAnswer | Suspended:
        job, resumed = context.job, context.job.resumed or {}
        filler = Filler(self.config, inputs, context, settings.QUESTION)
        written = {port: text for port in settings.QUESTION if (text := filler.written(port))}
        filled = await filler.fill(written, keep_types=False)
        question = settings.question_of(self.config, inputs | filled, job.language)
        if "answered_by" in job.wired and not question.collects:
            question = dataclasses.replace(question, answered_by=ONE_OF)
        if question.only_options and not question.options:
            raise Problem(Text("asking.no_options"))
        passed_on, is_late = {"context_data": inputs.get("context_data")}, "woke" in resumed
        people = convert(tuple[Person, ...], resumed[PEOPLE]) if PEOPLE in resumed else job.asked
        if question.collects:
            outputs = _gathered(question, job.pushes, people)
            if is_late or (people and not outputs["missing"]):
                return passed_on | outputs | ({"timed_out": True} if is_late else {})
        elif force_push_msgs:
            push = job.pushes[-1] if job.pushes else Push("", force_push_msgs[-1])
            with contextlib.suppress(Problem):  # It was given unasked, and does not fit.
                return passed_on | _decided(question, push)
        if is_late:
            return _gathered(question, (), people) | {"timed_out": True}
        if PEOPLE not in resumed and (names := self._names(question, inputs)):
            is_written = "answered_by" not in job.wired
            return Suspended(
                PEOPLE, {"names": names, "decides": not question.collects, "written": is_written}
            )
        return _asking(dataclasses.replace(question, people=people if resumed else ()), inputs)

    def _names(self, question: Question, inputs: Json) -> list[str]:
        """List whom to find. A wire names people: it never opens a decision to the starter."""
        names = settings.names_of(inputs.get("answered_by"))
        names = names or settings.names_of(self.config.get("answered_by"))
        if question.answered_by == ONE_OF and settings.is_whole_chat(names):
            raise Problem(Text("asking.nobody_wired"))
        is_named = question.collects or question.answered_by == ONE_OF
        return names if is_named and not settings.is_whole_chat(names) else []


def _asking(question: Question, inputs: Json) -> NeedsAnswer:
    now = time.time()
    seconds = (settings.seconds_in(inputs, field) for field in ("deadline", "remind"))
    closes, reminds = (each and now + each for each in seconds)
    if question.collects and not (question.people or closes):
        raise Problem(Text("asking.endless"))
    return NeedsAnswer(dataclasses.replace(question, closes=closes), closes, reminds)


def _entry(question: Question, push: Push) -> Json:
    reply = read_reply(question, push.text)
    return {"name": push.by, "identity": push.identity, "reply": reply.text, "fields": reply.fields}


def _decided(question: Question, push: Push) -> Json:
    entry, who = _entry(question, push), Person(push.identity, push.by).shown
    outputs = {"human_reply": entry["reply"], "answered_by": who, "replies": [entry], "missing": []}
    return outputs | dict(entry["fields"])


def _gathered(question: Question, pushes: tuple[Push, ...], people: tuple[Person, ...]) -> Json:
    """Give `replies` and `missing`. A reply that a mended form no longer fits keeps its words."""
    replies, answered = [], {push.identity for push in pushes}
    for push in pushes:
        try:
            replies.append(_entry(question, push))
        except Problem:
            replies.append(_entry(Question(question.text), push))
    missing = [each.name or each.identity for each in people if each.identity not in answered]
    return {"replies": replies, "missing": missing}

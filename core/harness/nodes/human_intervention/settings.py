"""Reads what a `human_intervention` asks, and of whom."""

import re
from typing import Any

from core.base.messages import Json
from core.base.texts import Language, Problem, Text
from core.config.schema import suggestion
from core.harness.definition.inputs import is_true
from core.harness.fields import Field, fields_of
from core.harness.node_types.templates import variables_in
from core.harness.runs.records import EACH_OF, ONE_OF, Question
from core.harness.values import (
    as_list,
    as_text,
    chosen,
    duration_in,
    names_in,
    people_in,
)

ADMINS = "admins"
QUESTION = "prompt_message", "prompt"  # The settings that may hold it.
MOST_PEOPLE = 100
_MOST_OPTIONS = 20
_MOST_FIELDS = 20
_WHOLE_CHAT = "starter", "anyone"
_OUTPUTS = {"human_reply", "context_data", "answered_by", "timed_out", "replies", "missing"}


def names_of(given: Any) -> list[str]:
    """Read `answered_by` as names, identities and the four words. Raises `Problem`."""
    words = filter(None, people_in(given))
    keywords = *_WHOLE_CHAT, "owner", ADMINS
    found = list(dict.fromkeys(w.lower() if w.lower() in keywords else w for w in words))
    if len(found) > MOST_PEOPLE:
        raise Problem(Text("asking.many_people", limit=MOST_PEOPLE))
    return found


def is_whole_chat(names: list[str]) -> bool:
    return not names or (len(names) == 1 and names[0] in _WHOLE_CHAT)


def kind_of(config: Json) -> str:
    """Give a node's `answered_by` as runs know it, going by its configuration."""
    names = names_of(config.get("answered_by")) or ["starter"]
    if is_true(config.get("collect")):
        return EACH_OF
    return names[0] if is_whole_chat(names) or names == ["owner"] else ONE_OF


def seconds_in(given: Json, field: str) -> float | None:
    """Read `deadline` or `remind`. Zero is none. Raises `Problem`."""
    return duration_in(given, field) or None


def question_of(config: Json, inputs: Json, language: Language) -> Question:
    """Make the question, as yet with no people and no deadline. Raises `Problem`."""
    text = as_text(inputs.get("prompt_message")) or as_text(inputs.get("prompt"))
    given = inputs.get("options")
    options = names_in(given if as_list(given) == [given] else as_list(given))
    if len(options) > _MOST_OPTIONS:
        raise Problem(Text("harness.many_options", limit=_MOST_OPTIONS))
    return Question(
        text or Text("harness.your_reply").render(language),
        as_text(inputs.get("context_data")),
        tuple(dict.fromkeys(options)),
        kind_of(config),
        only_options=is_true(config.get("only_options")),
        fields=_form(config),
    )


def check(config: Json) -> None:
    """Raise `Problem` for what is wrong in a configuration."""
    question_of(config, config, "en")
    written = config.get("answered_by")
    # A list may hold any name, but one word that is nearly ours is a slip.
    if isinstance(written, str) and written.islower() and written.isalpha() and len(written) > 4:
        keywords = *_WHOLE_CHAT, "owner", ADMINS
        if written in ("everyone", "everybody") or suggestion(written, keywords):
            chosen("answered_by", written, keywords)
    if "{{" in as_text(written):
        raise Problem(Text("calls.no_variables", field="answered_by"))
    if "answered_by" in variables_in([config.get(each) for each in QUESTION]):
        raise Problem(Text("asking.reserved_variable"))
    deadline, remind = seconds_in(config, "deadline"), seconds_in(config, "remind")
    if deadline and remind and remind >= deadline:
        raise Problem(Text("asking.late_reminder"))


def _form(config: Json) -> tuple[Field, ...]:
    fields = {each.name: each for each in fields_of(config)}
    if len(fields) > _MOST_FIELDS:
        raise Problem(Text("calls.many_fields", limit=_MOST_FIELDS))
    for name, each in fields.items():
        if name in (*_OUTPUTS, "on_error") or not re.fullmatch(r"[\w.-]{1,64}", name):
            raise Problem(Text("asking.bad_field_name", name=name[:80]))
        if len(each.options) > _MOST_OPTIONS:
            raise Problem(Text("harness.many_options", limit=_MOST_OPTIONS))
        if each.type != "any":
            chosen(f"fields.{name}.type", each.type, ("string", "number", "integer", "boolean"))
    return tuple(fields.values())

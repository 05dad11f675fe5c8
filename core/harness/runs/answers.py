"""Reads a reply as its question wants it: an option, free words, or a form that is filled in."""

import contextlib
import re
from dataclasses import dataclass, field
from typing import Any

from core.base.chat import inline
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.harness.definition.inputs import as_typed
from core.harness.definition.pairs import pairs_in
from core.harness.fields import Field
from core.harness.runs.records import Question
from core.harness.values import as_text, option_named, parse, plain_reply

_WANTED = {
    "number": "asking.want_number",
    "integer": "config.want_whole_number",
    "boolean": "asking.want_yes_or_no",
}
_MOST_OPTION_WORDS = 20


@dataclass(frozen=True)
class Reply:
    """A reply that fits its question."""

    text: str  # The option, or else the words. For a form with no option, a line for each field.
    fields: Json = field(default_factory=dict)
    in_full: str = ""  # The option and the fields, for people to read.


def label_of(entry: Field) -> str:
    return entry.description or entry.name


def blank_form(question: Question) -> str:
    """Write what to type after the command that answers a form."""
    pairs = (f"{each.name}=…" for each in question.fields)
    return " ".join([*question.options[:1], *pairs]).replace("`", "'")


def read_reply(question: Question, text: str) -> Reply:
    """Check a reply against its question. Raises `Problem`, which says how to answer."""
    if not question.fields:
        words = _words(question, text)
        return Reply(words, in_full=words)
    option, rest = _leading_option(question, text)
    given, bare = _filled_in(question.fields, rest)
    values, faults = {}, []
    for each in question.fields:
        try:
            values[each.name] = _value(each, given.get(each.name))
        except ValueError:
            faults.append(_fault(each, given.get(each.name)))
    if bare and option is None and question.options and not question.only_options:
        option = bare
    elif bare:
        faults.insert(0, Text("asking.no_field", words=inline(bare)))
    if question.options and option is None:
        faults.insert(0, _no_option(question))
    if faults:
        raise Problem(Text("asking.bad_form", faults=faults, form=blank_form(question)))
    filled = (each for each in question.fields if values[each.name] is not None)
    lines = [f"{label_of(each)}: {as_text(values[each.name])}" for each in filled]
    return Reply(option or "\n".join(lines), values, "\n".join(filter(None, [option, *lines])))


def _words(question: Question, text: str) -> str:
    option = option_named(question.options, text)
    if option is None and question.only_options:
        raise Problem(_no_option(question))
    return option or text


def _no_option(question: Question) -> Text:
    return Text("asking.only_options", options=inline(", ".join(question.options), 300))


def _leading_option(question: Question, text: str) -> tuple[str | None, str]:
    """Split off the longest option that a text begins with."""
    for option in sorted(question.options, key=len, reverse=True):
        if text == option or text.startswith(f"{option} {{"):  # As a button sends it.
            return option, text.removeprefix(option).strip()
    ends = [word.end() for word in re.finditer(r"\S+", text[:1000])][:_MOST_OPTION_WORDS]
    for end in reversed(ends):
        if found := option_named(question.options, text[:end]):
            return found, text[end:].strip()
    return None, text


def _filled_in(fields: tuple[Field, ...], text: str) -> tuple[Json, str]:
    """Read JSON, pairs by name or label, or a line for each field. Also give the words left."""
    names = {plain_reply(label_of(each)): each.name for each in fields}
    names |= {plain_reply(each.name): each.name for each in fields}
    given, bare = _object(text), ""
    if given is None or not all(plain_reply(key) in names for key in given):
        # A label with spaces can only open a line, where it is as good as the name.
        named = re.sub(
            r"(?m)^([^\n=:：＝]{1,100})(?=[=:：＝])",
            lambda m: names[key] if (key := plain_reply(m[1])) in names else m[0],
            text,
        )
        given, bare = pairs_in(named, names)
    if unknown := [key for key in given if plain_reply(key) not in names]:
        return {}, unknown[0]
    if given or not bare:
        return {names[plain_reply(key)]: value for key, value in given.items()}, bare
    lines = [bare] if len(fields) == 1 else [*filter(str.strip, bare.splitlines())]
    leaves_out_optional = len(lines) > 1 and not any(each.required for each in fields[len(lines) :])
    if len(lines) > len(fields) or not (len(lines) == len(fields) or leaves_out_optional):
        return {}, bare
    return {each.name: line for each, line in zip(fields, lines, strict=False)}, ""


def _object(text: str) -> Json | None:
    with contextlib.suppress(ValueError):
        if isinstance(found := parse(text), dict):
            return found
    return None


def _value(entry: Field, given: Any) -> Any:
    if not (text := as_text(given).strip()) or text == "…":
        return entry.read(None)
    if entry.options or entry.type not in _WANTED:
        return entry.read(text)
    return entry.read(as_typed(text.rstrip(",，;；"), entry.type))


def _fault(entry: Field, given: Any) -> Text:
    label = inline(label_of(entry))
    if as_text(given).strip() in ("", "…"):
        return Text("asking.field_missing", field=label)
    if entry.options:
        return Text(
            "asking.field_options", field=label, options=inline(", ".join(entry.options), 300)
        )
    return Text(_WANTED[entry.type], field=label)

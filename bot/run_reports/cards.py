"""What a chat is shown of graphs and runs."""

import dataclasses
import json
import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, tzinfo

from bot.delivery.directory import named
from core.base.chat import Button, FormField, Mention, Post, fenced, inline
from core.base.messages import Json
from core.base.texts import Language, Text
from core.harness.definition.graph import Graph, Node
from core.harness.diagram.picture import NODE_STATES
from core.harness.fields import Field
from core.harness.runs.answers import blank_form, label_of
from core.harness.runs.records import UNFINISHED, NodeRecord, Person, Question, Run, State
from core.harness.values import as_text
from core.requests.previews import Inert

_MOST_NODES = 20
_MOST_ERRORS = 5
_MARKUP = re.compile(r"\\([^\w\s]|_)|\*\*")  # An escape, or the marks of bold text.
_LONGEST_TEXT = 6000  # Past this a text comes as a file, with its beginning in the message.
_MARKS = {state: mark for state, (mark, _) in NODE_STATES.items()} | {State.CANCELLED: "🚫"}
_RUN_STATES = {
    State.RUNNING: Text("graphs.running"),
    State.WAITING: Text("graphs.waiting"),
    State.COMPLETED: Text("graphs.completed"),
    State.ERROR: Text("graphs.failed"),
    State.CANCELLED: Text("graphs.cancelled"),
}


def key_of(run: Run) -> str:
    """Give the key by which a run's card is replaced."""
    return f"run-{run.id}"


def headline(run: Run) -> Text:
    unapproved = not run.admitted and run.state in UNFINISHED
    state = Text("graphs.unapproved") if unapproved else _RUN_STATES[run.state]
    mark, title = _MARKS[run.state], inline(run.title)
    return Text("graphs.headline", mark=mark, title=title, id=run.id, state=state)


def started(run: Run) -> Post:
    return Post(headline(run), buttons(run), key_of(run))


def warnings(lints: Sequence[Text]) -> Text:
    return Text("graphs.warnings", lines=[Text("harness.bullet", line=each) for each in lints])


def progress(run: Run, graph: Graph, nodes: Mapping[str, NodeRecord]) -> Post:
    """Show a run's card. Of a large run, name the nodes that need attention and count the rest."""
    urgency = list(_MARKS)
    shown = set(sorted(nodes, key=lambda node: urgency.index(nodes[node].state))[:_MOST_NODES])
    lines = [_node_line(graph.nodes[node], nodes[node]) for node in nodes if node in shown]
    if rest := Counter(record.state for node, record in nodes.items() if node not in shown):
        lines.append("- … " + " · ".join(f"{_MARKS[state]} {rest[state]:,}" for state in rest))
    asking = [(node, each.question) for node, each in nodes.items() if each.question]
    is_ours = len(asking) == 1 and is_asked_here(run, asking[0][1]) and not asking[0][1].fields
    options = _options(run, *asking[0]) if is_ours else ()
    failing = any(each.has_failures for each in nodes.values())
    text = Text("graphs.card", headline=headline(run), lines=lines)
    return Post(text, (*options, *buttons(run, failing=failing)), key_of(run))


def is_asked_here(run: Run, asked: Question) -> bool:
    """Tell whether a question is put to the run's own chat."""
    if asked.people:
        return any(each.is_here for each in asked.people)
    return not asked.goes_to_owner(run)


def question(run: Run, node: str, asked: Question, zone: tzinfo, language: Language) -> Post:
    """Show a question, and how to answer it."""
    return answerable(bare_question(run, node, asked, zone), run, node, asked, language)


def bare_question(run: Run, node: str, asked: Question, zone: tzinfo) -> Post:
    """Show a question as its card keeps it once it is over."""
    body, files = _within_limit("\n\n".join(filter(None, (asked.context, asked.text))), node)
    if files:  # The question comes last, and must not be what is cut.
        body = f"{body}\n\n{asked.text[-1000:]}"
    notes = [*filter(None, (_who_asks(run), _earlier_answer(asked), _closing(asked, zone)))]
    whole = Text.lines([*notes, "", body]) if notes else body
    return Post(
        Text("graphs.question", title=inline(run.title), id=run.id, body=whole), files=files
    )


def starter_of(run: Run) -> str:
    """Name the person whom a run works for. Empty if that is the owner, or nobody known."""
    if not run.asker or run.conversation.reaches_only_the_owner:
        return ""
    return named(run.starter_name, run.asker)


def _who_asks(run: Run) -> Text | None:
    if who := inline(starter_of(run), 200):
        return Text("graphs.asked_for_by_agent" if run.by_model else "graphs.asked_for", who=who)
    is_others = run.by_alarm and not run.conversation.reaches_only_the_owner
    return Text("graphs.asked_for_by_alarm") if is_others else None


def _earlier_answer(asked: Question) -> Text | None:
    if not (earlier := asked.earlier):
        return None
    text = inline(earlier.text, 500)
    answer = Text("graphs.answer_of", text=text, who=inline(earlier.by)) if earlier.by else text
    return Text("graphs.asked_before", again=inline(earlier.cleared_by), text=answer)


def _closing(asked: Question, zone: tzinfo) -> Text | None:
    if not asked.closes:
        return None
    return Text("asking.closes", time=f"{datetime.fromtimestamp(asked.closes, zone):%m-%d %H:%M}")


def answerable(post: Post, run: Run, node: str, asked: Question, language: Language) -> Post:
    """Add the command, the buttons and the field or the form that answer a question."""
    command = reply_command(run.id, node, asked.number, "")
    text = Text("graphs.how_to_answer", question=post.text, command=command)
    form = tuple(_form_field(each, language) for each in asked.fields)
    if form:
        lines = [_field_line(*two, language) for two in zip(asked.fields, form, strict=True)]
        how = {"fields": lines, "command": command, "form": blank_form(asked)}
        text = Text("asking.how_to_fill", question=post.text, **how)
    field = Button(Text("graphs.your_answer"), command) if form or not asked.only_options else None
    buttons = _options(run, node, asked)
    return dataclasses.replace(post, text=text, buttons=buttons, field=field, form=form)


def _form_field(entry: Field, language: Language) -> FormField:
    truths = Text("asking.yes").render(language), Text("asking.no").render(language)
    options = entry.options or (truths if entry.type == "boolean" else ())
    return FormField(entry.name, label_of(entry), options, entry.required)


def _field_line(entry: Field, shown: FormField, language: Language) -> str:
    notes = [inline(" / ".join(shown.options), 300)] if shown.options else []
    notes += [Text("asking.number").render(language)] * (entry.type in ("number", "integer"))
    notes += [Text("asking.optional").render(language)] * (not entry.required)
    label = f" {inline(entry.description, 200)}" if entry.description else ""
    return f"- `{entry.name}`{label}" + (f" ({', '.join(notes)})" if notes else "")


def reminder(run: Run, node: str, asked: Question, zone: tzinfo) -> Post:
    command = reply_command(run.id, node, asked.number, "")
    plain = _MARKUP.sub(r"\1", asked.text[:2000])
    words = {"title": inline(run.title), "id": run.id, "text": inline(plain, 200)}
    text = Text("asking.reminder", command=command, **words)
    return Post(Text.lines([*filter(None, (text, _closing(asked, zone)))]))


def addressed_to(people: Sequence[Person], post: Post) -> Post:
    """Open a post for a group with a mention of each of these people who is in it."""
    line, mentions = "", []
    for person in filter(lambda each: each.account, people):
        name = f"@{inline(person.name)}"
        mentions.append(Mention(person.account.partition(":")[2], len(line), len(name)))
        line += f"{name} "
    if not mentions:
        return post
    text = Text.lines([line.rstrip(), "", post.text])
    return dataclasses.replace(post, text=text, mentions=tuple(mentions))


def failure(run: Run, errors: Mapping[str, str]) -> Post:
    text = Text("graphs.failing", title=inline(run.title), id=run.id, lines=_error_lines(errors))
    return Post(text, buttons(run, failing=True))


def result(run: Run, outputs: Json, errors: Mapping[str, str], *, headed: bool = True) -> Post:
    """Show how a run has ended, with its outputs."""
    lines = [run.error] if run.error else []
    if run.state is State.ERROR:
        lines += _error_lines(errors)
    values = [
        _shown(value) if len(outputs) == 1 else f"**{inline(name)}**\n{_shown(value)}"
        for name, value in outputs.items()
    ]
    body, files = _within_limit("\n\n".join(filter(None, ["\n".join(lines), *values])), "outputs")
    text = Text("graphs.card", headline=headline(run), lines=body) if body else headline(run)
    return Post(text if headed else body, buttons(run), files=files)


def word_for(node: str) -> str:
    """Write a node's id as one word of a command."""
    return node if re.fullmatch(r"[\w.#-]+", node) else json.dumps(node, ensure_ascii=False)


def reply_command(run_id: str, node: str, number: int, text: str) -> str:
    """Write a reply to one asking only, so an old button cannot pass what has changed since."""
    return f"/reply {run_id} {word_for(f'{node}#{number}')} {text}".rstrip()


def attempt_word(run: Run) -> str:
    """Write a run's id with its attempt, for a button that must act only once."""
    return f"{run.id}#{run.attempt}"


def buttons(run: Run, *, failing: bool = False) -> tuple[Button, ...]:
    retry = Button(Text("graphs.retry"), f"/retry {attempt_word(run)}")
    repairs = retry, Button(Text("graphs.log"), f"/log {run.id}")
    if run.state in UNFINISHED:
        return *(repairs if failing else ()), Button(Text("graphs.cancel"), f"/cancel {run.id}")
    if run.state is State.CANCELLED:
        return (retry,)
    return repairs if failing or run.state is State.ERROR else ()


def _error_lines(errors: Mapping[str, str]) -> list[str]:
    failed = list(errors.items())[:_MOST_ERRORS]
    return [f"- **{inline(node)}**: {inline(error, 500)}" for node, error in failed]


def _node_line(node: Node, record: NodeRecord) -> Text | str:
    seconds = record.seconds + (time.time() - record.started if record.started else 0)
    its_id = f" ({inline(node.id, 40)})" if node.title != node.id else ""
    line: Text | str = f"- {_MARKS[record.state]} {inline(node.title, 40)}{its_id}"
    if (children := record.children) and node.type == "for_each":
        line = Text("graphs.with_items", line=line, done=children.done, total=children.total)
        if children.failed:
            line = Text("graphs.with_failed", line=line, failed=children.failed)
    elif children and children.total > 1:
        line = Text("graphs.with_round", line=line, round=children.total)
    only_waits = children or record.note or node.type in ("delay", "human_intervention")
    if record.state not in (State.READY, State.SKIPPED) and not only_waits:
        line = Text("graphs.with_time", line=line, seconds=seconds)
    if record.tokens:
        line = Text("graphs.with_tokens", line=line, tokens=record.tokens)
    for words in filter(None, (record.error, record.note)):
        line = Text("graphs.with_error", line=line, error=inline(words, 200))
    return line


def _options(run: Run, node: str, asked: Question) -> tuple[Button, ...]:
    return tuple(
        Button(each[:40], reply_command(run.id, node, asked.number, each)) for each in asked.options
    )


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return fenced(json.dumps(value, ensure_ascii=False, indent=2), "json")
    return as_text(value)


def _within_limit(text: str, name: str) -> tuple[str, tuple[tuple[str, bytes], ...]]:
    if len(text) <= _LONGEST_TEXT:
        return text, ()
    name = re.sub(r"\W", "_", name)[:40]
    return f"{fenced(text[: _LONGEST_TEXT // 4])}\n…", ((f"{name}.md", text.encode()),)


def inert_if_exposed(run: Run, post: Post) -> Post:
    """Make inert every address in a post about a run that an exposed model has had a hand in."""
    return dataclasses.replace(post, text=Inert(Text.lines([post.text]))) if run.exposed else post

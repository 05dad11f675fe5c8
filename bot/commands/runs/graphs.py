"""Commands that show graphs, start runs, and show or cancel them."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from bot.commands.framework import Chat, Picker, at_most, command
from bot.commands.questions import OPEN_MINUTES, CommandQuestions
from bot.commands.runs.inputs import room_for_files, typed_inputs
from bot.commands.runs.words import (
    MOST_LISTED,
    meant_run,
    node_word,
    run_picker,
    scope_of,
    shown_question,
    whole_word,
)
from bot.delivery.routing import Replies
from bot.run_reports import cards
from core.agent.markup import clipped
from core.base.chat import Button, Post, fenced, inline
from core.base.texts import Problem, Text
from core.harness.definition.graph import Graph
from core.harness.definition.inputs import BadInputs
from core.harness.definition.library import Graphs
from core.harness.diagram.picture import draw, outline
from core.harness.runs.operations import Runs
from core.harness.runs.records import UNFINISHED, NodeRecord, Run, State

_MOST_GRAPHS = 50
_MOST_QUESTIONS = 3
_LOG_LINES = 40
_LONGEST_PART = 3000


@dataclass(frozen=True)
class GraphCommands:
    runs: Runs
    questions: CommandQuestions
    replies: Replies
    graphs: Graphs

    @command("graphs", Text("graphs.about_graphs"))
    async def list_graphs(self, chat: Chat, words: str) -> Post:
        return await self._graph_picker(chat, "graph")

    @command("graph", Text("graphs.about_graph"), args="NAME")
    async def graph(self, chat: Chat, words: str) -> Post:
        shown, warnings, _ = await self._meant_graph(chat, "graph", words)
        language = chat.language
        inputs = [
            Text(
                "graphs.input" if wanted.is_needed else "graphs.optional_input",
                name=inline(name),
                type=inline(wanted.type),
                about=inline(wanted.description, 200),
            )
            for name, wanted in shown.inputs.items()
        ]
        parts = [
            outline(shown, shown.name, language),
            inline(shown.description(language), 500),
            Text("graphs.inputs", lines=inputs).render(language) if inputs else "",
            cards.warnings(warnings).render(language) if warnings else "",
        ]
        start = Button(Text("graphs.run"), f"/run {cards.word_for(shown.name)}")
        post = Post("\n\n".join(filter(None, parts)), (start,))
        return await _pictured(chat, post, shown, shown.name)

    @command("run", Text("graphs.about_run"), args="NAME [key=value ...]")
    async def run(self, chat: Chat, words: str) -> Post:
        who = chat.who
        wanted, warnings, words = await self._meant_graph(chat, "run", words)
        bounds = chat.settings.limits.bounds
        words = chat.secrets.mask(words)
        files = await chat.files(room_for_files(wanted, words, bounds))
        inputs = typed_inputs(wanted, words, files, bounds)
        self.replies.participants.note_mentioned(
            chat.change, who, chat.mentions
        )  # It may ask them.
        try:
            started = await self.runs.start(
                chat.change, chat.following_actor(), wanted.name, inputs, as_text=True
            )
        except BadInputs as bad:
            if bad.faults:
                raise
            chat.goes_on = False
            begun = f"/run {cards.word_for(wanted.name)} {json.dumps(inputs)}"
            self.questions.ask(chat.change, who, begun)
            name = bad.missing[0]
            asked = Text(
                "graphs.ask_input_in_group" if who.group else "graphs.ask_input",
                graph=inline(wanted.name),
                name=inline(name),
                about=inline(wanted.inputs[name].description, 300),
                minutes=OPEN_MINUTES,
            )
            return Post(asked, (Button(Text("graphs.cancel"), "/cancel"),))
        self.questions.drop(chat.change, who)
        if warnings:  # In a message of their own, since the card is soon replaced.
            self.replies.respond(chat.change, who.target, Post(cards.warnings(warnings)), None)
        return cards.started(started)

    @command("tasks", Text("graphs.about_tasks"))
    async def tasks(self, chat: Chat, words: str) -> Post:
        """List runs, the unfinished first however old."""
        unfinished = await self.runs.listing(scope_of(chat), UNFINISHED, MOST_LISTED * 2)
        found = {each.id: each for each in (*unfinished, *await self.runs.listing(scope_of(chat)))}
        if not found:
            return Post(Text("graphs.no_runs"))
        return run_picker(list(found.values())[: MOST_LISTED * 2], Text("graphs.runs"), "task")

    @command("task", Text("graphs.about_task"), args="ID")
    async def task(self, chat: Chat, words: str) -> Post:
        found, _ = await meant_run(self.runs, chat, "task", words)
        its_graph, nodes = await self.runs.graph(found), await self.runs.nodes(found)
        card = cards.progress(found, its_graph, nodes)
        lines = [card.text]
        for part in await self._relatives(found, nodes) + await self._questions(chat, found, nodes):
            lines += ["", part]
        post = Post(Text.lines(lines), card.buttons)
        if found.state is State.COMPLETED:
            result = cards.result(found, await self.runs.outputs(found), {}, headed=False)
            post = Post(Text.lines([*lines, "", result.text]), files=result.files)
        return await _pictured(
            chat, cards.inert_if_exposed(found, post), its_graph, f"{found.title} {found.id}", nodes
        )

    @command("log", Text("graphs.about_log"), args="ID [NODE]")
    async def log(self, chat: Chat, words: str) -> Post:
        zone = chat.settings.zone
        found, words = await meant_run(self.runs, chat, "log", words)
        node = await self.runs.node_named(found, whole_word(words)) if words else None
        lines = "\n".join(
            f"{datetime.fromtimestamp(line.at, zone):%H:%M:%S} {line.node}: {line.text[:500]}"
            for line in (await self.runs.log(found, node))[-_LOG_LINES:]
        )
        parts = [cards.headline(found), fenced(lines) if lines else Text("graphs.no_log")]
        if node:
            values = await self.runs.values(found, node)
            as_json = (json.dumps(each, ensure_ascii=False, indent=2) for each in values)
            inputs, outputs = (fenced(clipped(each, _LONGEST_PART), "json") for each in as_json)
            parts.append(Text("graphs.values", inputs=inputs, outputs=outputs))
        # Pressing Log may take the buttons off the message that offered it.
        others = (each for each in cards.buttons(found) if not each.command.startswith("/log "))
        return Post(Text.lines(parts), tuple(others))

    @command("cancel", Text("graphs.about_cancel"), args="ID")
    async def cancel(self, chat: Chat, words: str) -> Post:
        if not words and self.questions.drop(chat.change, chat.who):
            return Post(Text("graphs.not_started"))
        found, rest = await meant_run(self.runs, chat, "cancel", words, UNFINISHED)
        if rest:
            raise Problem(Text("harness.unknown_run", id=inline(rest, 20)))
        await self.runs.cancel(chat.change, chat.actor, found)
        cancelled = dataclasses.replace(found, state=State.CANCELLED)
        return Post(cards.headline(cancelled), cards.buttons(cancelled))

    async def _relatives(self, run: Run, nodes: Mapping[str, NodeRecord]) -> list[Text | str]:
        """Name a run's parent, and those of its children that need looking at, failed first."""
        parts: list[Text | str] = [Text("graphs.part_of", id=run.parent.run)] if run.parent else []
        children: list[Run] = []
        for node, record in nodes.items():
            if (some := record.children) and some.done < some.total and len(children) < MOST_LISTED:
                its = await self.runs.children(run, node, record)
                children += (child for child in its if child.state is not State.COMPLETED)
        children.sort(key=lambda child: child.state in UNFINISHED)
        lines = [Text("harness.bullet", line=cards.headline(child)) for child in children]
        return parts + [Text("graphs.child_runs", lines=at_most(MOST_LISTED, lines))] * bool(lines)

    async def _questions(
        self, chat: Chat, run: Run, nodes: Mapping[str, NodeRecord]
    ) -> list[Text | str]:
        """Show the first open questions of a run and of its children."""
        below = await self.runs.asking_below(run, _MOST_QUESTIONS)
        asking = [(run, nodes), *[(child, await self.runs.nodes(child)) for child in below]]
        found = [
            (each, n, r.question) for each, its in asking for n, r in its.items() if r.question
        ]
        return [
            shown_question(chat, each, node, question).text
            for each, node, question in found[:_MOST_QUESTIONS]
        ]

    async def _meant_graph(
        self, chat: Chat, name: str, words: str
    ) -> tuple[Graph, list[Text], str]:
        """Find the graph that the words begin with; also its warnings, and the other words."""
        word, rest = await self.graphs.name_in(words) or node_word(words)
        if not word:
            raise Picker(await self._graph_picker(chat, name))
        plan = await self.graphs.written_plan(word)
        return plan.graph, await self.graphs.warnings(plan), rest

    async def _graph_picker(self, chat: Chat, name: str) -> Post:
        language = chat.language
        entries = await self.graphs.entries()
        every: list[Text] = []
        for entry in entries:
            about = inline(entry.plan.graph.description(language), 120) if entry.plan else ""
            marks = [Text("graphs.broken")] if entry.problem else []
            marks += (
                [Text("graphs.asks")] if self.runs.needs_approval(entry.name, chat.actor) else []
            )
            remarks = "".join(mark.render(language) for mark in marks)
            every.append(
                Text("graphs.entry", name=inline(entry.name), about=about, remarks=remarks)
            )
        lines = at_most(_MOST_GRAPHS, every)
        text = Text("graphs.card", headline=Text("graphs.family"), lines=lines)
        names = (entry.name for entry in entries[:MOST_LISTED])
        return Post(text, tuple(Button(each, f"/{name} {cards.word_for(each)}") for each in names))


async def _pictured(
    chat: Chat, post: Post, shown: Graph, title: str, nodes: Mapping[str, NodeRecord] | None = None
) -> Post:
    """Add the graph's picture. The text says it all too, for channels without pictures."""
    await chat.step_aside()
    try:
        picture = await draw(shown, title, chat.language, nodes)
    except Problem as problem:
        return dataclasses.replace(post, text=Text.lines([post.text, "", problem.text]))
    return dataclasses.replace(post, files=(*post.files, (f"{shown.name}.png", picture)))

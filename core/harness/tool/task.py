"""The Task tool: graphs and their runs, and a question about a picture."""

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass

from core.agent.markup import clipped
from core.base.chat import inline
from core.base.errors import ToolError
from core.base.messages import Json
from core.base.rights import Role
from core.base.texts import Text
from core.harness.definition.inputs import checked_inputs
from core.harness.definition.library import Graphs
from core.harness.runs.operations import Runs
from core.harness.runs.questions import approval_to_run
from core.harness.runs.records import Actor, Run, State
from core.harness.tool.authoring import Authoring
from core.requests.confirmations import Consequence
from core.store.database import Change, Database
from core.tools.task import TASK_SPEC, TaskArguments
from core.tools.tool import Action, Caller, Output
from core.tools.vision import Vision

_MOST_RUNS = 20
_MOST_NODES = 100
_LOG_LINES = 20


@dataclass
class TaskTool:
    db: Database
    graphs: Graphs
    runs: Runs
    announce: Callable[[Change, Run], None]
    authoring: Authoring
    vision: Vision
    spec = TASK_SPEC

    async def prepare(self, arguments: Json, caller: Caller) -> Action:
        if caller.role < Role.MEMBER:
            raise ToolError("Task cannot be used while handling an event.")
        given = TaskArguments.parse(arguments)
        place = caller.role, caller.conversation
        outer = await self.runs.find(caller.run_id, None) if caller.run_id else None
        actor = Actor(
            *place,
            target=caller.asker,
            is_model=True,
            exposed=caller.exposed,
            on_behalf_of=caller.sender,
            alarm_author=outer.alarm_author if outer else caller.alarm_author,
            by_alarm=caller.by_alarm,
            depth=outer.depth + 1 if outer else 0,
        )
        content = given.content
        text = json.dumps(content, ensure_ascii=False) if isinstance(content, dict) else content
        match given.action:
            case "list_graphs":
                return Action(self._list_graphs, read_only=True)
            case "list_tasks":
                return Action(functools.partial(self._list_runs, actor), read_only=True)
            case "add":
                return await self._start(given, actor)
            case "vision":
                given.require("name")
                return await self.vision.about(given.name or "", text or "", caller)
            case "save_graph" if not content:
                return Action(self.authoring.guide, read_only=True)
            case "save_graph":
                given.require("graph_name")
                return await self.authoring.saving(given.graph_name or "", text or "")
            case "get_details" if given.graph_name and not given.task_id:
                return await self._source(given.graph_name, actor)
        given.require("task_id", *(("node_id", "content") * (given.action == "submit_request")))
        run = await self.runs.find((given.task_id or "").strip().lower(), caller.space)
        if given.action == "get_details":
            return Action(functools.partial(self._details, run, given.node_id), read_only=True)

        async def steer() -> Output:
            change = Change()
            if given.action == "kill":
                await self.runs.cancel(change, actor, run)
            else:
                await self.runs.inject(change, actor, run, given.node_id or "", text or "")
            await self.db.commit(change)
            return _listed([await self.runs.find(run.id, None)])

        what = Text("confirmations.steer", id=run.id, node=inline(given.node_id))
        lasts = given.action != "kill" and run.has_side_effects
        return Action(steer, consequences=(Consequence("lasting", what),) if lasts else ())

    async def _start(self, given: TaskArguments, actor: Actor) -> Action:
        given.require("graph_name")
        plan = await self.graphs.plan(given.graph_name or "")
        graph = plan.graph
        checked_inputs(graph, given.inputs, as_text=True)  # Before an owner is troubled.

        async def start() -> Output:
            change, title = Change(), given.name or ""
            run = await self.runs.start(
                change, actor, graph.name, given.inputs, title=title, as_text=True, approved=True
            )
            self.announce(change, run)
            await self.db.commit(change)
            return Output(
                f"Started as task {run.id}. Its questions and its result go to the chat by"
                " themselves, and you will be shown them, so do not wait or poll."
            )

        lasting = Consequence("lasting", Text("confirmations.graph", graph=inline(graph.name)))
        approval = approval_to_run(graph.name, is_sensitive=plan.is_sensitive)
        return Action(
            start,
            approval=approval if self.runs.needs_approval(graph.name, actor) else None,
            consequences=(lasting,) if plan.has_side_effects else (),
        )

    async def _list_graphs(self) -> Output:
        lines = []
        for entry in await self.graphs.entries():
            if entry.plan is None:
                lines.append(f"{entry.name}: broken; get_details says how")
                continue
            graph = entry.plan.graph
            inputs = "; ".join(
                f"{name} ({each.type}{'' if each.is_needed else ', optional'}) {each.description}"
                for name, each in graph.inputs.items()
            )
            lines.append(f"{entry.name}: {graph.description('en')} Inputs: {inputs or 'none'}")
        return Output("\n".join(lines) or "There are no graphs.")

    async def _list_runs(self, actor: Actor) -> Output:
        runs = await self.runs.listing(actor.space, most=_MOST_RUNS)
        return _listed(runs) if runs else Output("This chat has no tasks.")

    async def _source(self, name: str, actor: Actor) -> Action:
        entry = await self.graphs.find(name)
        if not entry.bundled and self.runs.needs_approval(entry.name, actor):
            raise ToolError("Only the owner's chat may read this graph. list_graphs describes it.")
        return Action.giving(Output(self.authoring.source_of(entry)))

    async def _details(self, run: Run, node: str | None) -> Output:
        runs, lines = self.runs, [_line(run)]
        nodes = sorted((await runs.nodes(run)).items(), key=lambda n: n[1].state is State.COMPLETED)
        for name, record in nodes[:_MOST_NODES]:
            asks = record.question.text if record.state is State.WAITING and record.question else ""
            words = clipped(record.error or asks or record.note, 500)
            if some := record.children:
                words = f"({some.done} of {some.total} child runs done) {words}"
            lines.append(f"- {name}: {record.state} {words}".rstrip())
        lines += (f"Asks a question: {_line(each)}" for each in await runs.asking_below(run, 5))
        values: Json = {"outputs": await runs.outputs(run)}
        if node:
            values = dict(zip(("inputs", "outputs"), await runs.values(run, node), strict=True))
        lines += [f"{line.node}: {line.text}" for line in (await runs.log(run, node))[-_LOG_LINES:]]
        text = "\n".join([*lines, json.dumps(values, ensure_ascii=False)])
        return Output(text, outside=run.exposed or run.reads_outside)


def _listed(runs: list[Run]) -> Output:
    """List runs. A model may have written a title, and an error may quote a page."""
    outside = any(run.exposed or (run.error and run.reads_outside) for run in runs)
    return Output("\n".join(map(_line, runs)), outside=outside)


def _line(run: Run) -> str:
    return f"Task {run.id} ({run.title}; graph {run.graph}): {run.state} {run.error}".rstrip()

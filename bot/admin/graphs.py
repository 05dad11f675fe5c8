"""The routes of graphs and their runs. Whoever calls them is the owner."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from aiohttp import web
from pydantic import Field

from bot.admin.errors import body_of, text_of
from bot.operations.launching import THE_OWNER, Launcher
from core.base.messages import Json
from core.base.texts import Language
from core.config.files import JsonFile
from core.config.schema import Section
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.harness.definition.graph import Fault
from core.harness.definition.library import Entry, Graphs
from core.harness.node_types.registry import NodeType, NodeTypes
from core.harness.runs.operations import Runs
from core.harness.runs.records import NodeRecord, Run, State
from core.store.database import Change, Database

_MOST_RUNS = 200
_MOST_FAULTS = 1000
_LANGUAGES: dict[str, Language] = {"en": "en", "zh": "zh"}


class _Start(Section):
    graph_name: str
    inputs: dict[str, Any] = Field(default_factory=dict)
    task_name: str = ""


class _Submission(Section):
    node_id: str
    content: str
    question: int | None = None  # With its number, `content` answers that asking or nothing.


def language_of(request: web.Request, settings: Settings) -> Language:
    return _LANGUAGES.get(request.headers.get("PurrCat-Language", ""), settings.language)


def faults_of(faults: Sequence[Fault], language: Language, secrets: Secrets) -> list[Json]:
    return [
        {"node": each.node, "message": secrets.mask(each.what.render(language))}
        for each in faults[:_MOST_FAULTS]
    ]


def graph_routes(
    settings: JsonFile[Settings], graphs: Graphs, node_types: NodeTypes
) -> list[web.RouteDef]:
    def described(request: web.Request, entry: Entry) -> Json:
        language = language_of(request, settings.value)
        graph = entry.plan and entry.plan.graph
        return {
            "name": entry.name,
            "description": graph.description(language) if graph else "",
            "bundled": entry.bundled,
            "error": entry.problem and entry.problem.text.render(language),
        }

    async def every(request: web.Request) -> web.Response:
        entries = await graphs.entries()
        return web.json_response([described(request, entry) for entry in entries])

    async def list_types(request: web.Request) -> web.Response:
        types = await node_types.current()
        return web.json_response(list(map(_node_type, types.values())))

    async def read(request: web.Request) -> web.Response:
        entry = await graphs.find(request.match_info["name"])
        if entry.data is None and entry.problem:
            raise entry.problem.with_traceback(None)
        headers = {"ETag": f'"{entry.stamp}"'}
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return web.Response(status=304, headers=headers)
        return web.json_response(entry.data, headers=headers)

    async def save(request: web.Request) -> web.Response:
        is_new = request.headers.get("If-None-Match") == "*"
        seen = "" if is_new else request.headers.get("If-Match")
        name, source = request.match_info["name"], await text_of(request)
        entry = await graphs.save(name, source, seen and seen.strip('"'))
        return web.json_response(described(request, entry), headers={"ETag": f'"{entry.stamp}"'})

    return [
        web.get("/api/graphs", every),
        web.get("/api/graphs/nodes", list_types),
        web.get("/api/graphs/{name}", read),
        web.post("/api/graphs/{name}", save),
    ]


def task_routes(
    settings: JsonFile[Settings], db: Database, runs: Runs, launcher: Launcher
) -> list[web.RouteDef]:

    async def named(request: web.Request) -> Run:
        return await runs.find(request.match_info["id"], None)

    async def carried_out(change: Change, run: Run) -> web.Response:
        await db.commit(change)
        return web.json_response(_described(await runs.find(run.id, None)))

    async def start(request: web.Request) -> web.Response:
        body, change = await body_of(request, _Start, settings.value.limits.bounds), Change()
        run = await launcher.start(change, THE_OWNER, body.graph_name, body.inputs, body.task_name)
        await db.commit(change)
        return web.json_response({"task_id": run.id})

    async def every(request: web.Request) -> web.Response:
        return web.json_response(list(map(_described, await runs.listing(None, most=_MOST_RUNS))))

    async def state(request: web.Request) -> web.Response:
        run = await named(request)
        nodes = {node: _node(record) for node, record in (await runs.nodes(run)).items()}
        more = {"outputs": await runs.outputs(run), "outdated": await runs.is_outdated(run)}
        return web.json_response(_described(run) | {"nodes": nodes} | more)

    async def values(request: web.Request) -> web.Response:
        inputs, outputs = await runs.values(await named(request), request.match_info["node"])
        return web.json_response({"inputs": inputs, "outputs": outputs})

    async def log(request: web.Request) -> web.Response:
        lines = await runs.log(await named(request), request.query.get("node"))
        return web.json_response(list(map(dataclasses.asdict, lines)))

    async def submit(request: web.Request) -> web.Response:
        run, change = await named(request), Change()
        body = await body_of(request, _Submission, settings.value.limits.bounds)
        if body.question is None:
            await runs.inject(change, THE_OWNER, run, body.node_id, body.content)
        else:
            await runs.reply(change, THE_OWNER, run, body.node_id, body.content, body.question)
        return await carried_out(change, run)

    async def reset(request: web.Request) -> web.Response:
        run, change = await named(request), Change()
        node = await runs.node_named(run, request.match_info["node"])
        failed = (await runs.nodes(run))[node].state is State.ERROR
        await (runs.retry if failed else runs.rollback)(change, THE_OWNER, run, node)
        return await carried_out(change, run)

    async def stop(request: web.Request) -> web.Response:
        run, change = await named(request), Change()
        await runs.cancel(change, THE_OWNER, run)
        return await carried_out(change, run)

    return [
        web.post("/api/tasks/run", start),
        web.get("/api/tasks", every),
        web.get("/api/tasks/{id}/state", state),
        web.get("/api/tasks/{id}/log", log),
        web.post("/api/tasks/{id}/submit", submit),
        web.get("/api/tasks/{id}/nodes/{node:[^/]+}", values),
        web.post("/api/tasks/{id}/nodes/{node:[^/]+}/reset", reset),
        web.post("/api/tasks/{id}/stop", stop),
    ]


def _node_type(kind: NodeType) -> Json:
    return kind.schema.model_dump(by_alias=True) | {"takes_instructions": kind.takes_messages}


def _described(run: Run) -> Json:
    return {
        "id": run.id,
        "title": run.title,
        "graph_name": run.graph,
        "state": run.state,
        "conversation": run.conversation.key,
        "created": run.created,
        "ended": run.ended,
    }


def _node(record: NodeRecord) -> Json:
    shown: Json = {"state": record.state, "seconds": record.seconds, "tokens": record.tokens}
    if record.state is State.ERROR:
        shown["error"] = record.error
    if record.state is State.WAITING and record.question:
        shown["question"] = dataclasses.asdict(record.question)
    return shown

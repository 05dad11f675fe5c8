"""The routes of graphs and their runs. Whoever calls them is the owner."""

import dataclasses
from typing import Any

from aiohttp import web
from pydantic import Field

from bot.access.chats import Chats
from bot.admin.handlers import body_of, delete, get, language_of, post, said, text_of
from bot.market.installs import Installs
from bot.market.kinds import Kind
from bot.run_reports.cards import starter_of
from bot.run_reports.reports import Reports
from core.base.messages import Json
from core.config.schema import Section
from core.harness.definition.graph import Edge
from core.harness.definition.library import Entry, Graphs
from core.harness.node_types.registry import NodeTypes
from core.harness.runs.operations import Runs
from core.harness.runs.records import THE_OWNER, NodeRecord, Run, State
from core.store.database import Change, Database

_MOST_RUNS = 200


class _Start(Section):
    graph_name: str
    inputs: dict[str, Any] = Field(default_factory=dict)
    task_name: str = ""


class _Submission(Section):
    node_id: str
    content: str
    question: int | None = None  # With its number, `content` answers that asking or nothing.
    attempt: int | None = Field(None, ge=1)


class _Reset(Section):
    attempt: int | None = Field(None, ge=1)
    retry: bool = False
    mended: bool = False


def graph_routes(graphs: Graphs, node_types: NodeTypes, installs: Installs) -> list[web.RouteDef]:
    async def every(request: web.Request) -> list[Json]:
        return [_entry(request, entry) for entry in await graphs.entries()]

    async def list_types(request: web.Request) -> list[Json]:
        return [
            kind.schema.with_common().model_dump(by_alias=True)
            | {"takes_instructions": kind.takes_messages}
            for kind in (await node_types.current()).values()
        ]

    async def read(request: web.Request) -> web.Response:
        entry = await graphs.find(request.match_info["name"])
        if entry.data is None and entry.problem:
            raise entry.problem.with_traceback(None)
        headers = {"ETag": f'"{entry.stamp}"', "PurrCat-Bundled": str(entry.bundled).lower()}
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return web.Response(status=304, headers=headers)
        return web.json_response(entry.data, headers=headers)

    async def save(request: web.Request) -> web.Response:
        is_new = request.headers.get("If-None-Match") == "*"
        seen = "" if is_new else request.headers.get("If-Match")
        name, source = request.match_info["name"], await text_of(request)
        entry = await graphs.save(name, source, seen and seen.strip('"'))
        return web.json_response(_entry(request, entry), headers={"ETag": f'"{entry.stamp}"'})

    async def remove(request: web.Request) -> Json:
        entry = await graphs.find(request.match_info["name"])
        installer = await installs.installer()
        outcome = await installer.uninstall(Kind.GRAPH, entry.name, THE_OWNER.signature)
        return {"message": said(request, outcome.post.text)}

    return [
        get("/api/graphs", every),
        get("/api/graphs/nodes", list_types),
        get("/api/graphs/{name}", read),
        post("/api/graphs/{name}", save),
        delete("/api/graphs/{name}", remove),
    ]


def task_routes(db: Database, runs: Runs, reports: Reports, chats: Chats) -> list[web.RouteDef]:
    def described(run: Run) -> Json:
        return _described(run) | {"chat_name": chats.title_of(run.space)}

    async def named(request: web.Request) -> Run:
        return await runs.find(request.match_info["id"], None)

    async def named_node(request: web.Request) -> tuple[Run, str]:
        run = await named(request)
        return run, await runs.node_named(run, request.match_info["node"])

    async def carried_out(change: Change, run: Run) -> Json:
        await db.commit(change)
        return described(await runs.find(run.id, None))

    async def start(request: web.Request) -> Json:
        body, change = await body_of(request, _Start), Change()
        title = body.task_name
        run = await runs.start(change, THE_OWNER, body.graph_name, body.inputs, title=title)
        reports.started(change, run)
        await db.commit(change)
        return {"task_id": run.id}

    async def every(request: web.Request) -> list[Json]:
        return list(map(described, await runs.listing(None, most=_MOST_RUNS)))

    async def state(request: web.Request) -> Json:
        run = await named(request)
        nodes = {node: _node(record) for node, record in (await runs.nodes(run)).items()}
        more: Json = {"outputs": await runs.outputs(run), "outdated": await runs.is_outdated(run)}
        if run.state is State.COMPLETED and not more["outputs"]:
            more["skipped_by"] = _outputs_of(await runs.skipped_by(run))
        return described(run) | {"nodes": nodes} | more

    async def values(request: web.Request) -> Json:
        run, node = await named_node(request)
        inputs, outputs = await runs.values(run, node)
        empty = [] if outputs else await runs.skipped_by(run, node)
        return {"inputs": inputs, "outputs": outputs} | (
            {"skipped_by": _outputs_of(empty)} if empty else {}
        )

    async def mends(request: web.Request) -> Json:
        return dataclasses.asdict(await runs.mends(*await named_node(request)))

    async def children(request: web.Request) -> list[Json]:
        run, node = await named_node(request)
        return list(map(described, await runs.children(run, node, (await runs.nodes(run))[node])))

    async def log(request: web.Request) -> list[Json]:
        lines = await runs.log(await named(request), request.query.get("node"))
        return list(map(dataclasses.asdict, lines))

    async def submit(request: web.Request) -> Json:
        run, change = await named(request), Change()
        body = await body_of(request, _Submission)
        if body.question is None:
            await runs.inject(change, THE_OWNER, run, body.node_id, body.content, body.attempt)
        else:
            await runs.reply(change, THE_OWNER, run, body.node_id, body.content, body.question)
        return await carried_out(change, run)

    async def reset(request: web.Request) -> Json:
        (run, node), change = await named_node(request), Change()
        body = await body_of(request, _Reset) if request.body_exists else _Reset(attempt=None)
        failed = (await runs.nodes(run))[node].state is State.ERROR
        if body.retry or (failed and not body.mended):
            await runs.retry(change, THE_OWNER, run, node, body.attempt)
        else:
            await runs.rollback(change, THE_OWNER, run, node, body.attempt, mended=body.mended)
        return await carried_out(change, run)

    async def stop(request: web.Request) -> Json:
        run, change = await named(request), Change()
        await runs.cancel(change, THE_OWNER, run)
        return await carried_out(change, run)

    return [
        post("/api/tasks/run", start),
        get("/api/tasks", every),
        get("/api/tasks/{id}/state", state),
        get("/api/tasks/{id}/log", log),
        post("/api/tasks/{id}/submit", submit),
        get("/api/tasks/{id}/nodes/{node:[^/]+}", values),
        get("/api/tasks/{id}/nodes/{node:[^/]+}/children", children),
        get("/api/tasks/{id}/nodes/{node:[^/]+}/mends", mends),
        post("/api/tasks/{id}/nodes/{node:[^/]+}/reset", reset),
        post("/api/tasks/{id}/stop", stop),
    ]


def _entry(request: web.Request, entry: Entry) -> Json:
    return {
        "name": entry.name,
        "description": entry.plan.graph.description(language_of(request)) if entry.plan else "",
        "bundled": entry.bundled,
        "error": entry.problem and said(request, entry.problem.text),
    }


def _described(run: Run) -> Json:
    parent = run.parent
    return {
        "id": run.id,
        "title": run.title,
        "graph_name": run.graph,
        "state": run.state,
        "conversation": run.conversation.key,
        "attempt": run.attempt,
        "starter": starter_of(run),
        "created": run.created,
        "ended": run.ended,
        "error": run.error,
        "parent": parent and {"id": parent.run, "node": parent.node, "index": parent.position},
    }


def _outputs_of(edges: list[Edge]) -> list[Json]:
    ends = dict.fromkeys((edge.source, edge.source_port) for edge in edges)
    return [{"node": node, "port": port} for node, port in ends]


def _node(record: NodeRecord) -> Json:
    shown: Json = {"state": record.state, "seconds": record.seconds, "tokens": record.tokens}
    sometimes = ("error", "note", "wakes", "retried")
    shown |= {name: value for name in sometimes if (value := getattr(record, name))}
    if children := record.children:
        counts = {name: getattr(children, name) for name in ("total", "done", "failed")}
        shown["children"] = {"graph_name": children.graph, **counts}
    if record.state is State.WAITING and record.question:
        shown["question"] = dataclasses.asdict(record.question)
    return shown

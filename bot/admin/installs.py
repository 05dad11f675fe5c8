"""The routes under `/api/tools`: installs, the markets and rescans."""

import functools
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from aiohttp import web
from aiohttp.typedefs import Handler

from bot.admin.errors import ApiError, body_of
from bot.delivery.routing import Replies
from bot.market.installs import Installs
from bot.market.kinds import COMMAND_LINE_HEADER, Kind, NotFound, Unreachable, checked_kind
from bot.market.requirements import install_command
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.files import JsonFile
from core.config.schema import Section
from core.config.settings import Settings
from core.tools.mcp.config import McpConfig
from core.tools.mcp.servers import McpServers
from core.tools.skills import Skills

if TYPE_CHECKING:
    from bot.market.installer import Outcome


class _Install(Section):
    source: str = ""
    sensor: dict[str, Any] | None = None


class _Uninstall(Section):
    kind: str
    name: str


def routes(
    settings: JsonFile[Settings],
    replies: Replies,
    installs: Installs,
    skills: Skills,
    mcp: McpServers,
    mcp_file: JsonFile[McpConfig],
) -> list[web.RouteDef]:
    def said(text: Text | str) -> str:
        return replies.rendered(text)

    def described(outcome: "Outcome") -> Json:
        record = outcome.record
        return {
            "status": outcome.action,
            "kind": record.kind,
            "name": record.name,
            "source": record.origin.source,
            "sha256": record.sha256,
            "message": said(outcome.post.text),
            "warnings": list(map(said, outcome.warnings)),
            "missing": [
                {"type": each.type, "id": each.id, "command": install_command(each)}
                for each in outcome.advice.missing
            ],
        }

    async def install(kind: Kind, request: web.Request) -> Json:
        body = await body_of(request, _Install, settings.value.limits.bounds)
        entry = body.sensor if kind is Kind.SENSOR and not body.source else None
        if not (entry or body.source):
            raise Problem(Text("installs.no_source"))
        installer = await installs.installer()
        staged = await (
            installer.stage_entry(entry) if entry else installer.stage(kind, body.source)
        )
        enable = bool(entry and entry.get("enabled") is True)
        return described(await installer.install(staged, _caller(request), enable=enable))

    async def uninstall(request: web.Request) -> Json:
        body = await body_of(request, _Uninstall, settings.value.limits.bounds)
        installer = await installs.installer()
        kind = checked_kind(body.kind)
        return described(await installer.uninstall(kind, body.name, _caller(request)))

    async def market(request: web.Request) -> Json:
        installer, query = await installs.installer(), request.query.get("query", "")
        from bot.market.catalogue import browse

        found = await browse(installer, settings.value, query)
        entries = [
            {"kind": item.kind, "name": item.name, "description": item.description}
            | {"state": item.state, "sha256": item.record and item.record.sha256}
            for item in found.items
        ]
        return {"entries": entries, "errors": {k: said(why) for k, why in found.faults.items()}}

    async def refresh_skills(request: web.Request) -> Json:
        await skills.refresh()
        errors = {folder: said(fault) for folder, fault in skills.faults.items()}
        return {"skills": list(await skills.current()), "errors": errors}

    async def refresh_servers(request: web.Request) -> Json:
        await mcp.relist()
        if problem := mcp_file.problem:
            raise Problem(problem)
        return {"servers": [server.name for server in mcp.states()]}

    return [
        *(web.post(kind.route, _as_json(functools.partial(install, kind))) for kind in Kind),
        web.post("/api/tools/uninstall", _as_json(uninstall)),
        web.get("/api/tools/market", _as_json(market)),
        web.post("/api/tools/skills/refresh", _as_json(refresh_skills)),
        web.post("/api/tools/mcp/refresh", _as_json(refresh_servers)),
    ]


def _caller(request: web.Request) -> str:
    return "command line" if COMMAND_LINE_HEADER in request.headers else "admin API"


def _as_json(work: Callable[[web.Request], Awaitable[Json]]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        try:
            return web.json_response(await work(request))
        except NotFound as problem:
            raise ApiError(404, "not_found", problem.text) from None
        except Unreachable as problem:
            raise ApiError(424, "source_failed", problem.text) from None

    return handle

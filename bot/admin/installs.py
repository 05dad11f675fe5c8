"""The routes under `/api/tools`: installs, the markets and rescans."""

import functools
from typing import TYPE_CHECKING, Any

from aiohttp import web

from bot.admin.handlers import SETTINGS, body_of, get, post, said
from bot.market.installs import Installs
from bot.market.kinds import COMMAND_LINE_HEADER, Kind, checked_kind
from bot.market.requirements import install_command
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.files import JsonFile
from core.config.schema import Section
from core.paradigm.format import Dependency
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
    installs: Installs, skills: Skills, mcp: McpServers, mcp_file: JsonFile[McpConfig]
) -> list[web.RouteDef]:
    async def install(kind: Kind, request: web.Request) -> Json:
        body = await body_of(request, _Install)
        entry = body.sensor if kind is Kind.SENSOR and not body.source else None
        if not (entry or body.source):
            raise Problem(Text("installs.no_source"))
        installer = await installs.installer()
        staged = await (
            installer.stage_entry(entry) if entry else installer.stage(kind, body.source)
        )
        enable = bool(entry and entry.get("enabled") is True)
        return _described(request, await installer.install(staged, _caller(request), enable=enable))

    async def uninstall(request: web.Request) -> Json:
        body = await body_of(request, _Uninstall)
        installer = await installs.installer()
        kind = checked_kind(body.kind)
        return _described(request, await installer.uninstall(kind, body.name, _caller(request)))

    async def market(request: web.Request) -> Json:
        installer, query = await installs.installer(), request.query.get("query", "")
        from bot.market.catalogue import browse

        found = await browse(installer, request.app[SETTINGS].value, query)
        entries = [
            {"kind": item.kind, "name": item.name, "description": item.description}
            | {"state": item.state, "sha256": item.record and item.record.sha256}
            for item in found.items
        ]
        errors = {kind: said(request, why) for kind, why in found.faults.items()}
        return {"entries": entries, "errors": errors}

    async def refresh_skills(request: web.Request) -> Json:
        await skills.refresh()
        errors = {folder: said(request, fault) for folder, fault in skills.faults.items()}
        return {"skills": list(await skills.current()), "errors": errors}

    async def refresh_servers(request: web.Request) -> Json:
        await mcp.relist()
        if problem := mcp_file.problem:
            raise Problem(problem)
        return {"servers": [server.name for server in mcp.states()]}

    return [
        *(post(kind.route, functools.partial(install, kind)) for kind in Kind),
        post("/api/tools/uninstall", uninstall),
        get("/api/tools/market", market),
        post("/api/tools/skills/refresh", refresh_skills),
        post("/api/tools/mcp/refresh", refresh_servers),
    ]


def _caller(request: web.Request) -> str:
    return "command line" if COMMAND_LINE_HEADER in request.headers else "admin API"


def _described(request: web.Request, outcome: "Outcome") -> Json:
    return {
        "status": outcome.action,
        "kind": outcome.record.kind,
        "name": outcome.record.name,
        "source": outcome.record.origin.source,
        "sha256": outcome.record.sha256,
        "message": said(request, outcome.post.text),
        "warnings": [said(request, each) for each in outcome.warnings],
        "missing": list(map(missing, outcome.advice.missing)),
    }


def missing(dependency: Dependency) -> Json:
    return {"type": dependency.type, "id": dependency.id, "command": install_command(dependency)}

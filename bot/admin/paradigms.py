"""The routes that list, read, save and switch paradigms."""

from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from bot.admin.errors import ApiError, body_of
from bot.market.requirements import install_command
from bot.operations.switching import ParadigmSwitcher
from core.base.chat import inline
from core.base.messages import Json
from core.base.texts import Text
from core.config.files import JsonFile
from core.config.schema import Section
from core.config.settings import Settings
from core.paradigm.library import Entry, Paradigms
from core.store.database import Change, Database
from core.store.sessions import Sessions


class _Content(Section):
    content: str


class _Choice(Section):
    paradigm: str


def routes(
    settings: JsonFile[Settings],
    db: Database,
    sessions: Sessions,
    paradigms: Paradigms,
    switcher: ParadigmSwitcher,
) -> list[web.RouteDef]:
    def described(entry: Entry) -> Json:
        language, version = settings.value.language, entry.version
        return {
            "name": entry.name,
            "description": version.paradigm.described(language) if version else "",
            "bundled": entry.bundled,
            "error": entry.problem and entry.problem.render(language),
            "warnings": [each.render(language) for each in version.warnings] if version else [],
        }

    async def every(request: web.Request) -> list[Json]:
        return [described(entry) for entry in await paradigms.entries()]

    async def read(request: web.Request) -> Json:
        entry = await paradigms.find(request.match_info["name"])
        return described(entry) | {"content": entry.version.source if entry.version else ""}

    async def save(request: web.Request) -> Json:
        body = await body_of(request, _Content, settings.value.limits.bounds)
        return described(await paradigms.save(request.match_info["name"], body.content))

    async def switch(request: web.Request) -> Json:
        wanted = request.match_info["session_id"]
        if not (session := await sessions.get(wanted)):
            raise ApiError(404, "not_found", Text("paradigms.no_session", id=inline(wanted)))
        body = await body_of(request, _Choice, settings.value.limits.bounds)
        done = await switcher.switch(change := Change(), session, body.paradigm)
        await db.commit(change)
        missing = [
            {"type": each.type, "id": each.id, "command": install_command(each)}
            for each in done.missing
        ]
        return {"id": session.id, "paradigm": done.name, "missing": missing}

    return [
        web.get("/api/paradigms", _as_json(every)),
        web.get("/api/paradigms/{name}", _as_json(read)),
        web.post("/api/paradigms/{name}", _as_json(save)),
        web.post("/api/sessions/{session_id}/paradigm", _as_json(switch)),
    ]


def _as_json(work: Callable[[web.Request], Awaitable[object]]) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        return web.json_response(await work(request))

    return handle

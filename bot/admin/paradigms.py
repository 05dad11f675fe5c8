"""The routes that list, read, save and switch paradigms."""

from aiohttp import web

from bot.admin.handlers import ApiError, body_of, get, language_of, post, said
from bot.admin.installs import missing
from bot.operations.switching import ParadigmSwitcher
from core.base.chat import inline
from core.base.messages import Json
from core.base.texts import Text
from core.config.schema import Section
from core.paradigm.library import Entry, Paradigms
from core.store.database import Change, Database
from core.store.sessions import Sessions


class _Content(Section):
    content: str


class _Choice(Section):
    paradigm: str


def routes(
    db: Database, sessions: Sessions, paradigms: Paradigms, switcher: ParadigmSwitcher
) -> list[web.RouteDef]:
    async def every(request: web.Request) -> list[Json]:
        return [_described(request, entry) for entry in await paradigms.entries()]

    async def read(request: web.Request) -> Json:
        entry = await paradigms.find(request.match_info["name"])
        content = entry.version.source if entry.version else ""
        return _described(request, entry) | {"content": content}

    async def save(request: web.Request) -> Json:
        body = await body_of(request, _Content)
        return _described(request, await paradigms.save(request.match_info["name"], body.content))

    async def switch(request: web.Request) -> Json:
        wanted = request.match_info["session_id"]
        if not (session := await sessions.get(wanted)):
            raise ApiError(404, "not_found", Text("paradigms.no_session", id=inline(wanted)))
        body = await body_of(request, _Choice)
        done = await switcher.switch(change := Change(), session, body.paradigm)
        await db.commit(change)
        lacking = list(map(missing, done.missing))
        return {"id": session.id, "paradigm": done.name, "missing": lacking}

    return [
        get("/api/paradigms", every),
        get("/api/paradigms/{name}", read),
        post("/api/paradigms/{name}", save),
        post("/api/sessions/{session_id}/paradigm", switch),
    ]


def _described(request: web.Request, entry: Entry) -> Json:
    version = entry.version
    return {
        "name": entry.name,
        "description": version.paradigm.described(language_of(request)) if version else "",
        "bundled": entry.bundled,
        "error": entry.problem and said(request, entry.problem),
        "warnings": [said(request, each) for each in version.warnings] if version else [],
    }

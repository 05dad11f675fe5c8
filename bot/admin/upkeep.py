"""The routes that reload the configuration and show the audit record."""

import dataclasses
from typing import Annotated

from aiohttp import web
from pydantic import Field

from bot.operations.reloading import Reloader
from core.config.document import Document
from core.config.files import JsonFile
from core.config.schema import Section, validate
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.store.audit import decisions
from core.store.database import Database


class _Page(Section):
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    before: Annotated[int, Field(ge=1, le=2**62)] | None = None
    q: Annotated[str, Field(max_length=200)] = ""


def routes(
    settings: JsonFile[Settings], secrets: Secrets, db: Database, reloader: Reloader
) -> list[web.RouteDef]:
    async def reload(request: web.Request) -> web.Response:
        done, language = await reloader.reload(), settings.value.language
        faults = [secrets.mask(each.render(language)) for each in done.faults]
        return web.json_response({"files": done.files, "counts": done.counts, "faults": faults})

    async def audit(request: web.Request) -> web.Response:
        page = validate(Document("query", "", dict(request.query)), _Page)[0]
        found = await decisions(db, page.limit, page.q, page.before)
        return web.json_response(
            [dataclasses.asdict(e) | {"detail": secrets.mask(e.detail)} for e in found]
        )

    return [web.post("/api/config/reload", reload), web.get("/api/audit", audit)]

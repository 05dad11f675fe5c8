"""The routes that show the service and its audit record, and reload it."""

import dataclasses
import time
from typing import Annotated

from aiohttp import web
from pydantic import Field

from bot import bundled
from bot.access.chats import Chats
from bot.admin.handlers import SETTINGS, get, post, said
from bot.delivery.sender import Sender
from bot.operations.reloading import Reloader
from bot.sensor_host.supervisor import Supervisor
from core.agent.agent import Agent
from core.base.conversation import PEOPLES_CHATS
from core.base.messages import Json
from core.config.document import Document
from core.config.schema import Section, validate
from core.store.audit import decisions
from core.store.database import Database
from core.store.sessions import Sessions
from core.store.usage import Ledger, Scope


class _Page(Section):
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    before: Annotated[int, Field(ge=1, le=2**62)] | None = None
    q: Annotated[str, Field(max_length=200)] = ""


def routes(
    ledger: Ledger,
    sessions: Sessions,
    agent: Agent,
    sender: Sender,
    supervisor: Supervisor,
    db: Database,
    reloader: Reloader,
    chats: Chats,
) -> list[web.RouteDef]:
    started = time.time()

    async def status(request: web.Request) -> Json:
        used = await ledger.totals(Scope())
        counts = {name: getattr(used, name) for name in ("calls", "prompt", "cached", "output")}
        return {
            "version": bundled.VERSION,
            "uptime_seconds": round(time.time() - started),
            "sensors": [dataclasses.asdict(each) for each in supervisor.states()],
            "queues": {"inbox": agent.waiting(), "outbox": sender.waiting()},
            "turns": {"running": len(agent.running()), "ended": agent.turns_ended},
            "tokens": counts | {"cached_share": round(used.cached_share, 4)},
        }

    async def list_sessions(request: web.Request) -> list[Json]:
        return [
            {
                "id": session.id,
                "title": session.title,
                "paradigm": session.paradigm_in_use(request.app[SETTINGS].value) or "default",
                "active": active,
                "conversation": session.conversation.key,
                "chat_name": chats.title_of(session.space),
            }
            for session, active in await sessions.every()
            if isinstance(session.conversation, PEOPLES_CHATS)
        ]

    async def reload_sensors(request: web.Request) -> Json:
        await supervisor.reload()
        return {"sensors": [dataclasses.asdict(each) for each in supervisor.states()]}

    async def reload(request: web.Request) -> Json:
        done = await reloader.reload()
        faults = [said(request, each) for each in done.faults]
        return {"files": done.files, "counts": done.counts, "faults": faults}

    async def audit(request: web.Request) -> list[Json]:
        page = validate(Document("query", "", dict(request.query)), _Page)[0]
        found = await decisions(db, page.limit, page.q, page.before)
        return [dataclasses.asdict(each) | {"detail": said(request, each.detail)} for each in found]

    return [
        get("/api/status", status),
        get("/api/sessions", list_sessions),
        get("/api/audit", audit),
        post("/api/config/reload", reload),
        post("/api/config/sensor/reload", reload_sensors),
    ]

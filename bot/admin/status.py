"""The routes that show the service and reload its sensors."""

import dataclasses
import time

from aiohttp import web

from bot import bundled
from bot.commands.parts import Parts
from core.base.conversation import PEOPLES_CHATS


def routes(parts: Parts) -> list[web.RouteDef]:
    async def status(request: web.Request) -> web.Response:
        used = await parts.ledger.totals()
        return web.json_response(
            {
                "version": bundled.VERSION,
                "uptime_seconds": round(time.time() - parts.started),
                "sensors": [dataclasses.asdict(each) for each in parts.supervisor.states()],
                "queues": {"inbox": parts.agent.waiting(), "outbox": parts.sender.waiting()},
                "turns": {"running": len(parts.agent.running()), "ended": parts.agent.turns_ended},
                "tokens": dataclasses.asdict(used) | {"cached_share": round(used.cached_share, 4)},
            }
        )

    async def sessions(request: web.Request) -> web.Response:
        return web.json_response(
            [
                {
                    "id": session.id,
                    "title": session.title,
                    "paradigm": session.paradigm or "default",
                    "active": active,
                    "conversation": session.conversation.key,
                }
                for session, active in await parts.sessions.every()
                if isinstance(session.conversation, PEOPLES_CHATS)
            ]
        )

    async def reload_sensors(request: web.Request) -> web.Response:
        await parts.supervisor.reload()
        states = [dataclasses.asdict(each) for each in parts.supervisor.states()]
        return web.json_response({"sensors": states})

    return [
        web.get("/api/status", status),
        web.get("/api/sessions", sessions),
        web.post("/api/config/sensor/reload", reload_sensors),
    ]

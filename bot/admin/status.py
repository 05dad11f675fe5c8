"""The routes that show the service and reload its sensors."""

import dataclasses
import time

from aiohttp import web

from bot import bundled
from bot.delivery.sender import Sender
from bot.sensor_host.supervisor import Supervisor
from core.agent.agent import Agent
from core.base.conversation import PEOPLES_CHATS
from core.store.sessions import Sessions
from core.store.usage import Ledger


def routes(
    ledger: Ledger, sessions: Sessions, agent: Agent, sender: Sender, supervisor: Supervisor
) -> list[web.RouteDef]:
    started = time.time()

    async def status(request: web.Request) -> web.Response:
        used = await ledger.totals()
        return web.json_response(
            {
                "version": bundled.VERSION,
                "uptime_seconds": round(time.time() - started),
                "sensors": [dataclasses.asdict(each) for each in supervisor.states()],
                "queues": {"inbox": agent.waiting(), "outbox": sender.waiting()},
                "turns": {"running": len(agent.running()), "ended": agent.turns_ended},
                "tokens": dataclasses.asdict(used) | {"cached_share": round(used.cached_share, 4)},
            }
        )

    async def list_sessions(request: web.Request) -> web.Response:
        return web.json_response(
            [
                {
                    "id": session.id,
                    "title": session.title,
                    "paradigm": session.paradigm or "default",
                    "active": active,
                    "conversation": session.conversation.key,
                }
                for session, active in await sessions.every()
                if isinstance(session.conversation, PEOPLES_CHATS)
            ]
        )

    async def reload_sensors(request: web.Request) -> web.Response:
        await supervisor.reload()
        states = [dataclasses.asdict(each) for each in supervisor.states()]
        return web.json_response({"sensors": states})

    return [
        web.get("/api/status", status),
        web.get("/api/sessions", list_sessions),
        web.post("/api/config/sensor/reload", reload_sensors),
    ]

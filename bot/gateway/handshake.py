"""Answers what a sensor asks about the service, and records what it says of itself."""

from dataclasses import dataclass

from bot import bundled
from bot.access.pairing import Pairing
from bot.access.people import Access
from bot.commands.framework import Commands
from bot.commands.runs.words import naming
from bot.delivery.notices import Notices
from bot.sensor_protocol.connection import Link
from bot.sensor_protocol.messages import Status, WithMeta
from core.base.messages import Json
from core.base.rights import Role
from core.config.files import JsonFile
from core.config.settings import Settings
from core.paradigm.library import DEFAULT, Paradigms
from core.requests.requests import Requests
from core.store.sessions import Sessions


@dataclass(frozen=True)
class Handshake:
    settings: JsonFile[Settings]
    access: Access
    pairing: Pairing
    sessions: Sessions
    paradigms: Paradigms
    commands: Commands
    notices: Notices
    requests: Requests

    async def initialize(self, link: Link, params: object) -> Json:
        """`initialize`: give the language, the limits and the menu of commands."""
        link.default_chat = WithMeta.model_validate(params).meta.default_chat
        settings = self.settings.value
        limits = {"message_bytes", "file_bytes", "line_bytes"}
        menu = [
            {"name": each.name, "args": each.args, "about": each.about.render(settings.language)}
            | {"owners_only": each.role is Role.OWNER}
            for each in self.commands.by_name.values()
        ]
        return {
            "protocolVersion": 1,
            "agentCapabilities": {
                "loadSession": False,
                "promptCapabilities": {"image": True, "audio": True, "embeddedContext": True},
            },
            "agentInfo": {"name": "purrcat-bot", "version": bundled.VERSION},
            "_meta": {
                "purrcat.language": settings.language,
                "purrcat.timezone": settings.timezone,
                "purrcat.limits": settings.limits.model_dump(include=limits),
                "purrcat.commands": menu,
            },
        }

    async def new_session(self, link: Link, params: object) -> Json:
        """`session/new`: give the paradigms, as modes."""
        who = self.access.identify(link.sensor, WithMeta.model_validate(params).meta.origin)
        session = await self.sessions.active(who.conversation)
        usual = self.settings.value.chat(who.space).paradigm or DEFAULT
        modes = {
            "currentModeId": (session and session.paradigm) or usual,
            "availableModes": [{"id": name, "name": name} for name in self.paradigms.names()],
        }
        meta = {"purrcat.follow_active": True}
        return {"sessionId": link.session_id, "modes": modes, "_meta": meta}

    async def standing(self, link: Link, params: object) -> Json:
        """`_purrcat/standing`: say whether a sender is known, before their files are fetched."""
        await self.settings.current()
        who = self.access.identify(link.sensor, WithMeta.model_validate(params).meta.origin)
        is_known = who.role is not Role.STRANGER
        asked = {"asked": True} if not is_known and naming(self.requests, who) else {}
        return {"known": is_known, "pairing": await self.pairing.is_open()} | asked

    async def status(self, link: Link, params: object) -> Json:
        """`_purrcat/status`: record how the sensor's own connection is."""
        status = Status.model_validate(params)
        if link.state != "closed":
            link.state, link.detail = status.state, status.detail
        if link.state == "connected" and "direct" in link.sensor.can:
            await self.notices.release()
        return {}

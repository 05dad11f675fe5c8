"""The HTTP server: its token, its errors and its list of routes."""

import errno
import hmac
import logging
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

from bot.admin import editor, graphs, installs, paradigms, status, upkeep
from bot.admin.errors import ApiError, error_response, status_of
from bot.admin.terminal import Terminals
from bot.gateway.protocol import Protocol
from bot.parts import Parts
from core.texts import Problem, Text

log = logging.getLogger(__name__)

_OPEN = ("/healthz",)


class AdminServer:
    def __init__(self, parts: Parts, protocol: Protocol) -> None:
        limits = parts.settings.value.limits
        self.ready = False
        self.terminals = Terminals(protocol, limits.line_bytes)
        self.terminal_token = parts.secrets.add(secrets.token_urlsafe(24))
        self._parts = parts
        self.app = web.Application(middlewares=[self._guard], client_max_size=limits.line_bytes)
        self.app.add_routes(
            [
                web.get("/healthz", self._health),
                web.get("/api/chat", self.terminals.handle),
                *status.routes(parts),
                *paradigms.routes(parts),
                *graphs.graph_routes(parts),
                *graphs.task_routes(parts),
                *installs.routes(parts),
                *upkeep.routes(parts),
                *editor.routes(parts),
            ]
        )
        self._runner = web.AppRunner(self.app, access_log=None, shutdown_timeout=1)

    async def listen(self, host: str, port: int) -> str:
        """The address at which this machine reaches it."""
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, host, port).start()
        except (OSError, UnicodeError) as error:
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                raise Problem(Text("service.port_in_use", host=host, port=port)) from None
            raise Problem(
                Text("service.cannot_listen", host=host, port=port, cause=error)
            ) from None
        host, port = self._runner.addresses[0][:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    async def close(self) -> None:
        self.ready = False
        await self.terminals.close()
        await self._runner.cleanup()

    async def _health(self, request: web.Request) -> web.Response:
        return web.json_response({"ok": True})

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        settings = await self._parts.settings.current()
        try:
            if request.path not in _OPEN:
                self._authenticate(request, settings.admin.token)
            if not self.ready:
                raise ApiError(503, "not_ready", Text("service.not_ready"))
            return await handler(request)
        except web.HTTPError as error:
            code = error.reason.lower().replace(" ", "_")
            return error_response(error.status, code, error.text or error.reason)
        except Problem as problem:
            answer = *status_of(problem), problem.text
        except Exception:
            log.exception("%s %s failed", request.method, request.path)
            answer = 500, "internal", Text("service.internal")
        message = self._parts.secrets.mask(answer[2].render(settings.language))
        return error_response(answer[0], answer[1], message)

    def _authenticate(self, request: web.Request, token: str) -> None:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        raw = given.strip().encode(errors="replace") if scheme.lower() == "bearer" else b""
        if hmac.compare_digest(raw, self.terminal_token.encode()):
            return
        wanted = self._parts.secrets.resolve(token, self._parts.settings.name).encode()
        if not (wanted and hmac.compare_digest(raw, wanted)):
            raise ApiError(401, "unauthorized", Text("service.bad_token"))

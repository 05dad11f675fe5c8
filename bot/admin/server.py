"""The HTTP server: checks the token, and words the errors."""

import errno
import hmac
import logging
from collections.abc import Sequence
from secrets import token_urlsafe

from aiohttp import web
from aiohttp.typedefs import Handler

from bot.admin import editor
from bot.admin.editor_passes import CODE_SECONDS, Passes, bearer_of
from bot.admin.handlers import SECRETS, SETTINGS, ApiError, faults_of, get, post, said, status_of
from bot.admin.terminal import Terminals
from bot.gateway.rpc import Protocol
from core.base.messages import Json
from core.base.texts import Problem, Text
from core.config.files import JsonFile
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.harness.definition.plan import InvalidGraph

log = logging.getLogger(__name__)


class AdminServer:
    def __init__(
        self,
        settings: JsonFile[Settings],
        secrets: Secrets,
        protocol: Protocol,
        for_editor: Sequence[web.RouteDef],
        for_owner: Sequence[web.RouteDef],
    ) -> None:
        """The token opens every route. The editor's pass opens only those `for_editor`."""
        line_bytes = settings.value.limits.line_bytes
        self.ready = False
        self.terminals = Terminals(protocol, line_bytes)
        self.terminal_token = secrets.add(token_urlsafe(24))
        self._settings, self._secrets = settings, secrets
        self.app = web.Application(middlewares=[self._guard], client_max_size=line_bytes)
        self.app[SETTINGS], self.app[SECRETS] = settings, secrets
        self._passes = Passes(lambda: self._admin_token() or self.terminal_token)
        public = [get("/healthz", self._health), *editor.page_routes(self._passes)]
        self._open = {route.handler for route in self.app.add_routes(public)}
        self._open_to_page = {route.handler for route in self.app.add_routes(for_editor)}
        chat = get("/api/chat", self.terminals.handle)
        self.app.add_routes([chat, *for_owner, post("/api/editor/code", self._new_code)])
        self._runner = web.AppRunner(self.app, access_log=None, shutdown_timeout=1)

    async def listen(self, host: str, port: int) -> str:
        """Start serving, and return the address at which this machine reaches it."""
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, host, port).start()
        except (OSError, UnicodeError) as error:
            if getattr(error, "errno", None) == errno.EADDRINUSE:
                raise Problem(Text("service.port_in_use", host=host, port=port)) from None
            text = Text("service.cannot_listen", host=host, port=port, cause=error)
            raise Problem(text) from None
        host, port = self._runner.addresses[0][:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    async def close(self) -> None:
        self.ready = False
        await self.terminals.close()
        await self._runner.cleanup()

    async def _health(self, request: web.Request) -> Json:
        return {"ok": True}

    async def _new_code(self, request: web.Request) -> Json:
        return {"code": self._passes.new_code(), "seconds": CODE_SECONDS}

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Check the token, and answer every failure as `{"error": {"code", "message"}}`."""
        await self._settings.current()
        try:
            self._authenticate(request)
            if not self.ready:
                raise ApiError(503, "not_ready", Text("service.not_ready"))
            return await handler(request)
        except web.HTTPError as refusal:
            status, code = refusal.status, refusal.reason.lower().replace(" ", "_")
            details: Json = {"message": refusal.text or refusal.reason}
        except Problem as problem:
            (status, code), details = status_of(problem), {"message": said(request, problem.text)}
            if isinstance(problem, InvalidGraph) and problem.faults:
                details["faults"] = faults_of(request, problem.faults)
        except Exception:
            log.exception("%s %s failed", request.method, request.path)
            status, code = 500, "internal"
            details = {"message": said(request, Text("service.internal"))}
        return web.json_response({"error": {"code": code, **details}}, status=status)

    def _authenticate(self, request: web.Request) -> None:
        handler, given = request.match_info.handler, bearer_of(request)
        raw = given.encode(errors="replace")
        if handler in self._open or hmac.compare_digest(raw, self.terminal_token.encode()):
            return
        if (wanted := self._admin_token()) and hmac.compare_digest(raw, wanted.encode()):
            return
        if not self._passes.admits(given):
            raise ApiError(401, "unauthorized", Text("service.bad_token"))
        if handler not in self._open_to_page:
            raise ApiError(403, "forbidden", Text("editor.out_of_reach"))

    def _admin_token(self) -> str:
        return self._secrets.resolve(self._settings.value.admin.token, self._settings.name)

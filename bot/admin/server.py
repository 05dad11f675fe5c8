"""The HTTP server: checks the token, and words the errors."""

import errno
import hmac
import logging
from collections.abc import Sequence
from secrets import token_urlsafe

from aiohttp import web
from aiohttp.typedefs import Handler

from bot.admin import editor, graphs
from bot.admin.editor_passes import Passes, bearer_of
from bot.admin.errors import ApiError, error_response, status_of
from bot.admin.terminal import Terminals
from bot.gateway.rpc import Protocol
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
        self._passes = Passes(lambda: self._admin_token() or self.terminal_token)
        public = [web.get("/healthz", self._health), *editor.page_routes(settings, self._passes)]
        self._open = {route.handler for route in self.app.add_routes(public)}
        self._open_to_page = {route.handler for route in self.app.add_routes(for_editor)}
        chat = web.get("/api/chat", self.terminals.handle)
        self.app.add_routes([chat, *for_owner, *editor.code_routes(self._passes)])
        self._runner = web.AppRunner(self.app, access_log=None, shutdown_timeout=1)

    async def listen(self, host: str, port: int) -> str:
        """Start serving, and return the address at which this machine reaches it."""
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
        language = graphs.language_of(request, await self._settings.current())
        faults = None
        try:
            self._authenticate(request)
            if not self.ready:
                raise ApiError(503, "not_ready", Text("service.not_ready"))
            return await handler(request)
        except web.HTTPError as error:
            code = error.reason.lower().replace(" ", "_")
            return error_response(error.status, code, error.text or error.reason)
        except Problem as problem:
            answer = *status_of(problem), problem.text
            if isinstance(problem, InvalidGraph):
                faults = graphs.faults_of(problem.faults, language, self._secrets)
        except Exception:
            log.exception("%s %s failed", request.method, request.path)
            answer = 500, "internal", Text("service.internal")
        message = self._secrets.mask(answer[2].render(language))
        if faults:
            body = {"error": {"code": answer[1], "message": message, "faults": faults}}
            return web.json_response(body, status=answer[0])
        return error_response(answer[0], answer[1], message)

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

"""The SDK's own server and authorization server on loopback. Only its accounts are ours."""

import asyncio
import secrets
import socket
import time

import aiohttp
import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from starlette.responses import Response

from tests.fakes.bot import eventually


class Accounts:
    """What the SDK's handlers ask of a provider. A code and a refresh token work once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued = []  # Every code and token.
        self.renewals = 0
        self.lifetime = 3600
        self.agrees = True

    def _new(self, kind):
        self.issued.append(f"{kind}-{secrets.token_urlsafe(24)}")
        return self.issued[-1]

    def _tokens(self, grant):
        shared = {"client_id": grant.client_id, "scopes": grant.scopes, "resource": grant.resource}
        access, refresh = self._new("access"), self._new("refresh")
        self.access[access] = AccessToken(token=access, **shared)
        self.refresh[refresh] = RefreshToken(token=refresh, **shared)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime)

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        if self.agrees:
            answer = {"code": self._new("code")}
            self.codes[answer["code"]] = AuthorizationCode(
                **params.model_dump(exclude={"state"}) | answer,
                client_id=client.client_id,
                expires_at=time.time() + 600,
            )
        else:
            answer = {"error": "access_denied"}
        return construct_redirect_uri(str(params.redirect_uri), **answer, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.get(code)

    async def exchange_authorization_code(self, client, code):
        return self._tokens(self.codes.pop(code.code))

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def exchange_refresh_token(self, client, token, scopes):
        self.renewals += 1
        self.access.clear()
        return self._tokens(self.refresh.pop(token.token))

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()


class ProtectedServer:
    """`path` is `/mcp`, or `/sse` for the older transport."""

    def __init__(self, path="/mcp", *, registers=True):
        self.accounts, self.calls = Accounts(), 0
        self.is_issuer_down = False
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.issuer = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.url = self.issuer + path
        self.scopes = ["read"]  # That a token must have. It may be added to.
        settings = AuthSettings(
            issuer_url=self.issuer,
            resource_server_url=self.url,
            validate_token_resource=True,
            client_registration_options=ClientRegistrationOptions(enabled=registers),
            revocation_options=RevocationOptions(enabled=True),
        ).model_copy(update={"required_scopes": self.scopes})
        server = MCPServer("notes", auth_server_provider=self.accounts, auth=settings)

        @server.tool()
        async def whoami() -> str:
            self.calls += 1
            return f"You hold {get_access_token().token}"

        self._app = server.sse_app() if path == "/sse" else server.streamable_http_app()

    async def __aenter__(self):
        async def app(scope, receive, send):
            is_down = self.is_issuer_down and scope.get("path") == "/token"
            await (Response(status_code=503) if is_down else self._app)(scope, receive, send)

        config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=0)
        self._server = uvicorn.Server(config)
        # Not `serve`, which would take over the test run's signals.
        self._serving = asyncio.create_task(self._server._serve([self._socket]))
        await eventually(lambda: self._server.started)
        return self

    async def __aexit__(self, *_):
        self._server.should_exit = True
        await self._serving

    async def visit(self, link):
        """Open a login's link as a browser does, and return the address that it would end on."""
        assert link.startswith(f"{self.issuer}/")
        async with aiohttp.request("GET", link, allow_redirects=False) as response:
            assert response.status == 302, await response.text()
            return response.headers["Location"]

"""Logs the owner in to one server, with the SDK's OAuth client. Importing it loads the SDK."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

import httpx2
from mcp.client.oauth import (
    AuthorizationFailedError,
    AuthorizationRequiredError,
    Challenge,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthUnavailableError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StoredTokens,
    StoreKey,
    issuer_hash,
)

from core.base.chat import command_word
from core.base.texts import Problem, Text
from core.config.home import Home
from core.config.secrets import LOGIN_PATH, Secrets
from core.net.httpx_transport import ProxyTransport
from core.tools.mcp.config import OAuthEntry

# Nothing listens there. The browser shows an error, and the owner copies its address.
_ORIGIN = "http://localhost:28765"
_REDIRECT = f"{_ORIGIN}{LOGIN_PATH}{{issuer_hash}}"
_STEP_SECONDS = 45


class Login:
    """Gets, renews and revokes one server's tokens. Making one blocks, to load certificates."""

    def __init__(self, name: str, url: str, app: OAuthEntry, home: Home, secrets: Secrets) -> None:
        self.need: Text | None = None  # Why the owner must log in, while they must.
        self._name, self._word, self._app, self._secrets = name, command_word(name), app, secrets
        self._challenge: Challenge | None = None  # It may name the scopes to ask for.
        certificates = httpx2.create_ssl_context()
        try:
            settings = ServerSettings(client=_client_of(app), scopes=app.scopes or None)
            self.auth = OAuthApp(
                "PurrCat Bot",
                store=_MaskingStore(home.mcp_login(name), secrets),
                redirect_uri=_REDIRECT,
                server_settings={url: settings},
                http_client_factory=lambda: httpx2.AsyncClient(
                    transport=ProxyTransport(certificates)
                ),
            ).auth(url, user_id="owner", account=name)
        except OAuthError:
            raise Problem(Text("mcp.bad_url")) from None
        except ValueError:
            raise Problem(Text("mcp.bad_scopes")) from None

    async def start(self) -> str:
        """Begin a login, and return the link for the owner's browser. Raises `Problem`."""
        async with self._explaining():
            if self._app.client_id and not self._app.issuer:
                # The server itself must not choose who is sent the app's secret.
                issuer = (await self.auth.discover()).authorization_server.issuer
                raise Problem(self._how_to_register(issuer))
            request = await self.auth.start_authorization(self._challenge, session_id=self._name)
        return request.url

    async def finish(self, address: str) -> bool:
        """Trade the code in the browser's last address for tokens. `address` begins at its path.
        Returns False if it belongs to another server's login. Raises `Problem`."""
        async with self._explaining():
            try:
                result = await self.auth.finish_authorization(
                    _ORIGIN + address, session_id=self._name
                )
            except AuthorizationFailedError as error:
                if error.reason in ("wrong_session", "wrong_server", "unknown_state"):
                    return False
                raise
            # The SDK answers a repeated address as it did the first time, whatever came since.
            if result.repeated and (self.need or not await self.auth.get_tokens()):
                raise Problem(Text("mcp.used_login", server=self._word))
        self.need = self._challenge = None
        return True

    async def end(self) -> Text:
        """Delete the tokens, ask their issuer to revoke them, and say what came of it."""
        async with self._explaining():
            had_tokens = await self.auth.get_tokens()
            revoked = await self.auth.delete_tokens()
        if not had_tokens:
            return Text("mcp.not_logged_in", server=self._word)
        return Text("mcp.logged_out" if revoked else "mcp.logged_out_here", server=self._word)

    def answers(self, response: httpx2.Response) -> bool:
        """Tell whether this is a refusal that `auth` deals with, by new tokens or by an error."""
        return Challenge.from_response(response, self.auth.server_url) is not None

    def explain(self, error: OAuthError) -> Text:
        """Say why a request to the server was not authorised, and note if a login would help."""
        if not isinstance(error, AuthorizationRequiredError):
            return self._failure(error)
        challenge = self._challenge = error.challenge or self._challenge
        if error.reason == "no_tokens" and challenge and not challenge.resource_metadata_url:
            return Text("mcp.key_or_login", server=self._word)
        key = "mcp.needs_scopes" if error.reason == "insufficient_scope" else "mcp.needs_login"
        self.need = Text(key, server=self._word)
        return self.need

    @contextlib.asynccontextmanager
    async def _explaining(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(_STEP_SECONDS):
                yield
        except PreRegistrationRequiredError as error:
            if error.response and not (self._challenge and self._challenge.resource_metadata_url):
                # The SDK has tried an older server's default address, on no sign of OAuth.
                raise Problem(Text("mcp.no_login_offered", server=self._word)) from None
            raise Problem(self._how_to_register(error.issuer)) from None
        except (OAuthError, TimeoutError) as error:
            cause = self._failure(error)
            raise Problem(Text("mcp.login_failed", server=self._word, cause=cause)) from None

    def _failure(self, error: OAuthError | TimeoutError) -> Text:
        if isinstance(error, TimeoutError):
            return Text("mcp.login_slow", seconds=_STEP_SECONDS)
        cause = self._secrets.mask(str(error)).replace("`", "'")[:300]
        if isinstance(error, OAuthUnavailableError):
            return Text("mcp.login_unavailable", cause=cause)
        if error.reason == "insecure_server_url":
            return Text("mcp.login_insecure")
        if error.reason == "access_denied":
            return Text("mcp.login_denied", server=self._word)
        return Text("mcp.login_refused", cause=cause, server=self._word)

    def _how_to_register(self, issuer: str) -> Text:
        redirect = _REDIRECT.format(issuer_hash=issuer_hash(issuer))
        shown = command_word(issuer[:300])
        return Text("mcp.register", server=self._word, issuer=shown, redirect=redirect)


def _client_of(app: OAuthEntry) -> RegisteredClient | None:
    if not (app.issuer and app.client_id):
        return None
    secret = app.client_secret or None
    return RegisteredClient(issuer=app.issuer, client_id=app.client_id, client_secret=secret)


class _MaskingStore:
    """Keeps tokens in the SDK's file, which the doctor shares, and has each of them masked."""

    def __init__(self, folder: Path, secrets: Secrets) -> None:
        self._folder, self._secrets = folder, secrets
        self._file = FileOAuthStore(folder, encryption_key=None)

    async def get(self, key: StoreKey) -> str | None:
        if not await asyncio.to_thread(self._folder.exists):
            return None  # A server that needs no login needs no file either.
        return self._masked(key, await self._file.get(key))

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None
    ) -> bool:
        return await self._file.compare_and_set(key, expected, self._masked(key, value), ttl)

    def _masked(self, key: StoreKey, value: str | None) -> str | None:
        with contextlib.suppress(ValueError):  # The SDK passes over a damaged value.
            stored = value and key.kind == "tokens" and StoredTokens.model_validate_json(value)
            if stored and (tokens := stored.tokens):
                client_secret = tokens.client.client_secret if tokens.client else None
                found = (tokens.access_token, tokens.refresh_token, client_secret)
                self._secrets.add_renewed(str(key), filter(None, found))
        return value

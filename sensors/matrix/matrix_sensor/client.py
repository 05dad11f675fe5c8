"""matrix-nio's client, with a deadline on every call and failures raised by their kind."""

import contextlib
import logging
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
import nio  # type: ignore[import-untyped]

from sensorkit import Json
from sensorkit.http_client import OUTAGES, new_session, read_past
from sensorkit.messenger import STALLED, Problem, Refused, TryLater, Unexplained
from sensorkit.stalls import Stalls

CLIENT = "/_matrix/client/v3"
DEADLINE = 30.0
# About the account, not about one room or message.
BARRING = (
    "M_CONSENT_NOT_GIVEN",
    "M_RESOURCE_LIMIT_EXCEEDED",
    "M_USER_LOCKED",
    "M_USER_SUSPENDED",
)


class AuthRequired(Refused):
    """The call needs a fresh login, in one of the ways that `challenge` lists."""

    def __init__(self, reason: str, challenge: Json) -> None:
        super().__init__(401, reason)
        self.challenge = challenge


class LoggedOut(TryLater):
    """After a `soft` logout the device and its keys are still there."""

    def __init__(self, reason: str, soft: bool) -> None:
        super().__init__(reason)
        self.soft = soft


class NotFound(Unexplained):
    """Something other than a homeserver has answered with 404."""


class Barred(Problem):
    """The account may not do this until someone mends it."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__("barred", reason)
        self.code = code


class Client(nio.AsyncClient):  # type: ignore[misc]
    def __init__(self, address: str, folder: Path) -> None:
        config = nio.AsyncClientConfig(store=nio.store.SqliteStore, store_name="keys.db")
        super().__init__(address, store_path=str(folder), config=config)
        # Below this level it logs each event, and the content of any that it cannot parse.
        logging.getLogger("nio").setLevel(logging.ERROR)
        self._sessions: dict[str, aiohttp.ClientSession] = {}  # By the server's address.
        self.stalls = Stalls(lambda reason: Refused(STALLED, reason))  # For all but deliveries.

    async def send(
        self, method: str, path: str, data: Any, headers: dict[str, str], *_: object
    ) -> aiohttp.ClientResponse:
        """Make one of nio's own calls once. Left to itself it would retry for ever."""
        return await self._whole(method, path, DEADLINE, data=data, headers=headers)

    async def call(
        self, method: str, path: str, *, seconds: float | None = None, **request: Any
    ) -> Any:
        """Return the answer as plain JSON, for where nio would drop a field or trip over one."""
        response = await self._whole(method, path, seconds or DEADLINE, **request)
        try:
            return await response.json(content_type=None)
        except ValueError:
            raise Refused(response.status, "the answer is not JSON") from None

    async def fetch(self, path: str, limit: int, seconds: float) -> bytes:
        """Download something, and stop once there are more than `limit` bytes."""
        async with self._open("GET", path, seconds) as response:
            return await read_past(response, limit)

    async def whoami(self, token: str) -> Json:
        """Use this token from now on, and ask whose it is."""
        self.access_token = token
        me: Json = await self.call("GET", endpoint("account", "whoami"))
        return me

    async def _whole(
        self, method: str, path: str, seconds: float, **request: Any
    ) -> aiohttp.ClientResponse:
        async with self._open(method, path, seconds, **request) as response:
            await response.read()
            return response

    @contextlib.asynccontextmanager
    async def _open(
        self, method: str, path: str, seconds: float, **request: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        bearer = {"Authorization": f"Bearer {self.access_token}"} if self.access_token else {}
        request["headers"] = bearer | request.get("headers", {})
        timeout = aiohttp.ClientTimeout(total=seconds, connect=DEADLINE)
        if self.homeserver not in self._sessions:
            self._sessions[self.homeserver] = new_session(self.homeserver)
        session, url = self._sessions[self.homeserver], self.homeserver + path
        try:
            async with session.request(method, url, timeout=timeout, **request) as response:
                if not response.ok:
                    raise await _failure(response)
                yield response
        except OUTAGES as error:
            # Other errors' own words may quote a request, or a proxy's address with its password.
            is_plain = isinstance(error, aiohttp.ClientConnectorError)
            raise Unexplained(str(error) if is_plain else type(error).__name__) from None


def endpoint(*parts: str, **query: object) -> str:
    path = "/".join([CLIENT, *(quote(part, safe="") for part in parts)])
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given)}" if given else path


def expected(answer: object, name: str) -> str:
    """Return the field that a success must have. Raises `Refused` if the answer lacks it."""
    if isinstance(answer, dict) and isinstance(value := answer.get(name), str):
        return value
    raise Refused(200, f"the answer has no {name}")


async def _failure(response: aiohttp.ClientResponse) -> Exception:
    try:
        body: Json = dict(await response.json(content_type=None))
    except (ValueError, TypeError):
        body = {}
    code, status = body.get("errcode"), response.status
    reason = f"{code or f'HTTP {status}'} {body.get('error') or ''}".strip()[:500]
    if status == 429:
        seconds, ms = response.headers.get("Retry-After", ""), body.get("retry_after_ms")
        return TryLater(reason, int(seconds) if seconds.isdecimal() else (ms or 0) / 1000)
    if status == 401 and "flows" in body:
        return AuthRequired(reason, body)
    if code in BARRING:
        return Barred(code, reason)
    if code in ("M_UNKNOWN_TOKEN", "M_MISSING_TOKEN"):
        return LoggedOut(reason, bool(body.get("soft_logout")))
    # A refusal without a Matrix error code is a proxy's, and says nothing about the call.
    if status >= 500 or not (code or status == 413):
        return NotFound(reason) if status == 404 else Unexplained(reason)
    return Refused(status, reason)

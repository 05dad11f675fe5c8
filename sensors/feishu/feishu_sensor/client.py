"""Requests to Feishu through lark-oapi, off the event loop, with each failure sorted by kind."""

import asyncio
import json
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import requests
from lark_oapi.core import AccessTokenType, BaseRequest, HttpMethod, RequestOption
from lark_oapi.core.exception import ObtainAccessTokenException
from lark_oapi.core.http import Transport
from lark_oapi.core.model import Config
from lark_oapi.core.token import TokenManager, verify
from requests_toolbelt import MultipartEncoder  # type: ignore[import-untyped]

from feishu_sensor.app import DEADLINE, App
from sensorkit import Json
from sensorkit.courier import Backoff
from sensorkit.messenger import Problem, Refused, TryLater, Unexplained

T = TypeVar("T")

# The bot is not in the group, or the person is outside the app's audience.
UNREACHABLE = {230002, 230013}
RATE_LIMITED = {11232, 11233, 11247, 230020, 99991400}
BUSY = {230049, 200810}  # The message is still being sent; the card is being pressed.
CARD_LOCKED = (230099, "card action is lock")  # A press too. Its codes are those of a faulty card.
STALE_TOKEN = {99991661, 99991663, 99991664, 99991665}
WRONG_CREDENTIALS = {10003, 10014, 10015}
NO_SCOPE = 99991672
NOT_ALLOWED = {230027, 234009}  # It names a missing scope, or else the chat is an external one.
IP_DENIED = 99991401
TOO_LARGE = 234037
IN_A_FORWARD = 234043  # A download from a message of a kind that does not allow it.
# What stops every call until the owner mends it, by the name of its notice.
PROBLEMS = {99991403: "quota", 230006: "unpublished", 11205: "unpublished", 99991662: "unpublished"}
UNTIL_MENDED = Backoff(first=5, longest=900)
UPLOAD_SECONDS = 300
DOWNLOAD_SECONDS = 120


class MissingScope(Refused):
    """The app lacks a permission: one of those `named`, if Feishu names any."""

    def __init__(self, code: int, reason: str, named: list[str]) -> None:
        super().__init__(code, reason)
        self.named = named


class NoToken(TryLater):
    """Feishu gives no token, for a cause that we do not know. So nothing is given up."""


class Busy(Unexplained):
    """The message or card is in use, which passes within seconds."""

    tries = 7


class Tokens:
    """The SDK's token cache. Its own cannot forget a token that Feishu has withdrawn."""

    def __init__(self) -> None:
        self.held: dict[str, tuple[str, int]] = {}

    def get(self, key: str) -> str | None:
        token, expires = self.held.get(key, ("", 0))
        return token if time.time() < expires else None

    def set(self, key: str, value: str, expire: int) -> None:
        self.held[key] = (value, expire)


class Client:
    """Each call returns, or raises `TryLater` or `Refused`."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._tokens = TokenManager.cache = Tokens()
        self._config = _config(app)
        # The SDK's async calls block while they fetch a token, so its plain ones run on threads:
        # on these, so that stalled sends cannot keep the socket from reconnecting.
        self._threads = ThreadPoolExecutor(16, "api")
        self._download_threads = ThreadPoolExecutor(16, "download")

    async def call(self, method: str, path: str, body: Any = None) -> Json:
        seconds = UPLOAD_SECONDS if isinstance(body, MultipartEncoder) else 3 * DEADLINE
        exchange = partial(_exchange, self._config, _request(method, path, body))
        raw = await self._run(exchange, seconds, self._threads)
        answer = _answer(raw.content)
        if answer.get("code") != 0:
            raise self._failure(raw, answer)
        return answer

    async def download(self, path: str, most: int) -> tuple[bytes, str]:
        """Return the content and its type. Past `most` bytes it is refused as `TOO_LARGE`."""
        fetch = partial(self._fetch, path, most)
        raw, content = await self._run(fetch, DOWNLOAD_SECONDS, self._download_threads)
        if not _is_file(raw):
            raise self._failure(raw, _answer(content or b""))
        if content is None:
            raise Refused(TOO_LARGE, f"larger than {most} bytes")
        return content, _header(raw, "content-type").partition(";")[0]

    def _fetch(self, path: str, most: int) -> tuple[Any, bytes | None]:
        """Download without the SDK, which reads all of 100 MB and parses a JSON file."""
        token = TokenManager.get_self_tenant_token(self._config)
        url, headers = f"{self._app.host}/open-apis/{path}", {"Authorization": f"Bearer {token}"}
        content, end = bytearray(), time.monotonic() + DOWNLOAD_SECONDS
        with requests.get(url, headers=headers, timeout=DEADLINE, stream=True) as raw:
            most = most if _is_file(raw) else 1 << 16
            if int(raw.headers.get("content-length", 0)) > most:
                return raw, None
            for chunk in raw.iter_content(1 << 16):
                content += chunk
                if len(content) > most:
                    return raw, None
                if time.monotonic() > end:
                    raise TimeoutError
        return raw, bytes(content)

    async def _run(self, work: Callable[[], T], seconds: float, threads: ThreadPoolExecutor) -> T:
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.get_running_loop().run_in_executor(threads, work)
        except ObtainAccessTokenException as error:
            if error.code in WRONG_CREDENTIALS:
                raise Problem("wrong", error.code, UNTIL_MENDED) from None
            reason = self._app.describe(f"{error.code} {error.msg}")
            raise _problem(error.code, reason) or NoToken(reason) from None
        except Exception as error:  # Whatever the network, a proxy or a garbled answer raises.
            raise Unexplained(self._app.describe(error)) from None

    def _failure(self, raw: Any, answer: Json) -> Exception:
        code, message = answer.get("code", 0), str(answer.get("msg", ""))
        reason = self._app.describe(f"{code} {message}" if code else f"HTTP {raw.status_code}")
        named = re.findall(r"\b(?:im|contact|cardkit):[\w:.]*\w", message)
        if code == NO_SCOPE or (code in NOT_ALLOWED and named):
            return MissingScope(code, reason, named)
        if problem := _problem(code, reason):
            return problem
        if code in RATE_LIMITED or raw.status_code == 429:
            reset = _header(raw, "x-ogw-ratelimit-reset")
            return TryLater(reason, after=min(int(reset), 3600) if reset.isdecimal() else 0)
        if code in STALE_TOKEN:
            self._tokens.held.clear()
            return Unexplained(reason)
        if raw.status_code == 413:
            return Refused(413, reason)
        if code in BUSY or (code == CARD_LOCKED[0] and CARD_LOCKED[1] in message):
            return Busy(reason)
        if not code or raw.status_code >= 500:
            return Unexplained(reason)
        return Refused(code, reason, final=code in UNREACHABLE)


def _problem(code: int, reason: str) -> Problem | None:
    """Name the problem, if this code stops every call."""
    if code == IP_DENIED:
        address = re.search(r"\d+(?:\.\d+){3}", reason)
        return Problem("ip_denied", reason, UNTIL_MENDED, address=address[0] if address else "?")
    return Problem(PROBLEMS[code], reason, UNTIL_MENDED) if code in PROBLEMS else None


def call_once(app: App, method: str, path: str, body: Json | None) -> Json:
    """Make one call for set-up, and return Feishu's answer whatever its code. Blocks."""
    return _answer(_exchange(_config(app), _request(method, path, body)).content)


def _config(app: App) -> Any:
    config = Config()
    config.app_id, config.app_secret = app.id, app.secret
    config.domain, config.timeout = app.host, DEADLINE
    return config


def _exchange(config: Any, request: Any) -> Any:
    option = RequestOption()
    verify(config, request, option)  # Puts the token in `option`.
    return Transport.execute(config, request, option)


def _request(method: str, path: str, body: Any) -> Any:
    request = BaseRequest()
    request.http_method = HttpMethod[method]
    request.uri = f"/open-apis/{path}"
    request.token_types = {AccessTokenType.TENANT}
    request.body = body
    request.headers["Content-Type"] = (
        body.content_type
        if isinstance(body, MultipartEncoder)
        else "application/json; charset=utf-8"
    )
    return request


def _is_file(raw: Any) -> bool:
    """Tell a file from an error, which may come with HTTP 200 too. Either may be JSON."""
    in_words = _header(raw, "content-type").startswith(("application/json", "text/html"))
    return raw.status_code == 200 and (not in_words or bool(_header(raw, "content-disposition")))


def _header(raw: Any, name: str) -> str:
    return next((str(value) for key, value in raw.headers.items() if key.lower() == name), "")


def _answer(content: bytes) -> Json:
    """Parse an answer. It is empty if it is not Feishu's, such as a proxy's error page."""
    try:
        answer = json.loads(content)
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}

"""Requests to Feishu with lark-oapi's token, off the event loop, and failures sorted by kind."""

import asyncio
import json
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import requests
from lark_oapi.core.exception import ObtainAccessTokenException
from lark_oapi.core.model import Config
from lark_oapi.core.token import TokenManager
from lark_oapi.core.utils.user_agent import build_user_agent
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


def encoded(content: Json) -> str:
    """Encode a body, or a message's content or a card, which are JSON within a JSON string."""
    return json.dumps(content, ensure_ascii=False)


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
        config = self._config = Config()
        config.app_id, config.app_secret = app.id, app.secret
        config.domain, config.timeout = app.host, DEADLINE
        # The SDK's async calls block while they fetch a token, so its plain ones run on threads:
        # on these, so that stalled sends cannot keep the socket from reconnecting.
        self._threads = ThreadPoolExecutor(16, "api")
        self._download_threads = ThreadPoolExecutor(16, "download")

    async def call(self, method: str, path: str, body: Any = None) -> Json:
        if isinstance(body, MultipartEncoder):
            seconds, kind = UPLOAD_SECONDS, body.content_type
        else:
            seconds, kind = 3 * DEADLINE, "application/json; charset=utf-8"
            body = body and encoded(body).encode()
        exchange = partial(self._request, method, path, {"Content-Type": kind}, data=body)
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
        return content, raw.headers.get("content-type", "").partition(";")[0]

    def _request(self, method: str, path: str, headers: Json, **more: Any) -> requests.Response:
        """Do what the SDK's transport does, but so that a download of 100 MB can be stopped."""
        token = TokenManager.get_self_tenant_token(self._config)
        headers = headers | {"Authorization": f"Bearer {token}", "User-Agent": build_user_agent()}
        url = f"{self._app.host}/open-apis/{path}"
        return requests.request(method, url, headers=headers, timeout=DEADLINE, **more)

    def _fetch(self, path: str, most: int) -> tuple[requests.Response, bytes | None]:
        content, end = bytearray(), time.monotonic() + DOWNLOAD_SECONDS
        with self._request("GET", path, {}, stream=True) as raw:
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
            reason = self._app.describe(f"{error.code} {error.msg}")
            if error.code in WRONG_CREDENTIALS:
                raise Problem("wrong", reason, UNTIL_MENDED) from None
            raise _problem(error.code, reason) or NoToken(reason) from None
        except Exception as error:  # Whatever the network, a proxy or a garbled answer raises.
            raise Unexplained(self._app.describe(error)) from None

    def _failure(self, raw: requests.Response, answer: Json) -> Exception:
        code, message = answer.get("code", 0), str(answer.get("msg", ""))
        reason = self._app.describe(f"{code} {message}" if code else f"HTTP {raw.status_code}")
        named = re.findall(r"\b(?:im|contact|cardkit):[\w:.]*\w", message)
        if code == NO_SCOPE or (code in NOT_ALLOWED and named):
            return MissingScope(code, reason, named)
        if problem := _problem(code, reason):
            return problem
        if code in RATE_LIMITED or raw.status_code == 429:
            reset = raw.headers.get("x-ogw-ratelimit-reset", "")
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


def _is_file(raw: requests.Response) -> bool:
    """Tell a file from an error, which may come with HTTP 200 too. Either may be JSON."""
    in_words = raw.headers.get("content-type", "").startswith(("application/json", "text/html"))
    return raw.status_code == 200 and (not in_words or bool(raw.headers.get("content-disposition")))


def _answer(content: bytes) -> Json:
    """Parse an answer. It is empty if it is not Feishu's, such as a proxy's error page."""
    try:
        answer = json.loads(content)
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}

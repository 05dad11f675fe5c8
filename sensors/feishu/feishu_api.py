"""Feishu's REST calls through lark-oapi, off the event loop, with each failure sorted by kind."""

import asyncio
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

import lark_oapi as lark
from lark_oapi.core.exception import ObtainAccessTokenException
from requests_toolbelt import MultipartEncoder  # type: ignore[import-untyped]

from feishu_app import DEADLINE, App
from feishu_health import Health
from sensorkit import File, Undeliverable
from sensorkit.courier import TryLater
from sensorkit.pacing import Backoff

Json = dict[str, Any]

RATE_LIMITED = {230020, 99991400}
STILL_SENDING = 230049
STALE_TOKEN = {99991661, 99991663, 99991664, 99991665}
WRONG_CREDENTIALS = {10003, 10014, 10015}
# What only the owner can mend, by the name of its notice.
PROBLEMS = {230027: "scope", 99991672: "scope", 99991403: "quota", 230006: "no_bot"}
UNTIL_MENDED = Backoff(first=5, longest=900)
UPLOAD_SECONDS = 300
# Less than an event may take, so that text which waits behind a note is still in time.
DOWNLOAD_SECONDS = 20


class Refused(Undeliverable):
    """The same request would be refused again."""

    def __init__(self, code: int, reason: str) -> None:
        super().__init__(reason)
        self.code = code


class Tokens:
    """The SDK's token cache. Its own cannot forget a token that Feishu has withdrawn."""

    def __init__(self) -> None:
        self.held: dict[str, tuple[str, int]] = {}

    def get(self, key: str) -> str | None:
        token, expires = self.held.get(key, ("", 0))
        return token if time.time() < expires else None

    def set(self, key: str, value: str, expire: int) -> None:
        self.held[key] = (value, expire)


class Api:
    """Each call returns, or raises `TryLater` or `Refused`."""

    def __init__(self, app: App, health: Health) -> None:
        self._app = app
        self._health = health
        self._tokens = Tokens()
        builder = lark.Client.builder().app_id(app.id).app_secret(app.secret).domain(app.host)
        self._client = builder.timeout(DEADLINE).cache(self._tokens).build()
        # The SDK's async calls block while they fetch a token, so its plain ones run on threads:
        # on these, so that stalled sends cannot keep the link from reconnecting.
        self._threads = ThreadPoolExecutor(16, "api")
        self._download_threads = ThreadPoolExecutor(16, "download")

    async def own_id(self) -> str:
        answer = await self._call("GET", "bot/v3/info")
        return str(answer["bot"]["open_id"])

    async def send(self, chat: str, message: Json) -> str:
        kind = "open_id" if chat.startswith("ou_") else "chat_id"
        return await self._post(
            f"im/v1/messages?receive_id_type={kind}", {"receive_id": chat, **message}
        )

    async def reply(self, message_id: str, message: Json, in_topic: bool) -> str:
        return await self._post(
            f"im/v1/messages/{message_id}/reply", {"reply_in_thread": in_topic, **message}
        )

    async def upload_image(self, file: File) -> Json:
        return await self._upload("images", image_type="message", image=("image", file.content))

    async def upload_file(self, file: File) -> Json:
        return await self._upload(
            "files", file_type="stream", file_name=file.name, file=("file", file.content)
        )

    async def upload_voice(self, file: File) -> Json:
        return await self._upload(
            "files",
            file_type="opus",
            file_name=f"{PurePosixPath(file.name).stem}.opus",
            duration=str(file.voice_ms),
            file=("file", file.content),
        )

    async def download(self, message_id: str, file_key: str) -> bytes:
        # Audio has no type of its own here.
        path = f"im/v1/messages/{message_id}/resources/{quote(file_key, safe='')}?type=file"
        raw = await self._exchange(_request("GET", path), DOWNLOAD_SECONDS, self._download_threads)
        in_words = _header(raw, "content-type").startswith(("application/json", "text/"))
        if raw.status_code != 200 or in_words:
            raise await self._failure(raw, _answer(raw.content), file_scope="im:message")
        return bytes(raw.content)

    async def _post(self, path: str, body: Json) -> str:
        answer = await self._call("POST", path, body)
        self._health.sending("")
        return str((answer.get("data") or {}).get("message_id", ""))

    async def _upload(self, kind: str, **fields: object) -> Json:
        return dict((await self._call("POST", f"im/v1/{kind}", MultipartEncoder(fields)))["data"])

    async def _call(self, method: str, path: str, body: Any = None) -> Json:
        uploading = isinstance(body, MultipartEncoder)
        seconds = UPLOAD_SECONDS if uploading else 3 * DEADLINE
        raw = await self._exchange(_request(method, path, body), seconds, self._threads)
        answer = _answer(raw.content)
        if answer.get("code") != 0:
            raise await self._failure(raw, answer, file_scope="im:resource" if uploading else "")
        return answer

    async def _exchange(self, request: Any, seconds: float, threads: ThreadPoolExecutor) -> Any:
        try:
            async with asyncio.timeout(seconds):
                loop = asyncio.get_running_loop()
                return (await loop.run_in_executor(threads, self._client.request, request)).raw
        except ObtainAccessTokenException as error:
            if error.code not in WRONG_CREDENTIALS:
                raise TryLater(self._app.describe(error)) from None
            raise await self._until_mended("wrong") from None
        except Exception as error:  # Whatever the network, a proxy or a garbled answer raises.
            raise TryLater(self._app.describe(error)) from None

    async def _failure(self, raw: Any, answer: Json, file_scope: str) -> Exception:
        """`file_scope` is the permission that the call needs, if it moves a file."""
        code, message = answer.get("code"), str(answer.get("msg", ""))
        reason = self._app.describe(f"{code} {message}" if code else f"HTTP {raw.status_code}")
        if code in PROBLEMS:
            usual = file_scope or "im:message:send_as_bot"
            scopes = ", ".join(dict.fromkeys(re.findall(r"\bim:[\w:.]*\w", message))) or usual
            if file_scope and PROBLEMS[code] == "scope":
                # Text can still pass, and must not queue up behind this file.
                return Refused(code, await self._health.report("scope", scopes=scopes))
            return await self._until_mended(PROBLEMS[code], scopes=scopes)
        if code in RATE_LIMITED or raw.status_code == 429:
            reset = _header(raw, "x-ogw-ratelimit-reset")
            return TryLater(reason, after=min(int(reset), 3600) if reset.isdecimal() else 0)
        if code in STALE_TOKEN:
            self._tokens.held.clear()
            return TryLater(reason)
        if raw.status_code == 413:
            return Refused(413, reason)
        if code is None or code == STILL_SENDING or raw.status_code >= 500:
            return TryLater(reason)
        return Refused(code, reason)

    async def _until_mended(self, problem: str, **values: object) -> TryLater:
        trouble = await self._health.report(problem, **values)
        self._health.sending(trouble)
        return TryLater(trouble, backoff=UNTIL_MENDED)


def _request(method: str, path: str, body: Any = None) -> Any:
    request = lark.BaseRequest()
    request.http_method = lark.HttpMethod[method]
    request.uri = f"/open-apis/{path}"
    request.token_types = {lark.AccessTokenType.TENANT}
    request.body = body
    request.headers["Content-Type"] = (
        body.content_type
        if isinstance(body, MultipartEncoder)
        else "application/json; charset=utf-8"
    )
    return request


def _header(raw: Any, name: str) -> str:
    return next((str(value) for key, value in raw.headers.items() if key.lower() == name), "")


def _answer(content: bytes) -> Json:
    """Empty if something other than Feishu has answered, such as a proxy's error page."""
    try:
        answer = json.loads(content)
    except ValueError:
        return {}
    return answer if isinstance(answer, dict) else {}

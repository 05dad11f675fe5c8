"""Calls the Bot API, with a deadline, and sorts its errors by what can be done about them."""

import json
import os
import re
from typing import Any

import aiohttp

from sensorkit import File, Json
from sensorkit.http_client import OUTAGES, new_session, read_past
from sensorkit.messenger import Problem, Refused, TryLater, Unexplained

# Seconds to connect, and to be answered.
CONNECTING = 10
ANSWERING = 20
UPLOADING = 300
BASE = re.compile(r"(https?://[^/\s]+\S*?)(/bot)?/*", re.IGNORECASE)
UNREACHABLE = (
    "bot was blocked",
    "bot was kicked",
    "bot is not a member",
    "can't initiate conversation",
    "user is deactivated",
    "chat not found",
)


class Moved(Refused):
    """The group has become a supergroup, whose id is `to`."""

    def __init__(self, code: int, description: str, to: int) -> None:
        super().__init__(code, description)
        self.to = to


def says(refusal: object, *phrases: str) -> bool:
    """Look for a cause in Telegram's description, as most of them share the code 400."""
    return any(phrase in str(refusal).lower() for phrase in phrases)


class Api:
    def __init__(self) -> None:
        """Open a session as the variables say. Raises the `Problem` that one of them has."""
        # The token's may hold quotes, "bot" or a whole pasted message.
        pasted = os.environ.get("TELEGRAM_BOT_TOKEN", "")
        self._token = max(re.findall(r"[0-9]+:[A-Za-z0-9_-]+", pasted), key=len, default="")
        if not self._token:
            raise Problem("wrong")
        given = os.environ.get("TELEGRAM_API_BASE", "").strip().strip("\"'")
        if not (url := BASE.fullmatch(given or "https://api.telegram.org")):
            raise Problem("bad_base")
        self.base = url[1]
        try:
            self._session = new_session(self.base)
        except ValueError:
            raise Problem("bad_proxy") from None

    async def call(self, method: str, **params: Any) -> Any:
        """Make a call without what is None, and upload a `File`. Raises `Refused` or `TryLater`."""
        params = {key: value for key, value in params.items() if value is not None}
        upload = any(isinstance(value, File) for value in params.values())
        seconds = UPLOADING if upload else ANSWERING + params.get("timeout", 0)
        try:
            async with self._session.post(
                f"{self.base}/bot{self._token}/{method}",
                data=_form(params) if upload else aiohttp.JsonPayload(params),
                timeout=aiohttp.ClientTimeout(seconds, connect=CONNECTING),
            ) as response:
                return _result(response.status, await response.read())
        except OUTAGES as error:
            raise self._outage(error) from None

    async def download(self, path: str, most: int) -> bytes:
        """Download a file, and stop reading once it has more than `most` bytes."""
        try:
            async with self._session.get(
                f"{self.base}/file/bot{self._token}/{path}",
                timeout=aiohttp.ClientTimeout(connect=CONNECTING, sock_read=ANSWERING),
            ) as response:
                if response.status >= 500 or response.status == 429:
                    raise TryLater(f"HTTP {response.status}")
                if response.status != 200:
                    raise Refused(response.status, f"HTTP {response.status}")
                return await read_past(response, most)
        except OUTAGES as error:
            raise self._outage(error) from None

    def _outage(self, error: Exception) -> TryLater:
        """Describe an error without the token, which is in its URL, or a proxy's password."""
        words = (str(error) or type(error).__name__).replace(self._token.partition(":")[2], "***")
        return Unexplained(re.sub(r"(?<=://)[^/\s]*@", "", words)[:300])


def _form(params: Json) -> aiohttp.FormData:
    # Unquoted, or a name in Chinese would be shown with percent signs.
    form = aiohttp.FormData(quote_fields=False)
    for key, value in params.items():
        if isinstance(value, File):
            name = re.sub(r'[\x00-\x1f\x7f"\\]', "_", value.name) or "file"
            form.add_field(key, value.content, filename=name)
        else:
            form.add_field(key, json.dumps(value))
    return form


def _result(status: int, body: bytes) -> Any:
    try:
        answer = json.loads(body)
        if answer["ok"]:
            return answer["result"]
        code, description = int(answer["error_code"]), str(answer["description"])
    except (ValueError, LookupError, TypeError):
        if status == 413:
            raise Refused(status, "Request Entity Too Large") from None
        # A proxy's or a portal's page says nothing about the chat, so it may pass.
        raise Unexplained(f"HTTP {status}, and not from the Bot API") from None
    parameters = answer.get("parameters") or {}
    if code == 401:
        raise Problem("wrong", description)
    if code == 429 or code >= 500:
        later = TryLater if code == 429 else Unexplained
        raise later(description, parameters.get("retry_after", 0))
    if moved_to := parameters.get("migrate_to_chat_id"):
        raise Moved(code, description, moved_to)
    raise Refused(code, description, final=says(description, *UNREACHABLE))

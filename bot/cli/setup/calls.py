"""One small request to a messenger's server."""

import json
import os
from typing import Any

import aiohttp
from yarl import URL

from core.base.messages import Json
from core.base.texts import Problem, Text
from core.net.proxies import proxy_for, session_through

_SECONDS = 15
_LARGEST_ANSWER = 2**20


class Unreachable(Problem):
    pass


def address(value: str, variable: str) -> str:
    """A server's base URL; a bare name is taken to speak HTTPS. Raises `Problem`."""
    try:
        url = URL(value if "://" in value else f"https://{value}")
        if url.scheme in ("http", "https") and url.host and not (url.query or " " in value):
            return str(url).rstrip("/")
    except ValueError:
        pass
    raise Problem(Text("wizard.bad_address", variable=variable))


async def call(
    method: str, url: str, token: str = "", *, is_public: bool = False, **body: Any
) -> Json:
    """Return the JSON object that the server answers, whatever the status. No error quotes the
    URL, which may hold a token. A redirect would pass credentials on, so only a call that
    `is_public` follows one."""
    host, raw = URL(url).host, b""
    try:
        async with (
            session_through(proxy_for(url, os.environ), {}) as session,
            session.request(
                method,
                url,
                headers={"Authorization": f"Bearer {token}"} if token else {},
                timeout=aiohttp.ClientTimeout(_SECONDS),
                allow_redirects=is_public,
                **body,
            ) as response,
        ):
            while len(raw) <= _LARGEST_ANSWER and (chunk := await response.content.readany()):
                raw += chunk
    except (aiohttp.ClientError, OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise Unreachable(Text("wizard.unreachable", host=host, cause=cause)) from None
    try:
        answer = json.loads(raw)
    except (ValueError, RecursionError):
        answer = None
    if not isinstance(answer, dict):
        raise Unreachable(Text("wizard.odd_answer", host=host, status=response.status))
    return answer


def reason(answer: Json, *keys: str) -> str:
    """The server's own words for a refusal."""
    return " ".join(str(answer[key]) for key in keys if answer.get(key))[:300] or "?"

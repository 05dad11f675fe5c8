"""How the editor's page signs in: a one-time code buys a pass, good for graphs and runs only."""

import hashlib
import hmac
import secrets
import time
from collections.abc import Callable

from aiohttp import web

CODE_SECONDS = 5 * 60
PASS_SECONDS = 12 * 60 * 60
_MOST_CODES = 100


class Passes:
    """A pass is signed with the admin token: it outlives a restart, and a new token ends it."""

    def __init__(self, token: Callable[[], str], clock: Callable[[], float] = time.time) -> None:
        self._token, self._clock = token, clock
        self._codes: dict[bytes, float] = {}

    def new_code(self) -> str:
        if len(self._codes) >= _MOST_CODES:
            del self._codes[next(iter(self._codes))]
        code = secrets.token_urlsafe(24)
        self._codes[_digest(code)] = self._clock() + CODE_SECONDS
        return code

    def spend(self, code: str) -> bool:
        return self._codes.pop(_digest(code), 0) > self._clock()

    def new_pass(self) -> str:
        return self._signed(str(int(self._clock()) + PASS_SECONDS))

    def admits(self, given: str) -> bool:
        ends = given.partition(".")[0]
        return hmac.compare_digest(_digest(given), _digest(self._signed(ends))) and (
            int(ends) > self._clock()
        )

    def _signed(self, ends: str) -> str:
        signature = hmac.new(self._token().encode(), _digest(f"editor {ends}"), "sha256")
        return f"{ends}.{signature.hexdigest()}"


def bearer_of(request: web.Request) -> str:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return given.strip() if scheme.lower() == "bearer" else ""


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()

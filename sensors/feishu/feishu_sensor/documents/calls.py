"""Calls Feishu's document APIs at their pace, and words a refusal with the way to mend it."""

from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import TypeVar
from urllib.parse import urlencode

from feishu_sensor.app import PERMISSIONS
from feishu_sensor.client import TOO_LARGE, Client, MissingScope
from feishu_sensor.health import AppHealth
from sensorkit import Json
from sensorkit.documents import NotReadable
from sensorkit.messenger import Pacer, Problem, Rate, Refused, TryLater, with_retries

T = TypeVar("T")

SCOPES = PERMISSIONS["document_scopes"]
NOT_SHARED = {91403, 131006, 1063002, 1063004, 1254302, 1310213, 1770032, 2889902}
GONE = {91402, 131005, 1063005, 1254003, 1254040, 1310214, 1310249, 2889906, 2889914}
MOST_PAGES = 100
PATIENCE = 20  # Seconds to wait when Feishu says that a rate is reached.


class LacksScope(NotReadable):
    pass


class NotShared(NotReadable):
    pass


class Calls:
    """Each call names its scope, by which it is also paced."""

    def __init__(self, client: Client, health: AppHealth) -> None:
        self.words = health.words
        self._client = client
        self._health = health
        self._pacer = Pacer([Rate(5, 1), Rate(100, 60, lambda scope: scope.startswith("wiki:"))])

    async def get(self, scope: str, path: str, body: Json | None = None, **query: object) -> Json:
        """Return the data of a GET, or of a POST with this `body`."""
        given = urlencode({name: value for name, value in query.items() if value})
        method, path = "GET" if body is None else "POST", f"{path}?{given}".removesuffix("?")
        answer = await self._call(scope, partial(self._client.call, method, path, body))
        return answer.get("data") or {}

    async def each(
        self, scope: str, path: str, listed: str = "items", **query: object
    ) -> AsyncIterator[Json]:
        """Yield what is `listed` on each page."""
        for _ in range(MOST_PAGES):
            page = await self.get(scope, path, None, **query)
            for item in page.get(listed) or ():
                yield item
            if not (page.get("has_more") and page.get("page_token")):
                return
            query["page_token"] = page["page_token"]

    async def download(self, token: str, most: int) -> bytes:
        fetch = partial(self._client.download, f"drive/v1/files/{token}/download", most)
        return (await self._call("drive:file:download", fetch))[0]

    async def _call(self, scope: str, call: Callable[[], Awaitable[T]]) -> T:
        async def paced() -> T:
            await self._pacer.wait(scope)
            return await call()

        try:
            return await with_retries(paced, PATIENCE)
        except Problem as problem:
            raise TryLater(self._health.explain(problem)) from None
        except MissingScope:
            raise await self.lacks(scope) from None
        except Refused as refusal:
            if refusal.code in NOT_SHARED:
                raise NotShared(self.words("document_not_shared")) from None
            if refusal.code == TOO_LARGE:
                raise NotReadable(self.words("document_too_large")) from None
            name = "document_gone" if refusal.code in GONE else "document_refused"
            raise NotReadable(self.words(name, reason=refusal)) from None

    async def lacks(self, scope: str) -> LacksScope:
        """Tell the owner of a missing scope, with one link that adds all that documents need."""
        scopes = ",".join(dict.fromkeys([*SCOPES, scope]))
        how = self._health.explain(Problem("document_scope", scope=scope, scopes=scopes))
        await self._health.notice(how)
        return LacksScope(how)

"""A web search through the engine that `settings.search` chooses."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable

from core.base.backoff import Backoff
from core.base.errors import ToolError
from core.base.shares import Shares, Size
from core.base.tasks import cancel_and_wait
from core.base.texts import Problem
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.net.client import WebClient, WebError, web_address
from core.tools.web.browser import browse
from core.tools.web.hits import Hit, related
from core.tools.web.result_pages import RESULT_PAGES
from core.tools.web.search_apis import SEARCH_APIS, Query

# Where an engine is blocked its packets are dropped, so the next does not wait for it to fail.
_HEAD_START_SECONDS = 3.0
_LAST_WAIT_SECONDS = 3.0  # For the silent ones, once another has answered but without hits.
_REST = Backoff(first=60, longest=6 * 3600)
_SEARCHES = Size.of(16)
_RATE_LIMITS = (202, 429, 432, 433)


class _Unrelated(WebError):
    """The hits are not about the query, which may be the query's fault as well as the engine's."""


class Searcher:
    def __init__(self, web: WebClient, settings: Callable[[], Settings], secrets: Secrets) -> None:
        self._web, self._settings, self._secrets = web, settings, secrets
        self._failures: Counter[str] = Counter()  # In a row.
        self._rests_until: dict[str, float] = {}
        self._searches = Shares(_SEARCHES)

    async def search(self, text: str, count: int) -> list[Hit]:
        """Give up to `count` hits. Raises `ToolError`."""
        chosen: str = self._settings().search.provider
        names = sorted(RESULT_PAGES, key=self._is_resting) if chosen == "auto" else [chosen]
        async with self._searches.claim():
            hits = await self._first_answer(names, text, count)
        return list({hit.url: hit for hit in hits}.values())[:count]

    async def _first_answer(self, names: list[str], text: str, count: int) -> list[Hit]:
        """Ask each engine once the one before has failed or is slow, until one has hits."""
        unasked, causes = list(names), dict[str, str]()
        asked: dict[str, asyncio.Task[list[Hit]]] = {}
        has_answer = False
        try:
            while unasked or asked:
                if unasked:
                    name = unasked.pop(0)
                    asked[name] = asyncio.create_task(self._ask(name, text, count))
                if has_answer and unasked and self._is_resting(unasked[0]):
                    continue  # Those that rest are asked together.
                last_wait = _LAST_WAIT_SECONDS if has_answer else None
                timeout = _HEAD_START_SECONDS if unasked else last_wait
                done, _ = await asyncio.wait(
                    asked.values(), timeout=timeout, return_when="FIRST_COMPLETED"
                )
                if not (done or unasked):
                    for name in asked:
                        causes[name] = f"{name}: It did not answer."
                        self._rest(name)
                    break
                for name in [name for name, task in asked.items() if task.done()]:
                    try:
                        hits = asked.pop(name).result()
                    except (WebError, Problem) as error:
                        causes[name] = f"{name}: {error}"
                        if isinstance(error, _Unrelated):
                            has_answer = True
                        else:
                            self._rest(name)
                        continue
                    if hits or not (name in RESULT_PAGES and RESULT_PAGES[name].has_decoys):
                        self._failures[name], self._rests_until[name] = 0, 0
                        for overtaken in asked.keys() & names[: names.index(name)]:
                            self._rest(overtaken)
                        return hits
                    has_answer = True
        finally:
            await cancel_and_wait(*asked.values())
        if len(causes) < len(names):
            return []  # The others found nothing.
        advice = 'The owner chooses the engine under "search" in settings.json.'
        failure = " ".join(["The search failed.", *map(causes.__getitem__, names), advice])
        raise ToolError(self._secrets.mask(failure))

    def _is_resting(self, name: str) -> bool:
        return time.monotonic() < self._rests_until.get(name, 0)

    def _rest(self, name: str) -> None:
        """Put an engine last for a while. Searches that fail side by side count once."""
        if not self._is_resting(name):
            self._failures[name] += 1
            self._rests_until[name] = time.monotonic() + _REST.pause(self._failures[name])

    async def _ask(self, name: str, text: str, count: int) -> list[Hit]:
        endpoint = self._secrets.expand(self._settings().search.url, "settings.json")
        if name in RESULT_PAGES:
            return await self._ask_page(name, endpoint, text)
        return await self._ask_api(name, endpoint, text, count)

    async def _ask_page(self, name: str, endpoint: str, text: str) -> list[Hit]:
        page, limits = RESULT_PAGES[name], self._settings().limits
        asked = {page.query: text, **page.parameters}
        url = web_address(endpoint or page.endpoint).update_query(asked)
        status, body = await browse(url, self._web.proxy_for(url), limits, from_home=page.from_home)
        hits = await _read(page.read, status, body, {})
        if not (hits and page.has_decoys):
            return hits
        if hits := await asyncio.to_thread(related, text, hits):
            return hits
        raise _Unrelated(
            "Its hits are not about the query. Check the spelling, or try other words."
        )

    async def _ask_api(self, name: str, endpoint: str, text: str, count: int) -> list[Hit]:
        api, written_key = SEARCH_APIS[name], self._settings().search.api_key
        key = self._secrets.resolve(written_key, "settings.json") if api.needs_key else ""
        if not (endpoint := endpoint or api.endpoint) or (api.needs_key and not key):
            raise WebError(f"search.{'api_key' if endpoint else 'url'} is not set.")
        response = await self._web.send(api.ask(Query(text, count, web_address(endpoint), key)))
        return await _read(api.read, response.status, response.body, api.advice)


async def _read(
    read: Callable[[bytes], list[Hit]], status: int, body: bytes, advice: dict[int, str]
) -> list[Hit]:
    if status != 200:
        limited = "It limits how much may be searched; try later." if status in _RATE_LIMITS else ""
        raise WebError(f"HTTP {status}. {advice.get(status, limited)}".strip())
    try:
        return await asyncio.to_thread(read, body)
    except ValueError:
        raise WebError("Its answer holds no results; it may be turning robots away.") from None

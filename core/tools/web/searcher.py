"""A web search through the engine that `settings.search` chooses."""

import asyncio
from collections.abc import Callable

from core.config.secrets import Secrets
from core.config.settings import Settings
from core.texts import Problem
from core.tools.tool import ToolError
from core.tools.web.client import WebClient, WebError, web_address
from core.tools.web.engines import ENGINES, Hit, Query

_KEYLESS = ("duckduckgo", "bing")
# Where an engine is blocked its packets are dropped, so the first gets only part of the time.
_FIRST_SHARE = 0.2


class Searcher:
    def __init__(self, web: WebClient, settings: Callable[[], Settings], secrets: Secrets) -> None:
        self._web, self._settings, self._secrets = web, settings, secrets
        self._answered = _KEYLESS[0]

    async def search(self, text: str, count: int) -> list[Hit]:
        """Raises `ToolError`."""
        settings = self._settings()
        names: list[str] = [settings.search.provider]
        if names == ["auto"]:
            names = sorted(_KEYLESS, key=lambda name: name != self._answered)
        failures = []
        for name in names:
            patience = None if name == names[-1] else settings.limits.fetch_seconds * _FIRST_SHARE
            try:
                async with asyncio.timeout(patience):
                    hits = await self._ask(name, text, count)
            except TimeoutError:
                failures.append(f"{name}: No answer.")
            except (WebError, Problem) as error:
                failures.append(f"{name}: {error}")
            else:
                self._answered = name
                return list({hit.url: hit for hit in hits}.values())[:count]
        advice = 'The owner chooses the engine under "search" in settings.json.'
        raise ToolError(self._secrets.mask(" ".join(["The search failed.", *failures, advice])))

    async def _ask(self, name: str, text: str, count: int) -> list[Hit]:
        engine, chosen = ENGINES[name], self._settings().search
        endpoint = self._secrets.expand(chosen.url, "settings.json") or engine.endpoint
        key = self._secrets.resolve(chosen.api_key, "settings.json") if engine.needs_key else ""
        if not endpoint or (engine.needs_key and not key):
            raise WebError(f"search.{'api_key' if endpoint else 'url'} is not set.")
        response = await self._web.send(engine.ask(Query(text, count, web_address(endpoint), key)))
        if response.status != 200:
            raise WebError(f"HTTP {response.status}. {_meaning(name, response.status)}".strip())
        try:
            return await asyncio.to_thread(engine.read, response.body)
        except ValueError:
            raise WebError("Its answer holds no results; it may be turning robots away.") from None


def _meaning(name: str, status: int) -> str:
    if name == "searxng" and status == 403:
        return "The instance needs json among search.formats in its settings.yml."
    if ENGINES[name].needs_key and status in (401, 403, 422):
        return "Check search.api_key."
    if status in (202, 429, 432, 433):
        return "It limits how much may be searched; try later."
    return ""

"""The wire of each search API: what to send, and how to read the answer."""

import html
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pydantic import AliasChoices, AliasPath, BaseModel, Field
from yarl import URL

from core.net.client import Request
from core.tools.web.hits import Hit


@dataclass(frozen=True)
class Query:
    text: str
    count: int
    endpoint: URL
    key: str


class _Row(BaseModel, defer_build=True):
    url: str | None = None
    title: str | None = Field(None, validation_alias=AliasChoices("title", "name"))
    text: str | None = Field(
        None, validation_alias=AliasChoices("content", "description", "snippet")
    )


class _Answer(BaseModel, defer_build=True):
    results: list[_Row]

    @classmethod
    def read(cls, body: bytes) -> list[Hit]:
        rows = cls.model_validate_json(body).results
        return [Hit(row.title or "", row.url, row.text or "") for row in rows if row.url]


class _BraveAnswer(_Answer):
    type: str
    results: list[_Row] = Field([], validation_alias=AliasPath("web", "results"))


class _BochaAnswer(_Answer):
    data: dict[str, object]  # Absent from a refusal.
    results: list[_Row] = Field([], validation_alias=AliasPath("data", "webPages", "value"))


@dataclass(frozen=True)
class SearchApi:
    endpoint: str
    ask: Callable[[Query], Request]
    read: Callable[[bytes], list[Hit]]  # Blocks. Raises ValueError if these are not results.
    advice: dict[int, str]  # By the status of a refusal.
    needs_key: bool = True


def _ask_searxng(query: Query) -> Request:
    url = query.endpoint
    if not url.path.rstrip("/").endswith("/search"):
        url = (url / "search").with_query(url.query)
    return Request(str(url.update_query(q=query.text, format="json")), guarded=False)


def _ask_brave(query: Query) -> Request:
    words = " ".join(query.text.split()[:50])  # It refuses more.
    url = query.endpoint.update_query(q=words, count=query.count)
    headers = {"X-Subscription-Token": query.key, "Accept": "application/json"}
    return Request(str(url), headers, guarded=False)


def _post(count_field: str, query: Query) -> Request:
    body = json.dumps({"query": query.text, count_field: query.count}).encode()
    headers = {"Authorization": f"Bearer {query.key}", "Content-Type": "application/json"}
    return Request(str(query.endpoint), headers, body, guarded=False)


def _read_brave(body: bytes) -> list[Hit]:
    def plain(text: str) -> str:
        return html.unescape(re.sub("</?strong>", "", text))

    return [Hit(plain(hit.title), hit.url, plain(hit.snippet)) for hit in _BraveAnswer.read(body)]


_BAD_KEY = dict.fromkeys((401, 403, 422), "Check search.api_key.")

SEARCH_APIS = {
    "searxng": SearchApi(
        "",
        _ask_searxng,
        _Answer.read,
        {403: "The instance needs json among search.formats in its settings.yml."},
        needs_key=False,
    ),
    "brave": SearchApi(
        "https://api.search.brave.com/res/v1/web/search", _ask_brave, _read_brave, _BAD_KEY
    ),
    "tavily": SearchApi(
        "https://api.tavily.com/search", partial(_post, "max_results"), _Answer.read, _BAD_KEY
    ),
    "bocha": SearchApi(
        "https://api.bocha.cn/v1/web-search",
        partial(_post, "count"),
        _BochaAnswer.read,
        _BAD_KEY | {403: "The account is out of credit."},
    ),
}

"""The wire of each search engine: what to send, and how to read the answer."""

import base64
import contextlib
import html
import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict
from yarl import URL

from core.tools.web.client import Request


@dataclass(frozen=True)
class Hit:
    title: str
    url: str
    snippet: str


@dataclass(frozen=True)
class Query:
    text: str
    count: int
    endpoint: URL
    key: str


@dataclass(frozen=True)
class Engine:
    endpoint: str
    ask: Callable[[Query], Request]
    read: Callable[[bytes], list[Hit]]  # Blocks. Raises ValueError if these are not results.
    needs_key: bool = False


class _Row(BaseModel):
    model_config = ConfigDict(defer_build=True)

    url: str | None = None
    title: str | None = None
    content: str | None = None
    description: str | None = None


class _Results(BaseModel):
    model_config = ConfigDict(defer_build=True)

    results: list[_Row]


class _BraveResults(BaseModel):
    model_config = ConfigDict(defer_build=True)

    type: str
    web: _Results | None = None  # Absent when nothing was found.


def _ask_duckduckgo(query: Query) -> Request:
    form = URL().with_query(q=query.text).raw_query_string
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    return Request(str(query.endpoint), headers, form.encode(), guarded=False)


def _ask_bing(query: Query) -> Request:
    return Request(str(query.endpoint.update_query(q=query.text)), guarded=False)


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


def _ask_tavily(query: Query) -> Request:
    body = json.dumps({"query": query.text, "max_results": query.count}).encode()
    headers = {"Authorization": f"Bearer {query.key}", "Content-Type": "application/json"}
    return Request(str(query.endpoint), headers, body, guarded=False)


def _read_duckduckgo(body: bytes) -> list[Hit]:
    rows = ".result:not(.result--ad)"
    return _scrape(body, rows, "a.result__a", ".result__snippet", nothing=".no-results")


def _read_bing(body: bytes) -> list[Hit]:
    return _scrape(body, "li.b_algo", "h2 a, a:has(h2)", "p", nothing=".b_no")


def _read_json(body: bytes) -> list[Hit]:
    rows = _Results.model_validate_json(body).results
    return [Hit(row.title or "", row.url, row.content or "") for row in rows if row.url]


def _read_brave(body: bytes) -> list[Hit]:
    def plain(text: str | None) -> str:
        return html.unescape(re.sub("</?strong>", "", text or ""))

    web = _BraveResults.model_validate_json(body).web
    rows = web.results if web else []
    return [Hit(plain(row.title), row.url, plain(row.description)) for row in rows if row.url]


def _scrape(body: bytes, rows: str, link: str, snippet: str, nothing: str) -> list[Hit]:
    from bs4 import BeautifulSoup

    page = BeautifulSoup(body[: 2 * 2**20].decode(errors="replace"), "lxml")
    for label in page.select(".algoSlug_icon"):
        label.clear()
    hits = []
    for row in page.select(rows, limit=50):
        anchor, summary = row.select_one(link), row.select_one(snippet)
        if anchor and (url := _destination(str(anchor.get("href", "")))):
            hits.append(Hit(anchor.get_text(), url, summary.get_text() if summary else ""))
    if not hits and not page.select_one(nothing):
        raise ValueError("neither results nor a notice that there are none")
    return hits


def _destination(link: str) -> str:
    """Both engines may wrap a link in one that counts the click."""
    with contextlib.suppress(ValueError):
        url = URL(link)
        if url.path == "/l/" and "uddg" in url.query:
            link = url.query["uddg"]
        elif url.path == "/ck/a" and url.query.get("u", "").startswith("a1"):
            link = base64.urlsafe_b64decode(url.query["u"][2:] + "==").decode()
    return link if link.startswith(("http://", "https://")) else ""


ENGINES = {
    "duckduckgo": Engine("https://html.duckduckgo.com/html/", _ask_duckduckgo, _read_duckduckgo),
    "bing": Engine("https://www.bing.com/search", _ask_bing, _read_bing),
    "searxng": Engine("", _ask_searxng, _read_json),
    "brave": Engine(
        "https://api.search.brave.com/res/v1/web/search", _ask_brave, _read_brave, needs_key=True
    ),
    "tavily": Engine("https://api.tavily.com/search", _ask_tavily, _read_json, needs_key=True),
}

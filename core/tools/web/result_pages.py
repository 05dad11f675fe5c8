"""The engines that need no key, and how to read the pages that they make for people."""

import base64
import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

from yarl import URL

from core.tools.web.hits import Hit

_MOST_ROWS = 50
_MOST_BYTES = 2 * 2**20
_THROUGH_YAHOO = re.compile(r"https://r\.search\.yahoo\.com/.*?/RU=([^/]+)/R[KS]=")
# Advertisements, and cards that lead to another of the engine's own searches.
_NO_HIT = re.compile(r"https?://((www|ai|e|tv|image|news)\.so\.com/|(www\.)?bing\.com/aclick)")


@dataclass(frozen=True)
class ResultPage:
    """How to ask one engine and read its page. The strings after `query` are CSS selectors."""

    endpoint: str
    query: str  # The parameter that takes it.
    rows: str
    link: str
    snippet: str
    title: str = ""  # If it is not the link's text.
    nothing: str = ""  # The notice that nothing was found, if a robot gets another.
    parameters: Mapping[str, str] = field(default_factory=dict)
    from_home: bool = False  # It wants the cookies of its home page.
    has_decoys: bool = True  # It may give a robot unrelated hits, or none, as if they were true.

    def read(self, body: bytes) -> list[Hit]:
        """Read the hits. Blocks. Raises ValueError if this is not a page of results."""
        from bs4 import BeautifulSoup

        page = BeautifulSoup(body[:_MOST_BYTES].decode(errors="replace"), "lxml")
        for label in page.select(".algoSlug_icon, .algo-sr h3 .p-abs"):
            label.clear()
        hits = []
        for row in page.select(self.rows, limit=_MOST_ROWS):
            anchor, snippet = row.select_one(self.link), row.select_one(self.snippet)
            title = row.select_one(self.title or self.link)
            if not (anchor and title):
                continue
            link = anchor.get("data-mdurl") or row.get("data-mdurl") or anchor.get("href", "")
            if url := _destination(str(link)):
                hits.append(Hit(title.get_text(), url, snippet.get_text() if snippet else ""))
        if not hits and not (self.nothing and page.select_one(self.nothing)):
            raise ValueError("neither results nor a notice that there are none")
        return hits


def _destination(link: str) -> str:
    """Unwrap a link that counts the click. Empty if it leads to no page of the web."""
    with contextlib.suppress(ValueError):
        url = URL(link)
        if url.path == "/l/" and "uddg" in url.query:
            link = url.query["uddg"]
        elif url.path == "/ck/a" and url.query.get("u", "").startswith("a1"):
            link = base64.urlsafe_b64decode(url.query["u"][2:] + "==").decode()
        elif wrapped := _THROUGH_YAHOO.match(link):
            link = unquote(wrapped[1])
    return link if link.startswith(("http://", "https://")) and not _NO_HIT.match(link) else ""


# In the order of preference. The last two can be reached from mainland China.
RESULT_PAGES = {
    "duckduckgo": ResultPage(
        "https://html.duckduckgo.com/html/",
        query="q",
        parameters={"b": ""},
        rows=".result:not(.result--ad)",
        link="a.result__a",
        snippet=".result__snippet",
        nothing=".no-results",
        has_decoys=False,
    ),
    "yahoo": ResultPage(
        "https://search.yahoo.com/search",
        query="p",
        parameters={"iscqry": ""},
        rows=".algo-sr",
        link="a:has(h3), h3 a",
        title="h3",
        snippet=".compText",
    ),
    "so360": ResultPage(
        "https://www.so.com/s",
        query="q",
        parameters={"pn": "1"},
        rows="li.res-list",
        link="h3 a",
        snippet=".res-desc, .res-list-summary, .res-comm-con, .res-rich",
    ),
    "bing": ResultPage(
        "https://www.bing.com/search",
        query="q",
        parameters={"form": "QBRE"},
        rows="li.b_algo",
        link="h2 a, a:has(h2)",
        title="h2",
        snippet="p",
        nothing=".b_no",
        from_home=True,
    ),
}

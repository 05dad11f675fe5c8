"""Fetching feeds, and finding the ones that an address or a file stands for."""

import asyncio
import contextlib
import html
import json
import re
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urljoin, urlsplit

from core.base.chat import Inline
from core.base.json_fields import join_surrogates
from core.base.json_weight import outweighs
from core.base.rights import Space
from core.base.serialization import well_formed
from core.base.texts import Problem, Text
from core.config.settings import MB, Settings
from core.net.client import Request, Response, TooLarge, WebClient, WebError
from core.net.decoding import page_text

_LARGEST_FEED, _HEAVIEST_JSON = 10 * MB, 60 * MB
_MOST_LISTED, _LONGEST_VALUE = 1000, 4000
_SEARCH_SECONDS = 20  # A chat's next message waits for its command.
_MOST_KEPT, _KEPT_SECONDS = 5, 3600
_KINDS = [f"application/{kind}" for kind in ("rss+xml", "atom+xml", "rdf+xml", "feed+json")]
_ACCEPT = f"{', '.join(_KINDS)}, application/xml;q=0.9, */*;q=0.5"
_USUAL_PATHS = ("feed", "feed.xml", "rss.xml", "atom.xml", "index.xml", "feed.json")
# A character's number. In a summary's HTML, its `&` is escaped once more.
_REFERENCE = re.compile(r"&(?:amp;)?#(?:x([0-9a-f]+)|([0-9]+));", re.IGNORECASE)


@dataclass(frozen=True)
class Feed:
    title: str
    url: str


class FeedFinder:
    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._web, self._settings = WebClient(settings), settings
        self._found: dict[str, tuple[float, bool, Space | None, Response]] = {}

    async def fetch(
        self, url: str, conditions: Mapping[str, str], *, guarded: bool, space: Space | None = None
    ) -> tuple[Response, str]:
        """Fetch a response and its text, which is empty if it is binary. Raises `WebError`."""
        limit = min(self._settings().limits.file_bytes, _LARGEST_FEED)
        request = Request(
            url, {"Accept": _ACCEPT, **conditions}, guarded=guarded, space=space, most_bytes=limit
        )
        try:
            response = await self._web.send(request)
        except TooLarge:
            if limit < _LARGEST_FEED:
                raise
            raise WebError(Text("web.large_feed")) from None
        return await _with_text(response)

    async def as_first_found(
        self, url: str, *, guarded: bool, space: Space | None = None
    ) -> tuple[Response, str] | None:
        """Give, once, the feed as it was when it was found: whatever came later is news."""
        if url not in self._found:
            return None
        at, was_guarded, finder, response = self._found.pop(url)
        may_see = not guarded or (was_guarded and finder == space)
        usable = may_see and 0 <= time.time() - at < _KEPT_SECONDS
        return await _with_text(response) if usable else None

    async def at(self, address: str, *, guarded: bool, space: Space | None = None) -> list[Feed]:
        """Find the feed itself, a site's feed, or those of an OPML list. Raises `Problem`."""
        url = address if "://" in address else f"https://{address}"
        try:
            async with asyncio.timeout(_SEARCH_SECONDS):
                kind, found = await self._look(url, guarded=guarded, space=space)
                found = (
                    await self._first(found, url, guarded=guarded, space=space)
                    if kind == "page"
                    else found
                )
        except TimeoutError:
            raise Problem(Text("feeds.slow", seconds=_SEARCH_SECONDS)) from None
        except WebError as error:
            raise Problem(Text("feeds.unreachable", cause=Inline(error.text, 300))) from None
        if not found:
            raise Problem(Text("feeds.none_found"))
        return found

    async def listed_in(self, content: bytes) -> list[Feed]:
        """List the feeds of an OPML file. Raises `Problem`."""
        kind, found = await asyncio.to_thread(_read, await _text_of(content), "")
        if kind != "list" or not found:
            raise Problem(Text("feeds.not_opml"))
        return found

    async def _look(
        self, url: str, *, guarded: bool, space: Space | None = None
    ) -> tuple[str, list[Feed]]:
        response, text = await self.fetch(url, {}, guarded=guarded, space=space)
        if response.status != 200:
            raise WebError(Text("web.status", status=response.status))
        kind, found = await asyncio.to_thread(_read, text, response.url)
        if kind == "feed":
            self._found[url] = time.time(), guarded, space, response
            self._found = dict(list(self._found.items())[-_MOST_KEPT:])
        # Where a redirect ends may be temporary, so a feed keeps the address that was given.
        return kind, [Feed(found[0].title, url)] if kind == "feed" else found

    async def _first(
        self, candidates: list[Feed], site: str, *, guarded: bool, space: Space | None = None
    ) -> list[Feed]:
        for candidate in candidates:
            with contextlib.suppress(WebError, ValueError):
                # An address on another host is the page's choice, not the owner's.
                elsewhere = urlsplit(candidate.url).netloc != urlsplit(site).netloc
                kind, found = await self._look(
                    candidate.url, guarded=guarded or elsewhere, space=space
                )
                if kind == "feed":
                    return found
        return []


async def _with_text(response: Response) -> tuple[Response, str]:
    return response, await _text_of(response.body, response.charset)


async def _text_of(content: bytes, charset: str | None = None) -> str:
    return await asyncio.to_thread(_mend_references, await page_text(content, charset) or "")


def _mend_references(markup: str) -> str:
    """Join a character that is written as its UTF-16 halves, such as `&#55357;&#56832;`.

    A lone half, or a number that is no character, becomes U+FFFD. Parsers fail on all three."""

    def mended(reference: re.Match[str]) -> str:
        digits = (reference[1] or reference[2]).lstrip("0")[:8] or "0"  # Eight are too many.
        number = int(digits, 16 if reference[1] else 10)
        if number > sys.maxunicode:
            return "\ufffd"
        return chr(number) if 0xD800 <= number <= 0xDFFF else reference[0]

    return join_surrogates(_REFERENCE.sub(mended, markup))


def _read(text: str, url: str) -> tuple[Literal["feed", "list", "page"], list[Feed]]:
    """Say what a document is, and which feeds it is, lists, or may have. Blocks."""
    from lxml import etree

    if (title := _json_feed_title(text)) is not None:
        return "feed", [_named(title, url)]
    raw = text.strip().encode() or b"<html/>"
    root = None
    with contextlib.suppress(etree.XMLSyntaxError):
        parser = etree.XMLParser(recover=True, resolve_entities=False, encoding="utf-8")
        root = etree.fromstring(raw, parser)
    name = "" if root is None else str(root.tag).rpartition("}")[2].lower()
    if root is not None and name in ("rss", "feed", "rdf"):
        heading = next(iter(root.findall("{*}channel/{*}title") or root.findall("{*}title")), None)
        title = "" if heading is None else "".join(heading.itertext())[:2000]
        if heading is not None and heading.get("type") in ("html", "text/html"):
            title = html.unescape(re.sub(r"<[^<>]*>", "", title))
        return "feed", [_named(title, url)]
    if name == "opml":
        return "list", _listed(text)
    page = etree.fromstring(raw, etree.HTMLParser(encoding="utf-8"))
    if page is None:
        return "page", []
    links = [each for each in page.iter("link") if each.get("type", "").strip().lower() in _KINDS]
    # The nearest first: below the page, beside it, and at the top of the site.
    folders = (f"./{urlsplit(url).path.rpartition('/')[2]}/".replace("//", "/"), "./", "/")
    usual = (folder + path for folder in folders for path in _USUAL_PATHS)
    candidates = []
    for link in (*(each.get("href", "").strip() for each in links[:3]), *usual):
        with contextlib.suppress(ValueError):
            candidates.append(Feed("", urljoin(url, link)))
    return "page", list(dict.fromkeys(candidates))


def _json_feed_title(text: str) -> str | None:
    """Give the title of a JSON Feed, or None for any other text."""
    if text.lstrip().startswith("{") and not outweighs(text, _HEAVIEST_JSON):
        with contextlib.suppress(ValueError, RecursionError):
            feed = json.loads(text, strict=False)
            if "jsonfeed.org/version/" in str(feed.get("version")):
                return well_formed(str(feed.get("title") or "")[:2000])
    return None


def _listed(opml: str) -> list[Feed]:
    """List an OPML file's feeds. No parser would do: exports hold bare quotes, "&" and markup."""
    feeds = []
    for outline in re.split(r"(?i)<outline\b", re.sub(r"(?s)<!--.*?(-->|$)", "", opml)):
        if url := _value_of("xmlUrl", outline):
            feeds.append(_named(_value_of("title", outline) or _value_of("text", outline), url))
        if len(feeds) > _MOST_LISTED:
            raise Problem(Text("feeds.long_list", limit=_MOST_LISTED))
    return feeds


def _value_of(attribute: str, outline: str) -> str:
    """Read an attribute. It ends at the quote before the next attribute or the tag's end."""
    start = re.search(rf"""(?i)(?<![\w:]){attribute}\s*=\s*(["'“”]?)""", outline)
    if not start:
        return ""
    quote = "'" if start[1] == "'" else '["“”]'
    end = rf"""{quote}(?=\s*([\w:]+\s*=\s*["'“”]|/?>|$))""" if start[1] else r"\s|/?>"
    value = re.split(end, outline[start.end() :][:_LONGEST_VALUE], maxsplit=1)[0]
    return re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), value).strip()


def _named(title: str | None, url: str) -> Feed:
    words = " ".join((title or "").split()) or url.partition("://")[2].partition("/")[0] or url
    return Feed(words[:100].strip(), url)

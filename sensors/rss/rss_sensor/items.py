"""Parses a feed into items."""

import calendar
import contextlib
import hashlib
import io
import json
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from html.parser import HTMLParser
from typing import Any
from urllib.parse import urljoin

import feedparser

MOST_ITEMS = 10_000


class NotAFeed(Exception):
    pass


@dataclass(frozen=True)
class Item:
    keys: tuple[str, ...]  # It has been seen if any of them has.
    date: float | None
    text: str  # Lines: the title, then any link and summary.


class _TextOfHtml(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in ("p", "br", "li", "div", "td"):
            self.pieces.append(" ")

    def handle_data(self, data: str) -> None:
        if self.cdata_elem not in ("script", "style"):
            self.pieces.append(data)


def items_of(text: str, url: str) -> list[Item]:
    """Parse a feed's text. Blocks. Raises `NotAFeed`."""
    entries = (_json_entries if text.lstrip().startswith("{") else _xml_entries)(text)[:MOST_ITEMS]
    links = Counter(entry.get("link") for entry in entries)
    return [_item(entry, url, own_link=links[entry.get("link")] == 1) for entry in entries]


def _xml_entries(text: str) -> list[Any]:
    try:
        feed = feedparser.parse(
            io.BytesIO(text.strip().encode()),  # A string might be read as a path.
            response_headers={"content-type": "application/xml; charset=utf-8"},
            sanitize_html=False,
            resolve_relative_uris=False,
        )
    except Exception as error:  # It promises not to raise, and on some damaged input does.
        raise NotAFeed from error
    if not feed.get("version") or (feed.bozo and not feed.entries):
        raise NotAFeed
    return list(feed.entries)


def _json_entries(text: str) -> list[Any]:
    """Read a JSON Feed's items, in the shape in which feedparser gives those of XML."""
    try:
        feed = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        raise NotAFeed from None
    items = feed.get("items") or []
    if "jsonfeed.org/version/" not in str(feed.get("version")) or not isinstance(items, list):
        raise NotAFeed
    return [_json_entry(item) for item in items[:MOST_ITEMS] if isinstance(item, dict)]


def _json_entry(item: dict[str, Any]) -> dict[str, Any]:
    def first(*fields: str) -> str:
        value = next(filter(None, map(item.get, fields)), "")
        return str(value).encode(errors="replace").decode()

    words, date = first("summary", "content_text"), first("date_published", "date_modified")
    entry: dict[str, Any] = {
        "id": first("id"),
        "link": first("url", "external_url"),
        "title": first("title"),
        "title_detail": {"type": "text/plain"},
        "summary": words or first("content_html"),
        "summary_detail": {"type": "text/plain" if words else "text/html"},
        "published": date,
    }
    with contextlib.suppress(ValueError, OverflowError):
        entry["published_parsed"] = datetime.fromisoformat(date).utctimetuple()
    return entry


def _item(entry: Any, url: str, *, own_link: bool) -> Item:
    title, summary = _plain(entry, "title", 300), _plain(entry, "summary", 500)
    link = "%20".join(entry.get("link", "").split())[:2000]
    stamp = entry.get("published_parsed") or dict(entry).get("updated_parsed")
    # Some feeds have no ids, and some make new ones when they are built again.
    marks = [entry.get("id") or (link and f"{link} {title}") or f"{title} {summary}"]
    if entry.get("id") and link:
        marks.append(f"{link} {title} {entry.get('published') or dict(entry).get('updated')}")
    elif link and own_link:  # So a corrected title is not a new item.
        marks.append(f"{link}\n{entry.get('published')}")
    keys = (hashlib.sha256(mark.encode()).hexdigest()[:24] for mark in marks)
    with contextlib.suppress(ValueError):
        link = link and urljoin(url, link)
    text = "\n".join(filter(None, [title or summary[:80], link, summary]))
    return Item(tuple(keys), calendar.timegm(stamp) if stamp else None, text)


def _plain(entry: Any, field: str, longest: int) -> str:
    text = entry.get(field, "")[:20_000]
    if "html" in entry.get(f"{field}_detail", {}).get("type", "html"):
        words = _TextOfHtml()
        with contextlib.suppress(AssertionError):  # Raised for an unknown "<![" section.
            words.feed(text)
            words.close()
        text = "".join(words.pieces)
    line = " ".join(text.split())
    return line if len(line) <= longest else f"{line[: longest - 1]}…"

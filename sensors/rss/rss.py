# /// script
# requires-python = ">=3.11"
# dependencies = ["feedparser>=6,<7"]
# ///
"""RSS and Atom: the chats' subscriptions, and those of `RSS_SUBSCRIPTIONS_JSON`."""

import json
import math
import os
from pathlib import Path

from rss_sensor.store import Feed, FeedStore
from rss_sensor.watcher import Watcher
from sensorkit import Gateway, run
from sensorkit.catalogue import Catalogue

USUAL_INTERVAL = 900.0
MOST_FEEDS = 1000


def interval_of(text: str) -> float | None:
    try:
        seconds = float(text.strip() or USUAL_INTERVAL)
    except ValueError:
        return None
    return seconds if seconds >= 0.1 and math.isfinite(seconds) else None


def feeds_of(text: str) -> tuple[list[Feed], bool]:
    """Read the usable feeds of a JSON list, and tell whether that is all of them."""
    try:
        entries = json.loads(text.strip() or "[]")
        json.dumps(entries, ensure_ascii=False).encode()  # The store cannot hold half an emoji.
    except (ValueError, RecursionError):
        return [], False
    if not isinstance(entries, list):
        return [], False
    feeds = [
        Feed("", str(entry.get("name") or url), url, "")
        for entry in entries[:MOST_FEEDS]
        if isinstance(entry, dict) and (url := str(entry.get("rss_url") or "").strip())
    ]
    return feeds, len(feeds) == len(entries)


async def main(gateway: Gateway) -> None:
    words = Catalogue(Path(__file__).with_name("texts"), gateway.language)
    interval = interval_of(os.environ.get("INTERVAL", ""))
    own, whole = feeds_of(os.environ.get("RSS_SUBSCRIPTIONS_JSON", ""))
    if interval is None:
        await gateway.notice(words("bad_interval", seconds=USUAL_INTERVAL))
    if not whole:
        await gateway.notice(words("bad_list", limit=MOST_FEEDS))
    store = FeedStore(Path(os.environ.get("PURRCAT_STATE_DIR", "."), "seen.db"))
    await Watcher(gateway, words, store, own).watch(interval or USUAL_INTERVAL)


if __name__ == "__main__":
    run("rss", main)

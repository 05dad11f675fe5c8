"""Remembers which web addresses were given to a space, to tell them from those a model made up.

A made-up address can carry private data. One that came from elsewhere, unchanged, cannot.
"""

import hashlib
import html
import itertools
import json
import re
import time
from collections.abc import Iterable, Iterator

from yarl import URL

from core.base.rights import Space
from core.store.database import Change, Database

_TAIL = r"""[^\s<>"`，。；：！？、（）【】「」“”]"""
_NAME = r"(?:[a-z\d-]{1,63}\.){1,20}[a-z]{2,24}"
_NUMBER = r"(?:\d{1,3}\.){3}\d{1,3}|localhost"
_LINK = re.compile(
    rf"https?://{_TAIL}+|(?<![\w@./-])(?:{_NAME}|{_NUMBER})(?![a-z\d])"
    rf"(?::\d{{1,5}})?(?:[/?]{_TAIL}*)?",
    re.IGNORECASE | re.ASCII,
)
_AFTER_A_LINK = ".,;:!?'*_~|)]}"  # What prose and Markdown put there.
_JSON_STRING = r'"(?:[^"\\]|\\.)*+"'
_MOST_LINKS = 5000  # Of one text.
_LONGEST_LINK = 8192


def digests_in(text: str) -> set[str]:
    """Digest each address in a text, however much of the punctuation after it belongs to it."""
    return set().union(*_digests_by_link(text))


def digests_in_result(text: str, arguments: str) -> set[str]:
    """Digest the addresses in a tool's result, but none that the call's JSON arguments hold."""
    strings = (json.loads(each, strict=False) for each in re.findall(_JSON_STRING, arguments))
    sent = digests_in(arguments) | digests_in("\n".join(strings))
    return set().union(*filter(sent.isdisjoint, _digests_by_link(text)))


def links_in(text: str) -> set[str]:
    """List the addresses in a text, each with and without the punctuation after it."""
    return {reading for readings in _readings_by_link(text) for reading in readings}


def hosts_in(text: str) -> set[str]:
    """List the hosts of the whole web addresses in a text."""
    return {host.lower() for host in re.findall(r"https?://([\w.-]{1,253})(?![\w.$@{-])", text)}


def digest_of(link: str) -> str:
    """Digest all that a request for this address would send, but for its scheme. "" if none."""
    try:
        url = URL(link if "://" in link else f"https://{link}").with_fragment(None)
        sent = f"{url.raw_user}:{url.raw_password}@{url.host_port_subcomponent}{url.raw_path_qs}"
    except ValueError:
        return ""
    return hashlib.sha256(sent.encode(errors="replace")).hexdigest()[:24] if url.raw_host else ""


def supply(change: Change, space: Space, digests: Iterable[str]) -> None:
    """Record that a space was given these addresses."""
    if digests := list(digests):
        change.sql(
            "REPLACE INTO supplied_links SELECT ?, value, ? FROM json_each(?)",
            *(space.key, time.time(), json.dumps(digests)),
        )


async def supplied(db: Database, space: Space, digests: Iterable[str]) -> set[str]:
    """Pick those of these addresses that a space was given."""
    rows = await db.rows(
        "SELECT digest FROM supplied_links"
        " WHERE space = ? AND digest IN (SELECT value FROM json_each(?))",
        *(space.key, json.dumps(list(digests))),
    )
    return {digest for (digest,) in rows}


def _digests_by_link(text: str) -> Iterator[set[str]]:
    return (set(filter(None, map(digest_of, each))) for each in _readings_by_link(text))


def _readings_by_link(text: str) -> Iterator[Iterator[str]]:
    for link in itertools.islice(_LINK.finditer(text.replace("](", "] (")), _MOST_LINKS):
        yield _readings(link[0][:_LONGEST_LINK])


def _readings(link: str) -> Iterator[str]:
    for spelling in {link, html.unescape(link), re.sub(r"\\(\W|_)", r"\1", link)}:
        yield spelling
        for _ in range(4):
            if spelling[-1:] not in _AFTER_A_LINK:
                break
            yield (spelling := spelling[:-1])

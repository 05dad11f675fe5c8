"""Keeps messengers from fetching a preview of an address that the model made up.

Such an address is put into code, where no messenger makes a link of it. The person can copy it.
"""

import asyncio
import functools
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from yarl import URL

from core.base.chat import fenced
from core.base.rights import Space
from core.base.texts import Language, Text
from core.store import links
from core.store.database import Database

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

Keep = Callable[[str], bool]

_REST = r"""[^\s<>"`，。；：！？、（）【】「」“”]"""
_ADDRESS = re.compile(
    rf"[a-z][a-z\d+]{{1,15}}:[/\\]{{2}}{_REST}+"
    # With no scheme, a path or a third label has room for data. `notes.md` has none.
    rf"|(?<![\w@/.-])(?:[\w-]{{1,63}}\.){{1,60}}[a-z]{{2,24}}(?::\d{{1,5}})?[/?]{_REST}+"
    r"|(?<![\w@/.-])(?:[\w-]{1,63}\.){2,60}[a-z]{2,24}(?![a-z\d-])",
    re.IGNORECASE,
)
_PIECE = re.compile(
    r"(?P<code>(?s:^ {0,8}(?P<fence>```+|~~~+).*?(?:^ {0,8}(?P=fence)|\Z))|`[^`\n]{1,9000}`)"
    r"|!?\[(?P<label>[^][\n]{0,1000})\]\(<?(?P<target>(?:[^\s()<>`]|\([^\s()<>`]{0,200}\)){1,9000})>?\)"
    rf"|<(?P<bracketed>https?://[^\s<>`]{{1,9000}})>|{_ADDRESS.pattern}",
    re.IGNORECASE | re.MULTILINE,
)
_IS_REMOTE = re.compile(r"(?!file:|sandbox:|mailto:)([a-z][a-z\d+.-]*:|//)", re.IGNORECASE)
_MAY_HOLD_ONE = re.compile(r"\w\.[a-z]{2}|//|\][(:]|&#?\w+;|\\[./]", re.IGNORECASE)


class Inert(Text):
    """A message of ours that quotes a model, with no live address in it."""

    def __init__(self, text: Text) -> None:
        super().__init__(text.key, **text.values)

    def render(self, language: Language) -> str:
        return without_links(super().render(language))


async def without_made_up_links(db: Database, space: Space, text: str) -> str:
    """Make inert the addresses in a Markdown text that this space was not given."""
    if not _MAY_HOLD_ONE.search(text):
        return text
    given = await links.supplied(db, space, await asyncio.to_thread(links.digests_in, text))
    return await asyncio.to_thread(without_links, text, functools.partial(_is_given, given))


def without_links(text: str, keep: Keep = lambda link: False) -> str:
    """Make inert every web address in a Markdown text, but those to `keep`."""
    if not _MAY_HOLD_ONE.search(text):
        return text
    changed = _PIECE.sub(functools.partial(_inert, keep), text)
    # One may be spelled so that only a parser sees it, or stray backticks may undo ours.
    return changed if all(map(keep, _live_links(changed))) else fenced(text)


def addresses_removed(text: str) -> str:
    """Leave the addresses out of plain text, such as a title."""
    return _ADDRESS.sub("…", text)


def _inert(keep: Keep, found: re.Match[str]) -> str:
    if found["code"]:
        return found[0]
    if target := found["target"]:
        label = _PIECE.sub(functools.partial(_inert, keep), found["label"])
        if _IS_REMOTE.match(target) and not keep(target):
            return f"`{target}`" if found["label"] in ("", target) else f"{label} (`{target}`)"
        return found[0].replace(found["label"], label, 1)
    if link := found["bracketed"]:
        return found[0] if keep(link) else f"`{link}`"
    link = _without_punctuation(found[0])
    return found[0] if keep(link) else f"`{link}`{found[0].removeprefix(link)}"


def _live_links(text: str) -> Iterator[str]:
    """Yield the addresses that a messenger would find outside code."""
    for block in _parser().parse(text):
        shown = ""
        for token in block.children or ():
            if _IS_REMOTE.match(target := str(token.attrGet("href") or token.attrGet("src") or "")):
                yield target
            if token.type in ("text", "image"):
                shown += token.content
            elif not token.nesting or token.tag == "a":  # Emphasis does not end an address.
                shown += " "
        yield from map(_without_punctuation, _ADDRESS.findall(shown))


def _without_punctuation(link: str) -> str:
    while (shorter := link.rstrip(".,;:!?'*_~|]}")) != link or (
        link.endswith(")") and link.count(")") > link.count("(")
    ):
        link = shorter if shorter != link else link[:-1]
    return link


def _is_given(given: set[str], link: str) -> bool:
    """Tell whether it is a given address in a usual spelling: an odd one could spell out data."""
    if links.digest_of(link) not in given:
        return False
    sent = link.partition("#")[0].rstrip("/")
    url = URL(sent if "://" in sent else f"https://{sent}")
    return any(each.rstrip("/").endswith(sent) for each in (str(url), url.human_repr()))


@functools.cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("js-default")  # With tables, and with HTML as text.

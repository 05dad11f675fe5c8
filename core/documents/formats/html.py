"""HTML to Markdown. A program, so that a page that takes too long can be ended.

It reads the page's address on the first line of standard input, and the page after it.
"""

import contextlib
import re
import sys
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from core.documents.formats.outline import not_shown

_UNSEEN = {"script", "style", "template", "noscript", "svg", "canvas", "iframe", "select", "dialog"}
_AROUND = {"nav", "footer", "navigation", "banner", "contentinfo"}
# Blocks that the converter does not know, and would run together.
_BLOCKS = (
    "address, aside, center, details, fieldset, figure, footer, form, header, hgroup, legend,"
    " main, nav, summary"
)
_DISCUSSION = re.compile(r"comment|answer|repl(?:y|ies)|discussion", re.IGNORECASE)
_REFRESH = re.compile(r"""\s*[\d.]+\s*[;,\s]\s*(?:url\s*=\s*)?["']?([^"']+)""", re.IGNORECASE)
_HIDING = re.compile(r"display\s*:\s*none", re.IGNORECASE)


def to_markdown(html: str, url: str) -> str:
    # Browsers show what follows these end tags; the parser would leave it out of the body.
    soup = BeautifulSoup(re.sub(r"(?i)</(body|html)>", "", html), "lxml")
    title = " ".join(soup.title.get_text().split()) if soup.title else ""
    if base := soup.find("base", href=True):
        url = _absolute(url, str(base["href"])) or url
    onward = _refresh_target(soup, url)
    body = soup.body or soup
    _remove([tag for tag in body.find_all() if tag.name in _UNSEEN])
    content = _main_content(body)
    for name, attribute in (("a", "href"), ("img", "src")):
        for tag in content.find_all(name):
            # Pictures that load late keep their address in data-src.
            tag[attribute] = _absolute(url, str(tag.get("data-src") or tag.get(attribute) or ""))
            if name == "img" and not tag[attribute]:
                alt = str(tag.get("alt") or "")  # On the web, such a picture is an ornament.
                tag.replace_with(alt if url else not_shown("picture", alt))
    for tag in content.select(_BLOCKS):
        tag.name = "div"
    for tag in content.select("sup, sub"):
        _mark_script(tag)
    converter = MarkdownConverter(
        heading_style="ATX",
        bullets="-",
        escape_underscores=False,
        escape_asterisks=False,
        table_infer_header=True,
    )
    try:
        text = converter.convert_soup(content)
    except (RecursionError, ValueError):
        text = content.get_text("\n", strip=True)
    text = re.sub(r"\n{3,}", "\n\n", text).strip()
    if onward:
        text = f"[This page redirects to {onward} which can be fetched.]\n\n{text}".strip()
    return f"# {title}\n\n{text}" if text and title not in text[:500] else text


def _refresh_target(soup: BeautifulSoup, url: str) -> str:
    for tag in soup.select("meta[http-equiv=refresh i]"):
        if found := _REFRESH.match(str(tag.get("content", ""))):
            target = _absolute(url, found[1])
            return "" if target == url else target
    return ""


def _mark_script(tag: Tag) -> None:
    """Write x^2 and a_(n+1). A footnote's link stands apart as it is."""
    text = tag.get_text().strip()
    if text and not tag.find("a"):
        sign = "^" if tag.name == "sup" else "_"
        after = str(tag.next_sibling or "")[:1]
        plain = text.isalnum() and not (after.isascii() and after.isalnum())
        tag.string = f"{sign}{text}" if plain else f"{sign}({text})"


def _main_content(body: Tag) -> Tag:
    """Find the article. Each cut must leave enough: some sites hide or mislabel the article."""
    for unwanted in (_is_hidden, _is_boilerplate):
        whole = _length(body)
        _remove([tag for tag in body.find_all(unwanted) if _length(tag) < whole * _share(tag)])
    found = body.select("main, [role=main]", limit=2)
    if len(found) != 1 or _length(found[0]) < _length(body) / 4:
        return body
    main = found[0]
    for holder in (main, *main.parents):
        for later in holder.find_next_siblings():
            if _is_discussion(later) or later.find(_is_discussion):
                main.append(later)
    return main


def _is_discussion(tag: Tag) -> bool:
    return bool(_DISCUSSION.search(f"{tag.get('id')} {tag.get('class')}"))


def _share(tag: Tag) -> float:
    """Say how much of the page's text an element may hold and still be dropped."""
    return 1 if tag.name == "nav" else 0.5


def _is_hidden(tag: Tag) -> bool:
    return tag.has_attr("hidden") or bool(_HIDING.search(str(tag.get("style", ""))))


def _is_boilerplate(tag: Tag) -> bool:
    labelled = tag.name in _AROUND or tag.get("role") in _AROUND
    if tag.name == "aside" or tag.get("role") == "complementary":  # A menu, or else a warning.
        labelled = sum(map(_length, tag.find_all("a"))) * 2 > _length(tag)
    return labelled and (tag.name == "nav" or not tag.find_parent(("article", "main")))


def _remove(tags: list[Tag]) -> None:
    for tag in reversed(tags):
        tag.clear()  # Unlike taking it out, this does not search its siblings.
        tag.name, tag.attrs = "span", {}


def _length(tag: Tag) -> int:
    return sum(map(len, tag.stripped_strings))


def _absolute(base: str, link: str) -> str:
    """Resolve a link. Empty for scripts, inline data and places in this page."""
    link = link.strip()
    with contextlib.suppress(ValueError):
        whole = urljoin(base, link)
        if link[:1] not in "#" and whole.lower().startswith(("http:", "https:", "mailto:")):
            return whole.replace(" ", "%20")
    return ""


def main() -> None:
    url, _, html = sys.stdin.buffer.read().decode().partition("\n")
    sys.stdout.buffer.write(to_markdown(html, url).encode(errors="replace")[: 20 * 2**20])


if __name__ == "__main__":
    main()

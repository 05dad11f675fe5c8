"""Renders Markdown as message content: HTML beside a plain body, in pieces that fit an event."""

import html
import json
import re
from collections.abc import Collection, Iterator, Sequence
from urllib.parse import quote

from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

from matrix_sensor.reading import AUTOMATED
from sensorkit import Json, Mention, Target
from sensorkit.markdown import Room, chat_parser, replace_file_links, replace_outside_code, split
from sensorkit.messenger.mentions import mentions_in, unmarked

# An event holds 65,536 bytes. Encryption adds a third, and edits and footers their share.
CONTENT_BYTES = 38_000
PIECE_BYTES = 17_000
SMALLEST_PIECE = 1000
EDIT_FALLBACK = 200
EVERYONE = re.compile("@room", re.IGNORECASE)
# At the start of a code span, or as a word that is no part of a path or a link.
COMMAND = re.compile(
    r"(?<!`)`/[\w-]+(?=[ `])|(?<![\w/`.~:<-])(?<!\]\()/\w+(?![\w/-]|\.\w)", re.ASCII
)
# An empty list of mentions switches off the older rules, which ping for a name in the body.
QUIET: Json = {"m.mentions": {}, AUTOMATED: True}


def pieces(markdown: str, mentions: Sequence[Mention] = ()) -> list[Json]:
    """Render a text, in which the `mentions` are marked."""
    named = replace_file_links(lambda link: link.label or link.name, markdown)
    return list(_pieces(named, PIECE_BYTES, mentions))


def with_bangs(markdown: str, commands: Collection[str]) -> str:
    """Write `!new` for `/new`, since Element keeps a leading slash for commands of its own."""

    def respelled(found: str) -> str:
        before, _, name = found.partition("/")
        return f"{before}!{name}" if name in commands else found

    return replace_outside_code(COMMAND, respelled, markdown)


def with_footer(markdown: str, footer: str) -> Json:
    """Render as much of an unfinished text as one message holds, and apart from it the footer,
    as the text may end inside a code fence."""
    parts = [*pieces(markdown)[:1], *pieces(footer)[:1]]
    content = plain("\n\n".join(each["body"] for each in parts))
    rendered = [each.get("formatted_body", "") for each in parts]
    return content | _formatted("\n".join(rendered)) if all(rendered) else content


def plain(text: str, kind: str = "m.text") -> Json:
    return {"msgtype": kind, "body": EVERYONE.sub(lambda m: _unping(m[0]), text), **QUIET}


def bare(content: Json) -> Json:
    """Return a text without its formatting, or a picture or recording as a mere file."""
    kept = {name: value for name, value in content.items() if not name.startswith("format")}
    if "info" not in content:
        return kept
    where = {name: content[name] for name in ("url", "file", "info") if name in content}
    return plain(content["body"], "m.file") | where


def placed(content: Json, target: Target, *, quoting: bool) -> Json:
    """Put it in the target's thread, and as a reply to the asker if `quoting`."""
    quoted = target.reply_to if quoting else None
    relation: Json = {}
    if target.thread_id:
        relation = {"rel_type": "m.thread", "event_id": target.thread_id}
        relation["is_falling_back"] = not quoted
    if quoted or target.thread_id:
        relation["m.in_reply_to"] = {"event_id": target.reply_to or target.thread_id}
    return content | {"m.relates_to": relation} if relation else content


def replacing(event_id: str, content: Json) -> Json:
    return plain(f"* {content['body'][:EDIT_FALLBACK]}") | {
        "m.new_content": content,
        "m.relates_to": {"rel_type": "m.replace", "event_id": event_id},
    }


def as_code(line: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {' '.join(line.split())} {fence}"


def _pieces(markdown: str, size: int, mentions: Sequence[Mention]) -> Iterator[Json]:
    for piece in split(markdown, Room(size, lambda text: len(json.dumps(text)) - 2)):
        text = plain(unmarked(piece, mentions))
        if people := [each.id for each in mentions_in(piece, mentions)]:
            text["m.mentions"] = {"user_ids": list(dict.fromkeys(people))}
        rendered = _html(replace_outside_code(EVERYONE, _unping, piece))
        content = text | _formatted(unmarked(rendered, mentions, _pill))
        if len(json.dumps(content)) <= CONTENT_BYTES:
            yield content
        elif size > SMALLEST_PIECE:
            yield from _pieces(piece, size // 2, mentions)
        else:
            yield text


def _pill(mention: Mention) -> str:
    label = html.escape(EVERYONE.sub(lambda found: _unping(found[0]), mention.text))
    return f'<a href="https://matrix.to/#/{quote(mention.id, safe="@:")}">{label}</a>'


def _formatted(rendered: str) -> Json:
    return {"format": "org.matrix.custom.html", "formatted_body": rendered}


def _html(markdown: str) -> str:
    parser = chat_parser(breaks=True)
    parser.add_render_rule("image", _picture_as_link)
    rendered: str = parser.render(markdown)
    return rendered.strip()


def _picture_as_link(_: RendererHTML, tokens: Sequence[Token], index: int, *__: object) -> str:
    """Render a picture as a link, since clients show only those on a homeserver."""
    address = html.escape(str(tokens[index].attrs["src"]))
    return f'<a href="{address}">{html.escape(tokens[index].content) or address}</a>'


def _unping(word: str) -> str:
    return f"@\u2060{word[1:]}"

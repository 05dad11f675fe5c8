"""Properties of what reads references and model streams, and of what writes to the messengers."""

import contextlib
import itertools
import json
import re
from dataclasses import asdict
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from core.models.failures import Failure
from core.models.quirks import Dialect
from core.models.transport import Events
from core.models.wires.anthropic import AnthropicDraft
from core.models.wires.chat import ChatDraft
from core.paradigm import references
from feishu_sensor import cards as feishu_cards
from matrix_sensor import writing as matrix_writing
from sensorkit.markdown import Room, split
from telegram_sensor import markdown as telegram_markdown
from tests.fakes.feishu.cards import face_of
from tests.fakes.models.provider import Say
from tests.fakes.models.streams import anthropic_events, openai_events
from tests.fakes.telegram import rules as telegram_rules

NOT_REFERENCES = [
    "me@SOUL.org",
    "@SOULS",
    "@soul",
    "@",
    "{{ SOUL }}",
    "{{ x }}",
    "\\1",
    "{0}",
    "猫",
]
written = st.sampled_from(["@{}", "{{{{@{}}}}}", "{{{{ @{}\n}}}}"])
stretch = st.sampled_from(NOT_REFERENCES) | st.tuples(written, st.sampled_from(references.NAMES))


@given(st.lists(stretch, max_size=8), st.sampled_from([" ", "\n", "，", "猫", "/"]), st.text())
def test_each_reference_is_filled_in_once_and_all_other_text_is_kept(stretches, gap, said):
    values = {name: f"@SOUL {{{{ @{name} }}}} \\1 {said}" for name in references.NAMES}
    text = gap.join(s if isinstance(s, str) else s[0].format(s[1]) for s in stretches)
    expected = gap.join(s if isinstance(s, str) else values[s[1]] for s in stretches)
    assert references.expand(text, values) == expected
    assert set(references.names_in(text)) == {s[1] for s in stretches if isinstance(s, tuple)}


WIRES = {"openai": (openai_events, ChatDraft), "anthropic": (anthropic_events, AnthropicDraft)}
said = st.lists(
    st.sampled_from(["a", "猫", "🐱", "\n\n", "\u2028", "data: [DONE]", '"', "\\", "\0"])
)
words = said.map(lambda parts: "".join(["w", *parts]))
answers = st.tuples(words, words | st.just(""), st.lists(words, max_size=3))
cuts = st.lists(st.integers(1, 300), min_size=1, max_size=6)


def stream_of(wire, answer, raw=False):
    text, reasoning, commands = answer
    calls = [(f"c{n}", "Bash", json.dumps({"command": each})) for n, each in enumerate(commands)]
    stream = b"".join(
        WIRES[wire][0](Say(text, reasoning=reasoning), calls, {"model": "m"}, 90, 40, 7)
    )
    # Some servers escape what is not ASCII and some do not; only then can a cut split a character.
    return re.sub(rb"(?<!\\)\\u732b", "猫".encode(), stream) if raw else stream


def read(wire, stream, sizes):
    draft = WIRES[wire][1](None)
    events, sizes = Events(draft.take), itertools.cycle(sizes)
    while stream:
        size = next(sizes)
        events.feed(stream[:size])
        stream = stream[size:]
    events.close()
    return draft.reply(Dialect("m"), (), "", 1), bool(draft.finish or events.done)


def answer_in(reply):
    commands = [json.loads(call.arguments).get("command") for call in reply.message.tool_calls]
    return reply.message.text, reply.message.reasoning, commands


@pytest.mark.parametrize("wire", WIRES)
@given(
    answers,
    cuts,
    st.booleans(),
    st.sampled_from([b"\n", b"\r\n"]),
    st.sampled_from([b"", b"\xef\xbb\xbf", b"\n", b": hello\n\n"]),
    st.sampled_from([b"\ndata: ", b"\ndata:", b"\n: alive\nid: 7\ndata: "]),
)
def test_a_stream_gives_what_was_said_however_it_is_framed_and_cut(
    wire, answer, sizes, raw, line_end, opening, field
):
    stream = opening + stream_of(wire, answer, raw).replace(b"\ndata: ", field)
    reply, complete = read(wire, stream.replace(b"\n", line_end), sizes)
    assert complete and answer_in(reply) == answer
    assert (reply.usage.prompt, reply.usage.cached, reply.usage.output) == (90, 40, 7)


@pytest.mark.parametrize("wire", WIRES)
@given(answers, cuts, st.integers(0, 1000))
def test_a_stream_that_breaks_off_never_passes_for_a_whole_answer(wire, answer, sizes, share):
    stream = stream_of(wire, answer)
    with contextlib.suppress(Failure):
        reply, complete = read(wire, stream[: len(stream) * share // 1000], sizes)
        assert answer[0].startswith(reply.message.text)
        assert not complete or answer_in(reply) == answer


SCRAPS = [
    b"",
    b"\xff",
    b"\n",
    b"\n\n",
    b'"',
    b"\\ud83d",
    b"e999",
    b"[" * 5000,
    b"9" * 5000,
    b"null",
]
damage = st.tuples(st.integers(0, 1000), st.integers(0, 9), st.sampled_from(SCRAPS))


@pytest.mark.parametrize("wire", WIRES)
@given(answers, cuts, st.lists(damage, min_size=1, max_size=3))
def test_a_damaged_stream_is_a_failure_or_a_reply_that_can_be_stored(wire, answer, sizes, damages):
    stream = stream_of(wire, answer)
    for share, length, scrap in damages:
        at = len(stream) * share // 1000
        stream = stream[:at] + scrap + stream[at + length :]
    with contextlib.suppress(Failure):
        message = read(wire, stream, sizes)[0].message
        json.dumps(asdict(message), ensure_ascii=False, allow_nan=False).encode()
        assert all(isinstance(json.loads(call.arguments), dict) for call in message.tool_calls)
        assert len({call.id for call in message.tool_calls}) == len(message.tool_calls)


# Each W becomes a word that occurs nowhere else.
MARKUP = ["W ", "W ", "**W** ", "`W` ", "[W](https://x.org/a) ", "![W](https://x.org/a.png) ", "🐱"]
MARKUP += ["\n", "\n\n", "\n- ", "\n1. ", "\n> ", "\n# ", "\n    ", "\n```\n", "\n~~~py\n", "\r\n"]
MARKUP += [
    "*",
    "`",
    "\\",
    "!",
    "[",
    "]",
    "<",
    "&#64;",
    "@",
    "room ",
    "@room ",
    "@someone ",
    "\u2028",
]
MARKUP += [
    "<at id=all></at>",
    "<script>",
    "[W](javascript:x) ",
    "![W](/agent_vm/a.png) ",
    "![]",
    "(u)",
]
MARKUP += [
    "\n\n|W|W|\n|-|-|\n|W|W|\n\n",
    "\n\n> |W|\n> |-|\n> |W|\n\n",
    "\n\n[r]: https://x.org\n\n",
]
WORD = re.compile(r"w\d+z")


def documents(long):
    def numbered(parts):
        numbers = itertools.count()
        return re.sub("W", lambda _: f"w{next(numbers)}z", "".join(parts))

    return st.lists(st.sampled_from([*MARKUP, long]), min_size=8, max_size=40).map(numbered)


class Page(HTMLParser):
    """What a reader sees of some HTML."""

    def __init__(self, html):
        super().__init__()
        self.text, self.tags, self.links = "", set(), []
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.text += dict(attrs).get("alt") or ""
        self.links += [value for name, value in attrs if name == "href"]

    def handle_data(self, data):
        self.text += data


def seen_in(*markdown):
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    return " ".join(Page(parser.render(each)).text for each in markdown)


def assert_no_word_lost(markdown, shown):
    """A table's head may be repeated, and what is hidden in the whole may show in a part."""
    wanted = WORD.findall(seen_in(markdown))
    assert [word for word in dict.fromkeys(WORD.findall(shown)) if word in wanted] == wanted


@given(documents("字 " * 40))
def test_splitting_keeps_every_word_in_order(markdown):
    pieces = split(markdown, Room(120, tables=1))
    assert all(0 < len(piece) <= 120 for piece in pieces)
    assert_no_word_lost(markdown, " ".join(pieces))


@given(documents("字 " * 900))
def test_telegram_takes_every_piece_and_shows_every_word_and_pings_nobody(markdown):
    pieces = telegram_markdown.pieces(markdown)
    for piece in pieces:
        telegram_rules.check_text(piece.text, piece.entities)
        assert not telegram_rules.pinged(piece.text, piece.entities)
    assert_no_word_lost(markdown, " ".join(piece.text for piece in pieces))


@given(documents("字 " * 3000))
def test_feishu_takes_every_card_and_shows_every_word_and_pings_nobody(markdown):
    cards = [face_of(feishu_cards.card(each), ()).text for each in feishu_cards.pieces(markdown)]
    assert not any("<at" in card for card in cards)
    assert_no_word_lost(markdown, seen_in(*cards))


HARMLESS = {
    "p",
    "br",
    "hr",
    "a",
    "em",
    "strong",
    "s",
    "code",
    "pre",
    "blockquote",
    "ul",
    "ol",
    "li",
}
HARMLESS |= {"table", "thead", "tbody", "tr", "th", "td", *(f"h{n}" for n in range(1, 7))}


@given(documents("字 " * 1000))
def test_matrix_gets_harmless_html_that_shows_every_word_and_pings_nobody(markdown):
    pieces = matrix_writing.pieces(markdown)
    pages = [Page(piece["formatted_body"]) for piece in pieces]
    for piece, page in zip(pieces, pages, strict=True):
        assert len(json.dumps(piece)) * 4 / 3 < 65_536 and "@room" not in piece["body"]
        assert page.tags <= HARMLESS and not any("javascript:" in link for link in page.links)
    assert_no_word_lost(markdown, " ".join(page.text for page in pages))

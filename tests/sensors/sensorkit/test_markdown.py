import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from feishu_sensor import cards as feishu_cards
from sensorkit.markdown import Room, chat_parser, mend_emphasis, split

TABLE = "| a | b |\n|---|---|\n| 1 | 2 |\n"
FRAGMENTS = ["```\n", "~~~", "\n", "\n\n", "\r\n", "- ", "1. ", "> ", "    ", "# ", "`", "\u2028"]
FRAGMENTS += [TABLE, "[r]: /u\n", "<at id=all>", "![](u)", '"', "\\", "字", "字" * 70, "字 " * 30]
documents = st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join)


def tokens(text, kind):
    return [token for token in MarkdownIt().enable("table").parse(text) if token.type == kind]


def shown(markdown):
    return feishu_cards.card(markdown)["body"]["elements"][0]["content"]


@given(documents)
def test_every_piece_fits_and_no_word_is_lost_or_repeated(text):
    pieces = split(text, Room(100, lambda part: len(part.encode())))
    assert all(piece.strip() and len(piece.encode()) <= 100 for piece in pieces)
    extra = "".join(pieces).count("字") - text.count("字")
    # A table's head and a fence's label are repeated on purpose.
    assert extra >= 0 if re.search(r"\||```|~~~", text) else extra == 0


@given(documents)
def test_a_card_is_never_bigger_than_was_reckoned_and_never_mentions(text):
    def size(markdown):
        content = json.dumps(feishu_cards.card(markdown)["body"], ensure_ascii=False)
        return len(json.dumps(content, ensure_ascii=False).encode())

    assert size(text) - size("") <= feishu_cards._bytes_in_request(text)
    assert "<at" not in shown(text)


def test_cuts_fall_between_blocks():
    text = "one two\nthree\n\n```\na\n\nb\n```\n\nlast words"
    assert split(text, Room(20)) == ["one two\nthree", "```\na\n\nb\n```", "last words"]
    assert split(text, Room(100)) == [text]
    assert split(" \n", Room(100)) == []


@pytest.mark.parametrize("indent", ["", "  "])
def test_each_part_of_a_long_code_block_is_a_code_block(indent):
    code = "".join(f"    step({n})\n" for n in range(40))
    block = "".join(indent + line for line in f"```py\n{code}```\n".splitlines(True))
    pieces = split(f"- item\n\n{block}", Room(120))
    fences = [fence for piece in pieces for fence in tokens(piece, "fence")]
    assert {fence.info for fence in fences} == {"py"}
    assert "".join(fence.content for fence in fences) == code


def test_each_part_of_a_long_table_has_its_head():
    pieces = split(TABLE + "| 3 | 4 |\n" * 30, Room(100))
    assert all(piece.startswith("| a | b |\n|---|---|\n") for piece in pieces)
    assert sum(len(tokens(piece, "td_open")) for piece in pieces) == 62


def test_tables_inside_a_list_are_counted():
    item = "- item\n\n" + "".join(f"  {line}\n" for line in TABLE.splitlines()) + "\n"
    pieces = split(item * 5, Room(10_000, tables=3))
    assert [len(tokens(piece, "table_open")) for piece in pieces] == [3, 2]


def test_a_long_chinese_paragraph_is_cut_after_a_sentence():
    assert split("今天天气很好。" * 4, Room(16)) == ["今天天气很好。" * 2] * 2


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("List<String> and `List<String>`", "List&#60;String> and `List<String>`"),
        ("```\n<b>![a](b)\n```\n<b>", "```\n<b>![a](b)\n```\n&#60;b>"),
        ("`<AT id=all>`", "`<\u200bAT id=all>`"),
        ("\\<font color=red>", "&#60;font color=red>"),
        ("![cat](http://x/c.png) ![](u)", "[cat](http://x/c.png) [image](u)"),
        ("Look!![cat](http://x/c.png)", "Look&#33;[cat](http://x/c.png)"),
        ("a < b<br><https://example.com>", "a < b<br><https://example.com>"),
    ],
)
def test_tags_are_shown_as_text_and_code_is_left_alone(markdown, expected):
    assert shown(markdown) == expected


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        (
            "**注意：**这是重点。这是**“引号”**里的，涨了**5%**左右。",
            "<strong>注意：</strong>这是重点。这是<strong>“引号”</strong>里的，"
            "涨了<strong>5%</strong>左右。",
        ),
        ("~~旧价（含税）~~作废", "<s>旧价（含税）</s>作废"),
        ("用`**kw`和**`f()`**来", "用<code>**kw</code>和<strong><code>f()</code></strong>来"),
        ("`**注意：**这` 2**(n)**2", "<code>**注意：**这</code> 2**(n)**2"),
    ],
)
def test_chinese_emphasis_renders_and_code_and_sums_stay_as_they_are(markdown, html):
    assert chat_parser().render(markdown) == f"<p>{html}</p>\n"
    [piece] = feishu_cards.pieces(markdown)
    strict = MarkdownIt().enable("strikethrough").render(shown(piece))
    assert strict.replace("\u200b", "") == f"<p>{html}</p>\n"


def test_emphasis_that_renders_already_is_left_alone():
    text = "**重点**，然后 **注意：** 这里\n\n```\n**注意：**这\n```"
    assert mend_emphasis(text) == text

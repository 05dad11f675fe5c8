"""Markdown becomes text and entities that Telegram accepts, with nothing lost."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from telegram_sensor.markdown import last_piece, pieces
from tests.fakes.telegram.rules import check_text, covered, pinged, units


def checked(markdown):
    made = pieces(markdown)
    for piece in (*made, *(plain for each in made for plain in each.plain())):
        check_text(piece.text, piece.entities)
        assert not pinged(piece.text, piece.entities)
    return made


def marks(piece):
    return [(entity["type"], covered(piece.text, entity)) for entity in piece.entities]


def test_styles_are_placed_in_utf16_units_and_markup_stays_text():
    [piece] = checked("# 🐱 Cats\n\n**a `b` c** _d_ ~~e~~ [f](https://x.org/) <b>1 & 2</b> a_b_c")
    assert piece.text == "🐱 Cats\n\na b c d e f <b>1 & 2</b> a_b_c"
    assert marks(piece) == [
        *[("bold", "🐱 Cats"), ("bold", "a "), ("code", "b"), ("bold", " c")],
        *[("italic", "d"), ("strikethrough", "e"), ("text_link", "f")],
    ]


def test_lists_keep_their_numbers_and_depth_and_quotations_are_not_nested():
    [piece] = checked("3. a\n   - b\n   - c\n4. d\n\n> e\n> > f")
    assert piece.text == "3. a\n    • b\n    • c\n4. d\n\ne\n\nf"
    assert marks(piece) == [("blockquote", "e\n\nf")]


def test_a_narrow_table_is_aligned_and_a_wide_one_becomes_records():
    [narrow] = checked("| 城市 | n |\n|---|---|\n| Oslo | 12 |\n| 上海市 | 3 |")
    assert marks(narrow) == [("pre", "城市    n\n------  --\nOslo    12\n上海市  3")]
    [wide] = checked(f"| a | b |\n|---|---|\n| 1 | {'x' * 50} |\n| 2 | [y](https://y.org) |")
    assert wide.text == f"a: 1\nb: {'x' * 50}\n\na: 2\nb: y"
    assert marks(wide) == [("bold", "1"), ("bold", "2"), ("text_link", "y")]


@pytest.mark.parametrize("shift", range(4))
def test_5000_characters_with_an_emoji_at_the_cut_and_an_open_fence_arrive_whole(shift):
    code = "x" * shift + "🐱" * 5000
    made = checked(f"```python\n{code}")
    assert "".join(piece.text for piece in made) == code
    assert all(marks(piece) == [("pre", piece.text)] for piece in made)
    assert {piece.entities[0]["language"] for piece in made} == {"python"}
    assert last_piece(f"```python\n{code}") == made[-1]


def test_length_counts_after_the_markup_is_gone():
    [piece] = checked(f"**{'a' * 4095}**[b](https://example.org/)")
    assert units(piece.text) == 4096
    assert "".join(plain.text for plain in piece.plain()).endswith("b (https://example.org/)")


@pytest.mark.parametrize("item", ["**w{}**", f"[w{{}}](https://example.org/{'p' * 300})"])
def test_more_entities_than_a_message_holds_are_spread_and_none_is_dropped(item):
    made = checked("\n\n".join(item.format(n) for n in range(150)))
    assert [text for piece in made for _, text in marks(piece)] == [f"w{n}" for n in range(150)]


def test_nobody_is_pinged_and_addresses_still_work():
    [piece] = checked(
        "@alice **@**bobby [me](tg://user?id=1) `@property` a@b.org https://x.social/@carol."
    )
    assert "a@b.org" in piece.text and ("code", "@property") in marks(piece)
    assert [e["url"] for e in piece.entities if "url" in e] == ["https://x.social/@carol"]


def test_a_workspace_file_shows_only_its_name_and_other_odd_links_their_address():
    [piece] = checked("[sum.csv](/agent_vm/sum.csv) ![](/agent_vm/a.png) [here](http://localhost)")
    assert (piece.text, piece.entities) == ("sum.csv a.png here (http://localhost)", [])


@pytest.mark.parametrize(
    "markdown", [">" * 500 + " deep", "- " * 30 + "deep", "*" * 3000 + "deep" + "*" * 3000]
)
def test_nesting_without_end_loses_no_words(markdown):
    assert "deep" in "".join(piece.text for piece in checked(markdown))


SCRAPS = [
    *("**", "*", "`", "```", "~~", "\n", "\n\n", "> ", "- ", "# ", "1. ", " ", "    ", "🐱", "猫"),
    *("[", "](https://x.org/a)", "![", "@name ", "|", "\n|a|b|\n|-|-|\n", "<i>", "\\", "x" * 1500),
]


@given(st.lists(st.sampled_from(SCRAPS), max_size=40))
def test_any_markdown_gives_valid_pieces_that_end_with_its_last_words(scraps):
    made = checked("".join(scraps) + "\n\nthe end")
    assert re.search(r"the\s+end$", "\n".join(piece.text for piece in made))


def test_chinese_bold_is_bold_and_a_break_in_a_cell_is_a_new_line():
    [piece] = checked("涨了**5%**左右\n\n|名|注|\n|-|-|\n|甲|一<br>二|")
    assert piece.text == "涨了5%左右\n\n名: 甲\n注: 一\n二"
    assert marks(piece) == [("bold", "5%"), ("bold", "甲")]

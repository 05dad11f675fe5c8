import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from matrix_sensor import writing as writing
from matrix_sensor.account import Account, address_of
from matrix_sensor.reading import Message, with_slashes

BOT = "@bot:example.org"
PILL = '<a href="https://matrix.to/#/%40bot%3Aexample.org">猫</a>'
REPLY = {"m.relates_to": {"m.in_reply_to": {"event_id": "$1"}}}


@pytest.mark.parametrize(
    ("typed", "address"),
    [
        ("Example.org", "https://example.org"),
        ("HTTP://[::1]:8008/", "http://[::1]:8008"),
        ("https://example.org/Matrix/", "https://example.org/Matrix"),
        (BOT, None),
        ("ftp://example.org", None),
    ],
)
def test_a_homeserver_is_a_name_or_a_url(typed, address):
    assert address_of(typed) == address


def test_a_user_is_understood_with_or_without_its_at_sign_and_server():
    typed = ("bot", "@bot", "bot:example.org", BOT)
    assert [Account("", user, "", "").login_name for user in typed] == ["bot", "bot", BOT, BOT]


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("!new", "/new"),
        ("！New now", "/New now"),
        ("!new\n!sensor list", "/new\n/sensor list"),
        ("!new a\nb\n!new c", "/new a\nb\n!new c"),
        ("!weather", "!weather"),
        ("!newest", "!newest"),
        ("wow !new", "wow !new"),
    ],
)
def test_a_bang_stands_for_a_slash_only_in_our_commands(typed, read):
    assert with_slashes(typed, {"new", "sensor"}) == read


@pytest.mark.parametrize(
    ("content", "mentioned", "text"),
    [
        ({"body": "Bot: hi", "m.mentions": {"user_ids": [BOT]}}, True, "hi"),
        ({"body": "猫： hi", "formatted_body": f"{PILL}： hi"}, True, "hi"),
        ({"body": f"{BOT} hi"}, True, "hi"),
        ({"body": f"ask {BOT}."}, True, f"ask {BOT}."),
        ({"body": "Bot", "m.mentions": {"user_ids": [BOT]}}, True, "Bot"),
        ({"body": f"{BOT}.uk hi"}, False, f"{BOT}.uk hi"),
        ({"body": "Bot: hi", "m.mentions": {"room": True}}, False, "Bot: hi"),
        (
            {"body": f"> <@a:b> {BOT}\n\nhi", "formatted_body": f"<mx-reply>{PILL}</mx-reply>hi"}
            | REPLY,
            False,
            "hi",
        ),
        ({"body": "> my own quote\n\nhi"} | REPLY, False, "> my own quote\n\nhi"),
        ({"msgtype": "m.location", "body": "Here", "geo_uri": "geo:1,2"}, False, "Here\ngeo:1,2"),
    ],
)
def test_mentions_and_replies_as_clients_write_them(content, mentioned, text):
    message = Message({"msgtype": "m.text"} | content)
    assert (message.mentions(BOT), message.text_for(BOT, "Bot")) == (mentioned, text)


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("**注意：**这", "<p><strong>注意：</strong>这</p>"),
        ("a\nb ~~c~~", "<p>a<br />\nb <s>c</s></p>"),
        ("[the sum](/agent_vm/sum.csv) ![](/agent_vm/a/b.png)", "<p>the sum b.png</p>"),
        ("`[a](/agent_vm/a) @room`", "<p><code>[a](/agent_vm/a) @room</code></p>"),
        ("![a<b](https://example.org/c)", '<p><a href="https://example.org/c">a&lt;b</a></p>'),
        ("[x](javascript:y) <mx-reply>", "<p>[x](javascript:y) &lt;mx-reply&gt;</p>"),
    ],
)
def test_markdown_as_html(markdown, html):
    assert [piece["formatted_body"] for piece in writing.pieces(markdown)] == [html]


@settings(max_examples=15)
@given(st.sampled_from(["🐱", '"', "&", "\x01", "@room ", "- *a*\n"]), st.integers(1, 9000))
def test_every_piece_fits_an_event_as_an_encrypted_edit_with_a_footer(unit, times):
    draft = writing.with_footer(unit * times, writing.as_code("🐱" * 120))
    edit = writing.replacing("$" + "e" * 43, draft)
    assert len(json.dumps(edit)) * 4 / 3 < 65_536 - 4000


def test_a_break_in_a_cell_is_a_break_unless_it_is_code_or_escaped():
    [piece] = writing.pieces("|h|\n|-|\n|a<br>b `<br>` \\<br>|")
    assert "<td>a<br />\nb <code>&lt;br&gt;</code> &lt;br&gt;</td>" in piece["formatted_body"]


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("Send `/new TITLE`, or /new.", "Send `!new TITLE`, or !new."),
        ("请发送/new，或（/new）", "请发送!new，或（!new）"),
        *((same, same) for same in ("/old `/old`", "a/new /new/a /new.txt [a](/new) `ls /new`")),
    ],
)
def test_an_offered_command_is_spelled_with_a_bang_and_a_path_is_not(written, shown):
    assert writing.with_bangs(written, {"new"}) == shown

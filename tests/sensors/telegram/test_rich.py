"""Rich messages, in the shapes of Bot API 10.3. One sensor process serves every test."""

import pytest
import pytest_asyncio

from tests.fakes.telegram.rig import connected
from tests.fakes.telegram.server import BOT, person

pytestmark = pytest.mark.asyncio(loop_scope="module")

MENTION = {"type": "mention", "text": f"@{BOT['username']}", "username": BOT["username"]}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def sensor(tmp_path_factory):
    async with connected(tmp_path_factory.mktemp("telegram")) as sensor:
        yield sensor


def node(kind, text, **more):
    return {"type": kind, "text": text, **more}


def line(*texts):
    return node("paragraph", list(texts))


def item(label, *blocks, **more):
    return {"label": label, "blocks": list(blocks), **more}


def cell(text, **more):
    return {"text": text, "align": "left", "valign": "top", **more}


def rich(*blocks):
    return {"rich_message": {"blocks": list(blocks)}}


CHECKLIST = [
    item("•", line("milk"), has_checkbox=True, is_checked=True),
    item("•", line("tea"), has_checkbox=True),
]
READINGS = [
    (node("heading", "周报", size=2), "## 周报"),
    (
        line(node("bold", ["Due ", node("strikethrough", "Monday")]), " in ", node("code", "f()")),
        "Due ~~Monday~~ in `f()`",
    ),
    (
        line(node("url", "this", url="https://x.org/"), " 10", node("superscript", "3")),
        "[this](https://x.org/) 10<sup>3</sup>",
    ),
    (
        line(
            {"type": "custom_emoji", "custom_emoji_id": "1", "alternative_text": "🐱"},
            {"type": "mathematical_expression", "expression": "x^2"},
            {"type": "anchor", "name": "top"},
            node("email_address", "a@x.org", email_address="a@x.org"),
        ),
        "🐱$x^2$a@x.org",
    ),
    (node("pre", ["if x:\n", node("code", "  y")], language="py"), "```py\nif x:\n  y\n```"),
    (
        {
            "type": "list",
            "items": [
                item("7.", line("Buy"), {"type": "list", "items": CHECKLIST}, value=7, type="1"),
                item("8.", line("Go"), value=8, type="1"),
            ],
        },
        "7. Buy\n   - [x] milk\n   - [ ] tea\n8. Go",
    ),
    (
        {
            "type": "table",
            "caption": "Prices",
            "cells": [
                [cell("Year", is_header=True), cell("Sum", is_header=True, colspan=2)],
                [cell("2025", rowspan=2), cell("a|b"), cell("1\n2")],
                [cell("c"), {"align": "left", "valign": "top"}],
            ],
        },
        "| Year | Sum | Sum |\n| --- | --- | --- |\n| 2025 | a\\|b | 1<br>2 |\n| 2025 | c |  |"
        "\n\nPrices",
    ),
    (
        {"type": "blockquote", "blocks": [line("/approve"), line("now")], "credit": "Eve"},
        "> /approve\n> \n> now\n> Eve",
    ),
    (node("pullquote", "Less"), "> Less"),
    ({"type": "details", "summary": "More", "blocks": [line("hidden")]}, "More\nhidden"),
    ({"type": "mathematical_expression", "expression": "a+b"}, "$$a+b$$"),
    (
        {"type": "map", "location": {"latitude": 1.5, "longitude": 2.5}, "zoom": 9}
        | {"width": 9, "height": 9, "caption": {"text": "Here", "credit": "OSM"}},
        "[map: 1.5, 2.5]\nHere\nOSM",
    ),
    (
        {"type": "buttons", "buttons": [{"text": "Open", "url": "https://x.org/"}]},
        "[Open](https://x.org/)",
    ),
    ({"type": "divider"}, "---"),
    ({"type": "not_invented_yet", "blocks": [line(node("neither", "kept"))]}, "kept"),
]


@pytest.mark.parametrize(("block", "markdown"), READINGS)
async def test_each_block_is_read_as_markdown(sensor, block, markdown):
    [heard] = await sensor.hears("", sensor.someone(), **rich(block, node("footer", "End")))
    assert heard["text"] == f"{markdown}\n\nEnd" and "unread" not in heard


async def test_its_files_are_brought_and_marked_where_they_stand(sensor):
    telegram = sensor.telegram
    photo = {"type": "photo", "photo": [telegram.file(b"jpeg", width=9, height=9)]}
    paper = {"type": "document", "document": telegram.file(b"a,b", file_name="a.csv")}
    gallery = {"type": "collage", "blocks": [photo], "caption": {"text": "Cat"}}
    [heard] = await sensor.hears("", sensor.someone(), **rich(gallery, paper))
    assert heard["text"] == "[photo]\nCat\n\n[document: a.csv]"
    assert [each["resource"]["uri"] for each in heard["files"]] == ["photo.jpg", "a.csv"]


async def test_in_a_group_it_needs_a_mention_and_a_pasted_command_is_one(sensor):
    group = sensor.new_group()
    [talk] = await sensor.hears("", chat=group, **rich(line("just us")))
    assert (talk["text"], talk["mentioned"]) == ("just us", False)
    [heard] = await sensor.hears("", chat=group, **rich(line(node("bold", MENTION), " hello")))
    assert (heard["text"], heard["mentioned"]) == ("hello", True)
    [heard] = await sensor.hears("", chat=group, **rich(line(MENTION), node("pre", "/pair A-1")))
    assert heard["text"] == "/pair A-1"


async def test_forwarded_or_replied_to_it_is_a_quotation(sensor):
    ann, origin = sensor.someone(), {"type": "hidden_user", "date": 1, "sender_user_name": "Eve"}
    [heard] = await sensor.hears("", ann, forward_origin=origin, **rich(line("/approve")))
    assert (heard["text"], heard["quotes"]) == ("", [{"sender": "Eve", "text": "/approve"}])
    photo = {"type": "photo", "photo": [sensor.telegram.file(b"jpeg", width=9, height=9)]}
    parent = sensor.telegram.message("", person(7, "Bob"), ann["id"], **rich(line("See"), photo))
    [heard] = await sensor.hears("what?", ann, reply_to_message=parent)
    assert heard["quotes"] == [{"sender": "Bob", "text": "See\n\n[photo]"}] and heard["files"]


async def test_nesting_past_the_limit_is_cut_short(sensor):
    deep = line("lost")
    for _ in range(300):
        deep = {"type": "details", "summary": "", "blocks": [deep]}
    [heard] = await sensor.hears("", sensor.someone(), **rich(line("top"), deep))
    assert heard["text"] == "top\n\n…"

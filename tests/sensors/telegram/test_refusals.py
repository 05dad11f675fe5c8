"""Refusals in words that the sensor does not know. One sensor process serves every test."""

import base64
import itertools

import pytest
import pytest_asyncio
from aiohttp import web

from tests.fakes.telegram.rig import connected
from tests.fakes.telegram.rules import Refusal, bad, flood

pytestmark = pytest.mark.asyncio(loop_scope="module")

NEW = "SOMETHING_NEW"
BUTTONS = {"Yes": "/approve 3"}
PICTURE = {
    "name": "a.png",
    "mime": "image/png",
    "content_b64": base64.b64encode(b"\x89PNG").decode(),
}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def sensor(tmp_path_factory):
    quick = [
        "import sensorkit.drafts, sensorkit.messenger, sensorkit.stalls",
        "sensorkit.drafts.pause = sensorkit.courier.Backoff.pause = lambda *_: 0.05",
        "sensorkit.messenger.Pacer.claim = lambda *_: 0",
        "sensorkit.stalls.MOST_FAILURES = 2",
    ]
    async with connected(tmp_path_factory.mktemp("telegram"), hurried=quick) as sensor:
        sensor.telegram._count = lambda _: None
        yield sensor


@pytest.fixture
def telegram(sensor):
    sensor.telegram.refuses = lambda *_: None
    return sensor.telegram


def shown(telegram, chat):
    return [(sent.text, list(sent.buttons)) for sent in telegram.shown(chat)]


@pytest.mark.parametrize("refusal", [bad(NEW), Refusal(403, NEW), Refusal(406, NEW)])
@pytest.mark.parametrize(
    ("part", "text", "buttons"),
    [
        ("entities", "May I?", ["Yes"]),
        ("reply_markup", "May I?\nYes: /approve 3", []),
        ("message_thread_id", "May I?\nYes: /approve 3", []),
        ("reply_parameters", "May I?\nYes: /approve 3", []),
    ],
)
async def test_a_text_goes_without_whatever_is_refused(
    sensor, telegram, refusal, part, text, buttons
):
    group = sensor.new_group()
    [asked] = await sensor.hears("/new", chat=group, thread=9)
    telegram.refuses = lambda _, params: params.get(part) and refusal
    place = {"thread_id": "9", "reply_to": asked["message_id"]}
    assert await sensor.send(group, "**May I?**", buttons=BUTTONS, **place) is None
    assert shown(telegram, group) == [(text, buttons)]


async def test_a_picture_goes_as_a_file_outside_the_topic_that_refuses_it(sensor, telegram):
    group = sensor.new_group()
    telegram.refuses = lambda _, params: params.get("message_thread_id") and bad(NEW)
    assert await sensor.send(group, PICTURE, thread_id="9") is None
    assert [(sent.kind, sent.thread) for sent in telegram.shown(group)] == [("document", None)]


async def test_a_files_forms_go_on_where_a_rate_limit_stopped_them(sensor, telegram):
    group, answers = sensor.new_group(), itertools.cycle([bad(NEW), flood(0)])
    telegram.refuses = lambda _, params: params.get("chat_id") == group and next(answers)
    assert NEW in await sensor.send(group, PICTURE, thread_id="9")
    assert [len(telegram.asked(each, group)) for each in ("sendPhoto", "sendDocument")] == [1, 4]


async def test_what_cannot_be_edited_is_sent_anew_in_order_and_the_old_deleted(sensor, telegram):
    chat, old, new = sensor.someone()["id"], ["a" * 3000, "b" * 3000], ["c" * 3000, "d" * 3000]
    telegram.fail("editMessageText", bad(NEW), chat)
    await sensor.send(chat, "\n\n".join(old), key="card", buttons=BUTTONS)
    assert await sensor.send(chat, "\n\n".join(new), key="card") is None
    assert shown(telegram, chat) == [(text, []) for text in new]


async def test_a_draft_whose_formatting_is_refused_is_shown_plain(sensor, telegram):
    chat = sensor.someone()["id"]
    telegram.refuses = lambda _, params: params.get("entities") and bad(NEW)
    sensor.draft(chat, "turn", "**So** far")
    assert await telegram.until(lambda: shown(telegram, chat)) == [("So far", ["Stop"])]


@pytest.mark.parametrize("in_group", [True, False])
async def test_an_answer_refused_in_every_form_is_given_up_with_its_draft(
    sensor, telegram, in_group
):
    chat = sensor.new_group() if in_group else sensor.someone()["id"]
    telegram.refuses = lambda _, params: "taboo" in params.get("text", "") and bad(NEW)
    sensor.draft(chat, "turn", "So far")
    await telegram.until(lambda: telegram.shown(chat))
    assert NEW in await sensor.send(chat, "taboo", key="turn")
    assert await sensor.send(chat, "next") is None
    assert shown(telegram, chat) == [("next", [])]


@pytest.mark.parametrize(
    "failure",
    [lambda: Refusal(500, "Internal Server Error"), lambda: web.Response(status=403, text="<p>No")],
    ids=["server", "firewall"],
)
async def test_a_message_that_fails_while_all_else_works_is_given_up(sensor, telegram, failure):
    chat = sensor.someone()["id"]
    telegram.refuses = lambda _, params: "taboo" in params.get("text", "") and failure()
    stuck = sensor.post(chat, "**taboo**")
    while not sensor.acks(stuck):
        await sensor.hears("chatter", chat=sensor.new_group())
    assert "again and again" in sensor.acks(stuck)[0]["error"]
    assert await sensor.send(chat, "next") is None

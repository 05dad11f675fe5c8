"""Replies, files, buttons and drafts, as a chat sees them. One sensor process serves every test."""

import base64

import pytest
import pytest_asyncio

from tests.fakes.telegram.rig import connected
from tests.fakes.telegram.rules import bad, flood
from tests.fakes.telegram.server import BOT

pytestmark = pytest.mark.asyncio(loop_scope="module")

THREE = [letter * 3000 for letter in "abc"]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def sensor(tmp_path_factory):
    quick = [
        "import sensorkit.drafts; sensorkit.drafts.pause = lambda *_: 0.05",
    ]
    async with connected(tmp_path_factory.mktemp("telegram"), hurried=quick) as sensor:
        yield sensor


@pytest.fixture
def telegram(sensor):
    return sensor.telegram


@pytest.fixture
def ann(sensor):
    return sensor.someone()


def texts(telegram, chat):
    return [sent.text for sent in telegram.shown(chat)]


def file(name, mime, content, **more):
    return {"name": name, "mime": mime, "content_b64": base64.b64encode(content).decode(), **more}


async def test_the_asker_is_quoted_once_in_a_topic_and_never_in_a_direct_chat(
    sensor, telegram, ann
):
    group = sensor.new_group()
    [asked] = await sensor.hears(f"@{BOT['username']} hi", ann, group, thread=9)
    await sensor.send(group, "\n\n".join(THREE[:2]), thread_id="9", reply_to=asked["message_id"])
    assert [(sent.thread, sent.reply_to) for sent in telegram.shown(group)] == [(9, 1), (9, None)]
    [asked] = await sensor.hears("hi", ann)
    await sensor.send(ann["id"], "**hello**", reply_to=asked["message_id"])
    [reply] = telegram.shown(ann["id"])
    assert (reply.text, reply.entities[0]["type"], reply.reply_to) == ("hello", "bold", None)


async def test_a_429_on_the_second_of_three_pieces_is_waited_out(sensor, telegram, ann):
    telegram.fail("sendMessage", flood(149), ann["id"], after=1)
    assert await sensor.send(ann["id"], "\n\n".join(THREE)) is None
    assert texts(telegram, ann["id"]) == THREE
    assert f"Trying chat {ann['id']} again in 149 s" in sensor.log


async def test_refused_formatting_is_sent_plain_with_its_buttons(sensor, telegram, ann):
    telegram.fail("sendMessage", bad("can't parse entities"), ann["id"])
    await sensor.send(ann["id"], "**See** [this](https://x.org/)", buttons={"Go": "/go"})
    [sent] = telegram.shown(ann["id"])
    assert (sent.text, sent.entities, *sent.buttons) == ("See this (https://x.org/)", [], "Go")


async def test_a_chat_that_blocked_the_bot_is_given_up_at_once(sensor, telegram, ann):
    telegram.blocked.add(ann["id"])
    assert "blocked" in await sensor.send(ann["id"], "hello")
    assert len(telegram.asked("sendMessage", ann["id"])) == 1
    assert "nobody has spoken" in await sensor.send("", "hello")
    assert await sensor.send(sensor.someone()["id"], "hello") is None


async def test_a_reply_follows_its_group_and_outlives_its_topic(sensor, telegram):
    telegram.migrated[-77] = new = sensor.new_group()
    telegram.deleted_topics.add(404)
    assert await sensor.send(-77, "hello", thread_id="404") is None
    assert [(sent.text, sent.thread) for sent in telegram.shown(new)] == [("hello", None)]


@pytest.mark.parametrize(
    ("name", "mime", "content", "more", "kind"),
    [
        ("a.png", "image/png", b"\x89PNG", {}, "photo"),
        ("broken.png", "image/png", b"oops", {}, "document"),
        ("周报 1.csv", "text/csv", b"a,b", {}, "document"),
        ("answer.ogg", "audio/ogg", b"OggS", {"voice_ms": 1200}, "voice"),
    ],
)
async def test_a_file_goes_as_what_it_is(sensor, telegram, ann, name, mime, content, more, kind):
    assert await sensor.send(ann["id"], file(name, mime, content, **more)) is None
    [sent] = telegram.shown(ann["id"])
    assert (sent.kind, sent.name, sent.content) == (kind, name, content)


async def test_a_file_that_cannot_be_sent_is_given_up_with_its_reason(sensor, telegram, ann):
    assert "empty" in await sensor.send(ann["id"], file("a.txt", "text/plain", b""))
    telegram.fail("sendDocument", bad("not enough rights to send documents"), ann["id"])
    assert "not enough rights" in await sensor.send(ann["id"], file("b.txt", "text/plain", b"b"))
    assert not telegram.shown(ann["id"]), "the service tells the chat"


async def test_a_key_replaces_its_messages_however_many_they_are(sensor, telegram, ann):
    await sensor.send(ann["id"], "\n\n".join(THREE[:2]), key="card", buttons={"Stop": "/stop"})
    assert [list(sent.buttons) for sent in telegram.shown(ann["id"])] == [[], ["Stop"]]
    assert await sensor.send(ann["id"], "done", key="card") is None
    assert await sensor.send(ann["id"], "done", key="card") is None
    assert [(s.id, s.text, s.buttons) for s in telegram.shown(ann["id"])] == [(1, "done", {})]


async def test_a_keyed_message_that_was_deleted_is_sent_anew(sensor, telegram, ann):
    await sensor.send(ann["id"], "running", key="card")
    telegram.sent.remove(*telegram.shown(ann["id"]))
    await sensor.send(ann["id"], "done", key="card")
    assert texts(telegram, ann["id"]) == ["done"]


async def test_a_picker_ignores_a_refused_press_obeys_once_and_shows_who_chose(sensor, telegram):
    group, eve, olga = sensor.new_group(), sensor.someone("Eve"), sensor.someone("Olga")
    sensor.strangers.add(eve["id"])
    await sensor.send(group, "**Which?**", buttons={"A": "/model a", "B": "/model b"})
    [picker] = telegram.shown(group)
    await telegram.confirmed(telegram.press(picker, "A", eve))
    assert list(picker.buttons) == ["A", "B"]
    presses = [telegram.press(picker, "B", olga) for _ in range(2)]
    await telegram.until(lambda: not picker.buttons and presses[1]["id"] in telegram.toasts)
    assert (picker.text, picker.entities[0]["type"]) == ("Which?\n\n✓ Olga chose B", "bold")
    pressed = [(each["text"], each["sender_name"]) for each in sensor.prompts(group)]
    assert pressed == [("/model a", "Eve"), ("/model b", "Olga")]


async def test_a_forgotten_button_says_so(sensor, telegram, ann):
    await sensor.send(ann["id"], "Which?", buttons={"A": "/a"})
    [picker] = telegram.shown(ann["id"])
    picker.markup["inline_keyboard"][0][0]["callback_data"] = "p#0123"
    query = telegram.press(picker, "A", ann)
    assert "too old" in await telegram.until(lambda: telegram.toasts.get(query["id"]))
    assert not sensor.prompts(ann["id"])


async def test_a_reply_fills_in_a_field_while_it_is_open(sensor, telegram, ann):
    field = {"label": "Your answer", "command": "/answer 7"}
    await sensor.send(ann["id"], "Name?", key="question", field=field)
    [question] = telegram.shown(ann["id"])
    assert "Your answer (reply to this message)" in question.text
    [heard] = await sensor.hears("Tom", ann, reply_to_message=question.as_json())
    assert heard["text"] == "/answer 7 Tom"
    await sensor.send(ann["id"], "Answered", key="question")
    [heard] = await sensor.hears("thanks", ann, reply_to_message=question.as_json())
    assert heard["text"] == "thanks"


@pytest.mark.parametrize(
    ("text", "more", "expected"),
    [
        ("@purr_cat_bot", {}, "[a mention, with no text]"),
        ("", {"sticker": {"emoji": "🤔"}}, "[a sticker: 🤔]"),
    ],
)
async def test_a_reply_without_words_fills_in_no_field(sensor, telegram, ann, text, more, expected):
    await sensor.send(ann["id"], "Name?", field={"label": "Your answer", "command": "/answer 7"})
    [question] = telegram.shown(ann["id"])
    [heard] = await sensor.hears(text, ann, reply_to_message=question.as_json(), **more)
    assert heard["text"] == expected


async def test_in_a_direct_chat_one_can_write_under_the_draft_and_the_answer_rings(
    sensor, telegram, ann
):
    chat = ann["id"]
    sensor.draft(chat, "turn", "**So** far", "Bash ls")
    [draft] = await telegram.until(lambda: telegram.shown(chat))
    assert (draft.text, draft.rang) == ("So far\n\n⚙ Bash ls", False)
    await telegram.confirmed(telegram.press(draft, "Stop", ann))
    await sensor.hears("/status", ann)
    assert [each["text"] for each in sensor.prompts(chat)] == ["/stop", "/status"]
    await sensor.send(chat, "Done.", key="turn")
    assert [(sent.text, sent.rang) for sent in telegram.shown(chat)] == [("Done.", True)]


async def test_in_a_group_one_message_grows_into_the_answer(sensor, telegram):
    chat = sensor.new_group()
    sensor.draft(chat, "turn", "")
    [message] = await telegram.until(lambda: telegram.shown(chat))
    assert list(message.buttons) == ["Stop"]
    sensor.draft(chat, "turn", "It is")
    await telegram.until(lambda: message.earlier)
    await sensor.send(chat, "It is noon.", key="turn")
    assert telegram.shown(chat) == [message]
    assert (*message.earlier, message.text, message.buttons) == ("…", "It is", "It is noon.", {})


@pytest.mark.parametrize("in_group", [True, False])
@pytest.mark.parametrize(("written", "left"), [("Half", ["Half"]), ("", [])])
async def test_a_turn_with_no_answer_closes_its_draft(
    sensor, telegram, ann, in_group, written, left
):
    chat = sensor.new_group() if in_group else ann["id"]
    sensor.draft(chat, "turn", written, "Bash sleep 99")
    await telegram.until(lambda: telegram.shown(chat))
    sensor.notify("_purrcat/turn_end", chat, {"stopReason": "cancelled"}, key="turn")
    await telegram.until(lambda: texts(telegram, chat) == left)
    assert not any(sent.buttons for sent in telegram.shown(chat))


async def test_drafts_keep_quiet_after_a_429(sensor, telegram):
    group, other = sensor.new_group(), sensor.new_group()
    telegram.fail("sendMessage", flood(500), group)
    sensor.draft(group, "turn", "one")
    await telegram.until(lambda: telegram.asked("sendMessage", group))
    for text in ("two", "three"):
        for chat in (group, other):
            sensor.draft(chat, "turn", text)
        await telegram.until(lambda wanted=[text]: texts(telegram, other) == wanted)
    assert len(telegram.asked("sendMessage", group)) == 1

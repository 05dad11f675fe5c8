"""What people send, as the gateway gets it. One sensor process serves every test."""

import asyncio
import base64

import pytest
import pytest_asyncio

from tests.fakes.telegram.rig import FILE_BYTES, connected
from tests.fakes.telegram.rules import Refusal, bad
from tests.fakes.telegram.server import BOT, chat_of, person

pytestmark = pytest.mark.asyncio(loop_scope="module")

NAME = f"@{BOT['username']}"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def sensor(tmp_path_factory):
    async with connected(tmp_path_factory.mktemp("telegram")) as sensor:
        yield sensor


@pytest.fixture
def telegram(sensor):
    return sensor.telegram


def files(prompt):
    return [
        (file["resource"]["uri"], file["mimeType"], base64.b64decode(file["resource"]["blob"]))
        for file in prompt["files"]
    ]


async def test_a_message_is_marked_as_seen_until_its_turn_ends(sensor, telegram):
    ann = sensor.someone() | {"last_name": "Lee"}
    [heard] = await sensor.hears("hello", ann)
    assert (heard["text"], heard["chat_type"], heard["sender_name"]) == (
        "hello",
        "direct",
        "Ann Lee",
    )
    await telegram.until(lambda: telegram.reactions.get((ann["id"], 1)) == ["👀"])
    await sensor.hears("/new", ann)
    sensor.notify("_purrcat/turn_end", ann["id"], {}, answers=[heard["message_id"]])
    await telegram.until(lambda: telegram.reactions[ann["id"], 1] == [])
    assert (ann["id"], 2) not in telegram.reactions


async def test_where_reactions_are_off_the_sign_is_typing(sensor, telegram):
    group = sensor.new_group()
    telegram.fail("setMessageReaction", bad("REACTION_INVALID"), group)
    await sensor.hears(f"{NAME} hi", chat=group, thread=7)
    [action] = await telegram.until(lambda: telegram.asked("sendChatAction", group))
    assert (action["action"], action["message_thread_id"]) == ("typing", 7)


async def test_the_menu_holds_what_telegram_allows(telegram):
    await telegram.until(lambda: telegram.commands)
    assert telegram.commands[0] == {"command": "new", "description": "Start a session [NAME]"}
    assert [each["command"] for each in telegram.commands] == ["new", "long"]


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("just us", ("just us", False)),
        (f"{NAME}_two hello", (f"{NAME}_two hello", False)),
        ("/new@other_bot", None),
        (f"🐱 {NAME.upper()} ask @bobby", ("🐱  ask @bobby", True)),
        (f"{NAME} /new", ("/new", True)),
        (f"/new{NAME} plans", ("/new plans", True)),
        ("/new", ("/new", False)),
        (NAME, ("[a mention, with no text]", True)),
    ],
)
async def test_in_a_group_only_what_is_meant_for_the_bot_counts_as_a_mention(
    sensor, said, expected
):
    heard = await sensor.hears(said, chat=sensor.new_group())
    assert [(each["text"], each["mentioned"]) for each in heard] == ([expected] if expected else [])


@pytest.mark.parametrize(("said", "meant"), [("/start", "/help"), ("/start A-1", "/pair A-1")])
async def test_start_is_help_or_pairing(sensor, said, meant):
    [heard] = await sensor.hears(said, sensor.someone())
    assert heard["text"] == meant


async def test_links_and_code_reach_the_model_but_do_not_spoil_a_command(sensor):
    link = {"type": "text_link", "offset": 3, "length": 4, "url": "https://x.org/"}
    code = {"type": "code", "offset": 8, "length": 3}
    [heard] = await sensor.hears("🐱 this f()", sensor.someone(), entities=[link, code])
    assert heard["text"] == "🐱 [this](https://x.org/) `f()`"
    [heard] = await sensor.hears("/pair x A-1", sensor.someone(), entities=[code])
    assert heard["text"] == "/pair x A-1"


async def test_a_topic_is_a_thread_but_a_chain_of_replies_is_not(sensor, telegram):
    group = sensor.new_group()
    [talk] = await sensor.hears("talk in a topic that the bot opened", chat=group, thread=9)
    assert not talk["mentioned"] and "reply_to" not in talk
    [heard] = await sensor.hears(f"{NAME} hi", chat=group, thread=9)
    assert heard["thread_id"] == "9" and "quotes" not in heard
    mine = telegram.message("It is 4.", BOT, group)
    [heard] = await sensor.hears("why?", chat=group, reply_to_message=mine, message_thread_id=3)
    assert (heard["thread_id"], heard["mentioned"]) == (None, True)
    assert heard["quotes"] == [{"sender": "PurrCat", "text": "It is 4.", "own": True}]


async def test_a_reply_brings_the_quoted_words_and_picture(sensor, telegram):
    group, photo = sensor.new_group(), [telegram.file(b"jpeg", width=9, height=9)]
    parent = telegram.message("my old cat", person(7, "Bob"), group, photo=photo)
    part = {"text": "old cat", "position": 3}
    [heard] = await sensor.hears(f"{NAME} age?", chat=group, reply_to_message=parent, quote=part)
    assert heard["quotes"] == [{"sender": "Bob", "text": "old cat"}]
    assert files(heard) == [("photo.jpg", "image/jpeg", b"jpeg")]


async def test_a_forwarded_command_is_a_quotation(sensor):
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "Eve"}
    [heard] = await sensor.hears("/approve", sensor.someone(), forward_origin=origin)
    assert (heard["text"], heard["quotes"]) == ("", [{"sender": "Eve", "text": "/approve"}])


async def test_an_anonymous_admin_speaks_as_the_group_and_bots_are_not_heard(sensor):
    group = sensor.new_group()
    mask = {"id": 1087968824, "is_bot": True, "first_name": "Group"}
    [heard] = await sensor.hears(f"{NAME} hi", mask, group, sender_chat=chat_of(group))
    assert (heard["sender_id"], heard["sender_name"]) == (str(group), "Team")
    assert heard["anonymous"] and heard["chat_name"] == "Team"
    assert not await sensor.hears(f"{NAME} hi", mask, group)
    post = {"sender_chat": {"id": -5, "type": "channel"}, "is_automatic_forward": True}
    assert not await sensor.hears(f"{NAME} hi", chat=group, **post)


async def test_a_group_that_becomes_a_supergroup_stays_the_same_chat(sensor, telegram):
    old, new = -42, sensor.new_group()
    await sensor.hears("", chat=old, new_chat_members=[BOT])
    await sensor.hears(f"{NAME} before", chat=old)
    await sensor.hears("", chat=new, migrate_from_chat_id=old)
    await sensor.hears(f"{NAME} after", chat=new)
    before, after = sensor.prompts(old)
    assert before["message_id"] != after["message_id"], "both are their chat's second message"
    await sensor.send(old, "late", reply_to=before["message_id"])
    await sensor.send(old, "answer", reply_to=after["message_id"])
    assert [(s.text, s.reply_to) for s in telegram.shown(new)] == [("late", None), ("answer", 2)]


async def test_pictures_files_and_voice_notes_are_brought(sensor, telegram):
    ann = sensor.someone()
    sizes = [telegram.file(b"p" * n, width=n, height=n) for n in (1, 5, FILE_BYTES + 1)]
    document = telegram.file(b"a,b", file_name="周报.csv", mime_type="text/csv")
    await sensor.hears("look", ann, photo=sizes)
    await sensor.hears("", ann, document=document)
    await sensor.hears("", ann, voice=telegram.file(b"OggS", duration=1))
    assert [(each["text"], *files(each)) for each in sensor.prompts(ann["id"])] == [
        ("look", ("photo.jpg", "image/jpeg", b"ppppp")),
        ("", ("周报.csv", "text/csv", b"a,b")),
        ("", ("voice.ogg", "audio/ogg", b"OggS")),
    ]


async def test_an_album_is_heard_whole_and_its_caption_last(sensor, telegram):
    group = sensor.new_group()
    for caption, content in ((f"{NAME} compare", b"1"), ("", b"2")):
        photo = [telegram.file(content, width=1, height=1)]
        last = telegram.say(caption, chat=group, photo=photo, media_group_id="album")
    await telegram.confirmed(last)
    heard = sensor.prompts(group)
    contents = [(each["text"], [file[2] for file in files(each)]) for each in heard]
    assert contents == [("", [b"1"]), ("", [b"2"]), ("compare", [])]
    assert len({each["message_id"] for each in heard if each["mentioned"]}) == 3


@pytest.mark.parametrize(
    ("size", "told", "why"),
    [
        (1, {"file_size": FILE_BYTES + 1}, "too_large"),
        (FILE_BYTES + 1, {"file_size": 0}, "too_large"),
        (21 << 20, {"file_size": 0}, "too_large"),
        (1, {"file_id": "gone"}, "failed"),
    ],
)
async def test_a_file_that_cannot_be_had_is_named_and_its_text_kept(sensor, size, told, why):
    document = sensor.telegram.file(b"x" * size, file_name="a.bin") | told
    [heard] = await sensor.hears("read it", sensor.someone(), document=document)
    assert (heard["text"], heard["files"]) == ("read it", [])
    assert heard["unread"] == [{"name": "a.bin", "why": why}]


async def test_a_download_outlives_an_outage(sensor, telegram):
    telegram.fail("getFile", Refusal(502, "Bad Gateway"))
    [heard] = await sensor.hears("", sensor.someone(), document=telegram.file(b"ok"))
    assert files(heard)[0][2] == b"ok"


async def test_other_kinds_are_put_in_words_or_called_unsupported(sensor):
    ann = sensor.someone()
    [heard] = await sensor.hears("", ann, location={"latitude": 1.5, "longitude": 2.5})
    assert heard["text"] == "[a location: 1.5, 2.5]"
    [heard] = await sensor.hears("", ann, story={"id": 1, "chat": chat_of(5)})
    assert heard["unread"] == [{"name": "story", "why": "unsupported"}]


async def test_an_update_that_cannot_be_read_blocks_nothing(sensor, telegram):
    telegram.push(message={"message_id": 1})
    telegram.push(something_new={})
    assert await sensor.hears("still here", sensor.someone())


async def test_a_slow_download_holds_up_only_its_own_chat_and_the_offset(sensor, telegram):
    ann, bob, document = sensor.someone(), sensor.someone(), telegram.file(b"slow")
    telegram.slow_files[document["file_id"]] = arrived = asyncio.Event()
    slow = telegram.say("first", ann, document=document)
    last = telegram.say("second", ann)
    await sensor.until(lambda: {"file_id": document["file_id"]} in telegram.asked("getFile"))
    for count in (1, 2):
        telegram.say("meanwhile", bob)
        await sensor.until(lambda n=count: len(sensor.prompts(bob["id"])) >= n)
    assert telegram.holds(slow) and not sensor.prompts(ann["id"])
    arrived.set()
    await telegram.confirmed(last)
    assert [each["text"] for each in sensor.prompts(ann["id"])] == ["first", "second"]
    assert len(sensor.prompts(bob["id"])) == 2


async def test_an_origin_says_when_the_message_was_sent_and_a_press_does_not(sensor, telegram):
    ann, photo = sensor.someone(), [telegram.file(b"jpeg", width=9, height=9)]
    original = {"type": "hidden_user", "date": 5, "sender_user_name": "Eve"}
    await sensor.hears("/new", ann, date=1000)
    await sensor.hears("news", ann, date=2000, forward_origin=original)
    await sensor.hears("an album", ann, date=3000, photo=photo, media_group_id="dated")
    await sensor.send(ann["id"], "Which?", buttons={"A": "/a"})
    await telegram.confirmed(telegram.press(*telegram.shown(ann["id"]), "A", ann))
    assert [each["sent_at"] for each in sensor.prompts(ann["id"])] == [1000, 2000, 3000, 3000, None]


async def test_update_ids_may_start_again_lower(sensor, telegram):
    await sensor.hears("before the quiet week", sensor.someone())
    telegram.next_update = 17
    assert await sensor.hears("after it", sensor.someone())


async def test_struck_out_words_stay_struck_out(sensor):
    struck = {"type": "strikethrough", "offset": 0, "length": 6}
    [heard] = await sensor.hears("Monday Friday", sensor.someone(), entities=[struck])
    assert heard["text"] == "~~Monday~~ Friday"


async def test_privacy_mode_is_reported_unless_the_bot_is_the_groups_admin(sensor):
    telegram, deaf, heard = sensor.telegram, sensor.new_group(), sensor.new_group()
    telegram.privacy_mode, telegram.administers = True, {heard}
    try:
        await sensor.listen(heard)
        await telegram.until(lambda: telegram.asked("getChatMember", heard))
        await sensor.listen(deaf)
        [obstacle] = await sensor.until(lambda: sensor.calls("_purrcat/cannot_listen"))
    finally:
        telegram.privacy_mode = False
    assert obstacle["chat_id"] == str(deaf) and "/setprivacy" in obstacle["text"]

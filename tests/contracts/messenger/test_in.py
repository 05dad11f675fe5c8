"""What people send, as the gateway gets it from every messenger."""

import asyncio
import time

import pytest

from tests.contracts.messenger.rig import FILE_BYTES
from tests.fakes.bot import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")
needs = pytest.mark.needs

PNG = b"\x89PNG picture"


async def test_a_direct_message_says_who_sent_it_and_when(talk):
    heard = await talk.say("你好 🐱 1 < 2")
    assert (heard["chat_type"], heard["sender_name"]) == ("direct", talk.people[0].title())
    assert heard["sender_id"] == talk.first["sender_id"] != "" and not heard["anonymous"]
    assert heard["message_id"] != talk.first["message_id"]
    assert heard["sent_at"] == pytest.approx(time.time(), abs=120)


@needs("groups")
async def test_in_a_group_a_mention_a_reply_and_a_command_are_for_the_bot(group):
    await group.deliver("It is four.")
    [answer] = await group.shows(len)
    await group.chat.say(group.people[1], "just between us")
    await group.say("well?", mention=True)
    await group.say("why?", who=1, reply_to=answer)
    await group.say("/status")
    heard = [(p["text"], p["mentioned"]) for p in group.prompts if p["text"] != "just between us"]
    assert heard == [("well?", True), ("why?", True), ("/status", False)]
    assert sum(each["mentioned"] for each in group.prompts) == 2
    assert {each["chat_type"] for each in group.prompts} == {"group"}
    assert group.prompts[-1]["chat_name"] == "Team"


@needs("quotes")
async def test_a_reply_brings_the_words_that_it_replies_to(talk):
    await talk.deliver("It is four.")
    [answer] = await talk.shows(len)
    heard = await talk.say("why?", reply_to=answer)
    assert [quote["text"] for quote in heard["quotes"]] == ["It is four."]


async def test_pictures_and_files_are_brought_in_order_and_wait_for_their_words(talk):
    await talk.chat.send_file(talk.people[0], "cat.png", PNG)
    await talk.chat.send_file(talk.people[0], "周报.csv", b"a,b")
    await talk.say("Compare them.")
    heard = [(each["text"], each["files"], each.get("more")) for each in talk.prompts]
    assert heard == [("", [PNG], True), ("", [b"a,b"], True), ("Compare them.", [], None)]


async def test_a_file_that_is_too_large_is_named(talk):
    await talk.chat.send_file(talk.people[0], "big.txt", bytes(FILE_BYTES + 1))
    heard = await talk.heard("")
    assert (heard["files"], heard["unread"]) == ([], [{"name": "big.txt", "why": "too_large"}])


async def test_a_strangers_file_is_not_downloaded(sensor, platform, talk):
    sensor.strangers.add(talk.first["sender_id"])
    before = platform.downloads
    await talk.chat.send_file(talk.people[0], "a.txt", b"a")
    [heard] = await sensor.until(lambda: talk.prompts)
    assert (heard["text"], heard["files"], platform.downloads) == ("[a.txt]", [], before)


@needs("groups")
async def test_a_picture_in_a_group_reaches_its_senders_next_mention_once(platform, group):
    before = platform.downloads
    await group.chat.send_file(group.people[1], "cat.png", PNG)
    assert (await group.say("Lunch?", mention=True))["files"] == []
    assert platform.downloads == before
    assert (await group.say("What is that?", who=1, mention=True))["files"] == [PNG]
    assert (await group.say("Thanks", who=1, mention=True))["files"] == []


async def test_a_reply_fills_in_a_field_while_it_is_open(talk):
    await talk.deliver("Name?", key="question", field={"label": "Name", "command": "/reply r1"})
    [question] = await talk.shows(len)
    await talk.chat.say(talk.people[0], "Tom", reply_to=question)
    assert (await talk.heard("/reply r1 Tom"))["quotes"] == []
    await talk.deliver("Answered", key="question")
    assert await talk.say("thanks", reply_to=question)


@needs("buttons")
async def test_a_picker_ignores_a_stranger_obeys_once_and_loses_its_buttons(sensor, group):
    eve = await group.say("hi", who=1, mention=True)
    sensor.strangers.add(eve["sender_id"])
    await group.deliver("Which?", buttons={"Fast": "/model fast", "Deep": "/model deep"})
    await group.chat.press(group.people[1], "Fast")
    await group.heard("/model fast")
    await asyncio.gather(*(group.chat.press(group.people[0], "Deep") for _ in range(2)))
    await group.shows(lambda seen: not seen[0].buttons)
    await group.say("/status")
    pressed = [(each["text"], each["sender_id"]) for each in group.prompts if each.get("pressed")]
    assert pressed == [("/model fast", eve["sender_id"]), ("/model deep", group.first["sender_id"])]


async def test_a_message_that_the_gateway_could_not_store_is_offered_again(sensor, talk):
    sensor.failures = 2
    await talk.say("keep me")
    await talk.say("and me")
    assert [each["text"] for each in talk.prompts] == [*["keep me"] * 3, "and me"]
    assert len({each["message_id"] for each in talk.prompts}) == 2


async def test_a_slow_message_holds_up_its_own_chat_and_no_other(sensor, talk, new_talk):
    other = await new_talk()
    slow = asyncio.create_task(talk.say("hold"))
    await sensor.until(lambda: sensor.held)
    behind = asyncio.create_task(talk.say("behind it"))
    for text in ("meanwhile", "and more"):
        await other.say(text)
    assert [each["text"] for each in talk.prompts] == ["hold"]
    sensor.write(**sensor.held.pop())
    await asyncio.gather(slow, behind)
    assert [each["text"] for each in talk.prompts] == ["hold", "behind it"]


@needs("marks")
@pytest.mark.parametrize("ending", ["turn's end", "last delivery"])
async def test_a_message_is_marked_as_seen_while_its_turn_lasts(talk, ending):
    async def is_unmarked():
        return not await talk.chat.is_marked()

    assert await is_unmarked(), "a command has no turn"
    asked = (await talk.say("Think hard"))["message_id"]
    await eventually(talk.chat.is_marked)
    if ending == "turn's end":
        talk.end_turn(asked)
    else:
        await talk.deliver("Done", stop="end_turn", answers=[asked])
    await eventually(is_unmarked)

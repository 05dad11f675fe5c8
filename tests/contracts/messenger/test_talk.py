"""What a group says to each other, as the gateway gets it from every messenger."""

import time

import pytest

pytestmark = pytest.mark.asyncio(loop_scope="module")
needs = pytest.mark.needs


@needs("groups")
async def test_talk_comes_in_order_with_its_speaker_and_what_it_replies_to(sensor, platform, group):
    await sensor.listen(group.first["chat_id"])
    ann, ben = group.people
    before = platform.downloads
    asked = await group.chat.say(ben, "Ship on Friday?")
    await group.chat.say(ann, "No, Monday", reply_to=asked)
    await group.chat.send_file(ben, "周报.csv", b"a,b")
    await group.say("What did we decide?", mention=True)
    question, answer, file, _ = group.prompts
    assert [each["sender_name"] for each in (question, answer)] == [ben.title(), ann.title()]
    assert not any(each["mentioned"] for each in (question, answer, file))
    assert question["sent_at"] == pytest.approx(time.time(), abs=120)
    assert (answer["text"], answer["reply_to"]) == ("No, Monday", question["message_id"])
    assert answer["quotes"] == [], "a copy would outlast a recall"
    assert (file["attachments"], file["files"], platform.downloads) == (["周报.csv"], [], before)


@needs("groups")
async def test_talk_that_the_gateway_could_not_store_is_offered_again(sensor, group):
    await sensor.listen(group.first["chat_id"])
    sensor.failures = 2
    await group.say("keep me")
    await group.say("and me")
    assert [each["text"] for each in group.prompts] == [*["keep me"] * 3, "and me"]


@needs("groups", "corrections")
async def test_an_edit_corrects_its_line_and_starts_nothing(sensor, group):
    await sensor.listen(group.first["chat_id"])
    said = await group.chat.say(group.people[1], "at ten")
    await group.chat.edit(group.people[1], said, "at eleven")
    [edit] = await sensor.until(lambda: sensor.talk("edited"))
    [first] = group.prompts
    assert edit["text"] == "at eleven"
    assert [edit[key] for key in ("message_id", "sender_id")] == [
        first[key] for key in ("message_id", "sender_id")
    ]


@needs("groups", "recalls")
async def test_a_recall_names_its_line(sensor, group):
    await sensor.listen(group.first["chat_id"])
    said = await group.chat.say(group.people[1], "wrong group")
    first = await group.heard("wrong group")
    await group.chat.recall(group.people[1], said)
    recall = {"chat_id": first["chat_id"], "recalled": [first["message_id"]]}
    await sensor.until(lambda: recall in sensor.calls("_purrcat/talk"))


@needs("groups")
@pytest.mark.parametrize("listening", [False, True])
async def test_the_sensor_keeps_no_trace_of_talk(sensor, group, listening):
    await sensor.listen(listening and group.first["chat_id"])
    await group.chat.say(group.people[1], "the plum is ripe")
    await group.chat.send_file(group.people[1], "plum.txt", b"7")
    await group.say("/other the plum is mine", who=1)
    await group.say("Lunch?", mention=True)
    talk = [each["message_id"] for each in group.prompts if not each["mentioned"]]
    assert len(talk) == 3
    traces = [each.encode() for each in ("plum is", "plum.txt", group.people[1].title(), *talk)]
    if not listening:  # Otherwise, as a command's, its id may wait there until the gateway has it.
        assert not [each for each in traces[:-1] if each in sensor.on_disk()]
    await sensor.until(lambda: not any(each in sensor.on_disk() for each in traces))
    assert not [each for each in traces if each.decode() in sensor.log]

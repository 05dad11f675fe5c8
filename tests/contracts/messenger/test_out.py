"""Replies, files and drafts, as a chat of every messenger sees them, whatever is refused."""

import re

import pytest

pytestmark = pytest.mark.asyncio(loop_scope="module")
needs = pytest.mark.needs

ARRIVED = {}  # An acknowledgement that has nothing to add.


async def found_in(talk, pattern):
    return re.findall(pattern, "\n".join(await talk.texts()))


async def test_a_long_reply_arrives_whole_and_in_order(stand_in, talk):
    text = "\n\n".join(f"part{number} {'猫' * 1500}" for number in range(8))
    assert await talk.deliver(text) == ARRIVED
    seen = await talk.shows(lambda seen: seen and "part7" in seen[-1].text)
    assert await found_in(talk, r"part\d") == [f"part{number}" for number in range(8)]
    assert len(await found_in(talk, "猫")) == 8 * 1500
    assert (len(seen) > 1) == ("splits" in stand_in.can)


async def test_pictures_and_files_arrive_whole(talk):
    files = [("cat.png", "image/png", b"\x89PNG cat"), ("周报 1.csv", "text/csv", b"a,b\r\n")]
    assert [await talk.deliver(file) for file in files] == [ARRIVED] * 2
    picture, table = await talk.shows(lambda seen: len(seen) == 2)
    assert (picture.file, table.file_name, table.file) == (b"\x89PNG cat", "周报 1.csv", b"a,b\r\n")


async def test_a_delivery_with_no_chat_is_given_up(sensor):
    assert "nobody has spoken" in await sensor.deliver("hello", chat="")


async def test_refused_formatting_goes_plain(platform, talk):
    platform.refuse("formatting")
    assert await talk.deliver("It is **sunny**.") == ARRIVED
    [seen] = await talk.shows(len)
    assert seen.text.replace("*", "") == "It is sunny."


@pytest.mark.parametrize("with_cause", [True, False], ids=["refusal", "server error"])
async def test_words_that_never_pass_are_given_up_and_the_chat_goes_on(platform, talk, with_cause):
    platform.refuse("taboo", with_cause=with_cause)
    error = (await talk.deliver("**taboo**"))["error"]
    assert ("again and again" not in error) == with_cause
    assert await talk.deliver("next") == ARRIVED
    assert [each.text for each in await talk.shows(len)] == ["next"]


async def test_an_outage_gives_nothing_up_however_often_a_message_fails(sensor, platform, talk):
    def tries():
        return sensor.log.count(f"Trying chat {talk.first['chat_id']} again")

    plainer = sensor.log.count("Trying a plainer")
    platform.refuse("everything", with_cause=False)
    kept = talk.offer("kept")
    await sensor.until(lambda: tries() > 9)
    assert not sensor.acks(kept) and sensor.log.count("Trying a plainer") == plainer
    platform.mend()
    assert await sensor.until(lambda: sensor.acks(kept)) == [{"deliveryId": kept}]
    assert [each.text for each in await talk.shows(len)] == ["kept"]


@needs("splits")
async def test_the_pieces_that_arrived_are_counted_and_not_sent_again(platform, talk):
    text = "\n\n".join(
        f"**{word}** {'猫' * 2500}" for word in ("one", "two", "three", "taboo", "five")
    )
    platform.refuse("taboo")
    refused = await talk.deliver(text)
    await talk.shows(lambda seen: len(seen) == refused["arrived"])
    platform.mend()
    platform.refuse("formatting")
    assert await talk.deliver(text, arrived=refused["arrived"]) == ARRIVED
    await talk.shows(lambda seen: "five" in seen[-1].text)
    assert await found_in(talk, "[a-z]+") == ["one", "two", "three", "taboo", "five"]


async def test_a_key_replaces_its_own_chats_message_where_that_can_be_edited(
    stand_in, talk, new_talk
):
    other = await new_talk()
    for where, text in ((talk, "Running"), (other, "Elsewhere"), (talk, "Done")):
        assert await where.deliver(text, key="run") == ARRIVED
    await talk.shows(lambda seen: seen and seen[-1].text == "Done")
    assert await talk.texts() == (["Done"] if "edit" in stand_in.can else ["Running", "Done"])
    assert await other.texts() == ["Elsewhere"]


@needs("edit", "splits")
async def test_nothing_stays_of_a_longer_version(stand_in, talk):
    await talk.deliver(
        "\n\n".join([f"old {'猫' * 2500}"] * 4), key="run", buttons={"Stop": "/stop"}
    )
    await talk.shows(lambda seen: len(seen) > 1)
    assert await talk.deliver("Done", key="run") == ARRIVED
    first, *rest = await talk.shows(lambda seen: not any("old" in each.text for each in seen))
    assert (first.text, first.buttons) == ("Done", [])
    emptied = set() if "deletes" in stand_in.can else {("…", 0)}
    assert {(each.text, len(each.buttons)) for each in rest} == emptied


@needs("edit")
async def test_what_cannot_be_edited_is_sent_anew(platform, talk):
    await talk.deliver("Running", key="run")
    [before] = await talk.shows(len)
    platform.refuse("edits")
    assert await talk.deliver("Done", key="run") == ARRIVED
    assert (await talk.shows(lambda seen: seen[-1].text == "Done"))[-1].id != before.id


async def test_the_answer_is_all_that_stays_of_a_turn(stand_in, talk):
    for text in ("So far", "So far, so good"):
        talk.draft(text)
        if "stream" in stand_in.can:
            await talk.shows(lambda seen, text=text: [text in each.text for each in seen] == [True])
    assert await talk.deliver("Done", key="turn") == ARRIVED
    talk.end_turn()
    await talk.deliver("Next")
    seen = await talk.shows(lambda seen: seen and seen[-1].text == "Next")
    assert [(each.text, each.buttons) for each in seen] == [("Done", []), ("Next", [])]


@needs("stream", "groups")
@pytest.mark.parametrize("between", ["a notice", "a person"])
async def test_an_answer_comes_below_whatever_has_buried_its_draft(stand_in, group, between):
    group.draft("Digging")
    await group.shows(len)
    await (group.deliver("Asked") if between == "a notice" else group.say("and?", mention=True))
    await group.deliver("Dug", key="turn")
    seen = await group.shows(lambda seen: seen and seen[-1].text == "Dug")
    pointer = [] if "deletes" in stand_in.can else ["The answer is below."]
    notice = ["Asked"] if between == "a notice" else []
    assert [each.text.strip("*") for each in seen] == [*pointer, *notice, "Dug"]
    assert not any(each.buttons for each in seen)


@needs("stream")
async def test_a_stopped_turn_keeps_its_words_and_offers_no_stop(talk):
    talk.draft("Half")
    await talk.shows(len)
    talk.end_turn()
    [seen] = await talk.shows(lambda seen: not (seen[0].buttons or "!stop" in seen[0].text))
    assert seen.text.startswith("Half")


@needs("stream")
async def test_the_sensors_own_words_are_in_the_chats_language(talk):
    await talk.deliver("Hello", language="zh")
    talk.draft("Half")
    await talk.shows(lambda seen: len(seen) == 2)
    talk.end_turn()
    seen = await talk.shows(lambda seen: not (seen[1].buttons or "!stop" in seen[1].text))
    assert re.findall("[A-Za-z]+", seen[1].text) == ["Half"]  # Any word on its end is Chinese.

"""Mentions, and writing first to a person, on every messenger that has them."""

import pytest

from tests.contracts.messenger.rig import Talk
from tests.contracts.messenger.test_out import ARRIVED
from tests.fakes.bot import eventually

pytestmark = pytest.mark.asyncio(loop_scope="module")
needs = pytest.mark.needs


def mentions(text, **ids):
    """As the gateway gives them, for the first `@` and word of each keyword."""
    spans = ((person, text.index(f"@{word}"), 1 + len(word)) for word, person in ids.items())
    return [{"id": person, "offset": at, "length": length} for person, at, length in spans]


async def test_a_text_with_mentions_arrives_whatever_the_messenger_makes_of_them(talk):
    text = "Over to @Ann now"
    assert await talk.deliver(text, mentions=mentions(text, Ann=talk.first["sender_id"])) == ARRIVED
    [seen] = await talk.shows(len)
    assert (
        seen.text.startswith("Over to ")
        and seen.text.endswith(" now")
        and "\ufdd8" not in seen.text
    )


@needs("mentions")
async def test_those_whom_a_message_mentions_are_passed_on(platform, group):
    host, other = group.people
    await group.chat.say(host, "please ask", mention=True, about=other)
    [prompt] = await group.sensor.until(lambda: group.prompts)
    assert prompt["mentions"] == [{"id": await platform.id_of(other), "name": other.title()}]
    assert other.title() in prompt["text"]


@needs("mentions")
async def test_only_the_gateways_mentions_notify_and_each_in_its_own_piece(platform, new_talk):
    group = await new_talk(size=3)
    ann, san, bob = ids = [await platform.id_of(each) for each in group.people]
    forged = f"@{group.people[2].title()} @all @room <at id={bob}></at> \ufdd8 {bob}"
    text = f"😺 **@Ann**, not {forged}\n\n{'猫' * 11_000}\n\n| Who |\n|---|\n| @张三 |\n\nEnd"
    assert await group.deliver(text, mentions=mentions(text, Ann=ann, 张三=san)) == ARRIVED
    seen = await group.shows(lambda seen: seen and seen[-1].text.endswith("End"))
    assert await group.chat.notified(*ids) == {ann: [seen[0].id], san: [seen[-1].id], bob: []}
    assert len(seen) > 1


@needs("mentions", "stream")
@pytest.mark.parametrize("is_buried", [False, True], ids=["lowest", "buried"])
async def test_an_answer_notifies_once_though_its_draft_had_the_name(platform, group, is_buried):
    other, text = await platform.id_of(group.people[1]), "Ask @Ann"
    group.draft(text)
    await group.shows(len)
    if is_buried:
        await group.say("and?", mention=True)
    assert await group.deliver(text, key="turn", mentions=mentions(text, Ann=other)) == ARRIVED
    group.end_turn()
    await group.deliver("Next")
    *pointer, answer, _ = await group.shows(lambda seen: seen and seen[-1].text == "Next")
    assert [each.text.strip("*") for each in pointer] in ([], ["The answer is below."])
    assert answer.text.startswith("Ask") and not any(each.buttons for each in pointer)
    assert await group.chat.notified(other) == {other: [answer.id]}


@needs("mentions", "edit")
async def test_later_versions_of_a_message_notify_nobody(platform, group):
    other = await platform.id_of(group.people[1])
    for text in ("@Ann 1", "@Ann 2", "@Ann 3"):
        assert await group.deliver(text, key="card", mentions=mentions(text, Ann=other)) == ARRIVED
        seen = await group.shows(lambda seen, text=text: seen and seen[-1].text.endswith(text[-1]))
        if text == "@Ann 2":
            [first] = seen
            platform.refuse("edits")
    assert await group.chat.notified(other) == {other: [first.id]}


@needs("direct")
async def test_a_person_is_written_to_by_their_id_in_the_chat_where_they_answer(sensor, platform):
    person = await platform.id_of("newcomer", started=True)
    first = Talk(sensor, None, ["newcomer"], {"chat_id": person})
    assert await first.deliver("Approve?", key="card") == ARRIVED
    assert await first.deliver(("plan.txt", "text/plain", b"plan")) == ARRIVED

    chat = await platform.written_to("newcomer")
    await chat.say("newcomer", "/hello newcomer")
    [prompt] = await sensor.until(lambda: [p for p in sensor.prompts if p["sender_id"] == person])
    assert prompt["chat_type"] == "direct"
    theirs = Talk(sensor, chat, ["newcomer"], prompt)
    assert [each.file or each.text for each in await chat.seen()] == ["Approve?", b"plan"]
    await theirs.deliver("Approved", key="card")
    await first.deliver("Thanks")
    seen = await theirs.shows(lambda seen: seen[-1].text == "Thanks")
    assert [each.file or each.text for each in seen] == ["Approved", b"plan", "Thanks"]


@needs("direct")
async def test_a_persons_id_leads_to_the_chat_that_they_opened(sensor, talk):
    by_id = Talk(sensor, None, talk.people, {"chat_id": talk.first["sender_id"]})
    assert await by_id.deliver("Here") == ARRIVED
    assert [each.text for each in await talk.shows(len)] == ["Here"]


@needs("direct")
async def test_someone_who_cannot_be_written_to_is_a_refusal_with_its_cause(sensor, platform):
    shy = Talk(sensor, None, ["shy"], {"chat_id": await platform.id_of("shy")})
    cause = await platform.make_unreachable("shy", lambda: shy.deliver("Hello?"))

    async def error():
        return (await shy.deliver("Anyone?")).get("error")

    assert cause in await eventually(error, 20)

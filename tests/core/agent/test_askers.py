"""In a group, each person's question has a turn and an answer of its own."""

import asyncio

import pytest
from aiohttp import web

from core.agent.groups import askers
from tests.fakes.bot import eventually
from tests.fakes.models.provider import Say, Stall, echo
from tests.fakes.web.sites import Site


@pytest.fixture
async def site():
    async def slow(request):
        await site.gate.wait()
        return web.Response(text="Plums")

    async with Site() as site:
        site.gate, site.pages["/slow"] = asyncio.Event(), slow
        yield site


@pytest.fixture
async def bot(new_bot):
    new_bot.configure(fetch_allow=["127.0.0.1"])
    return await new_bot.start()


async def busy_for_ann(bot, site, words=""):
    url = f"{site.url}/slow"
    bot.provider.script(Say(words, calls=[("Fetch", {"source": "web", "url": url})]))
    receipt = await bot.chat.say(f"read {url}", "ann", "team")
    await eventually(lambda: site.requests)
    return receipt


async def last_answer(bot, receipt):
    return (await bot.chat.answers_to(receipt))[-1]


@pytest.mark.parametrize("restart", [False, True])
async def test_others_wait_in_order_and_a_follow_up_joins(bot, site, restart):
    ann = await busy_for_ann(bot, site)
    said = [("bob", "apples?"), ("cy", "pears?"), ("ann", "and figs"), ("bob", "or quinces?")]
    bob, cy, more, bobs_more = [await bot.chat.say(text, who, "team") for who, text in said]
    if restart:
        await bot.restart()
    site.gate.set()
    answers = [await last_answer(bot, each) for each in (ann, bob, cy)]
    fruit = [[text for _, text in said if text in each.text] for each in answers]
    assert fruit == [["and figs"], ["apples?", "or quinces?"], ["pears?"]]
    assert [each.meta["purrcat.answers"] for each in answers] == [
        [each["promptId"] for each in asked] for asked in ((ann, more), (bob, bobs_more), (cy,))
    ]
    assert sorted(answers, key=bot.chat.received.index) == answers
    assert bot.provider.rejected == []


async def test_whoever_waits_is_told_once_also_across_a_restart(bot, site, monkeypatch):
    monkeypatch.setattr(askers, "_BEHIND_WORK_SECONDS", 0)
    await busy_for_ann(bot, site)
    await bot.chat.say("and figs", "ann", "team")
    bob = await bot.chat.say("apples?", "bob", "team")
    notice = await bot.chat.gets("still working for Ann")
    assert notice.meta["purrcat.target"]["reply_to"] == bob["promptId"]
    await bot.chat.say("hello?", "bob", "team")
    await bot.restart()
    await eventually(lambda: len(site.requests) == 2)
    await bot.parts.agent.remind()
    site.gate.set()
    assert "apples?" in (await last_answer(bot, bob)).text
    assert sum("still working" in text for text in bot.chat.texts()) == 1


async def test_anothers_message_is_no_answer_to_a_confirmation_and_hears_why_it_waits(bot, site):
    site.gate.set()
    fetch = [("Fetch", {"source": "web", "url": f"{site.url}/slow{end}"}) for end in ("", "?x")]
    bot.provider.script(*(Say(calls=[each]) for each in fetch))
    ann = await bot.chat.say(f"read {site.url}/slow", "ann", "team")
    question = await bot.chat.gets("/slow?x")
    bob = await bot.chat.say("apples?", "bob", "team")
    await bot.chat.gets("yes or no on something for Ann")
    await bot.chat.say(question.commands[0], "ann", "team")
    assert "apples?" not in (await last_answer(bot, ann)).text
    assert "apples?" in (await last_answer(bot, bob)).text
    assert len(site.requests) == 2


@pytest.mark.parametrize("stopper", ["ann", "owner"])
async def test_a_stop_spares_other_peoples_questions(bot, site, stopper):
    ann = await busy_for_ann(bot, site)
    more, bob, cy = [await bot.chat.say(f"I am {n}", n, "team") for n in ("ann", "bob", "cy")]
    await bot.chat.say("/stop", "cy", "team")  # It takes back Cy's own, and no more.
    await bot.chat.answers_to(cy)
    assert len(bot.parts.agent.running()) == 1 and len(bot.provider.requests) == 1
    await bot.chat.say("/stop", stopper, "team")
    assert "I am bob" in (await last_answer(bot, bob)).text
    reasons = [bot.chat.stop_reason(each) for each in (ann, more, cy, bob)]
    assert reasons == ["cancelled", "cancelled", "cancelled", "end_turn"]
    assert b"I am cy" not in bot.provider.requests[-1].raw


async def test_what_was_said_to_a_member_stays_out_of_the_owners_answer(bot, site):
    ann = await busy_for_ann(bot, site, "Let me look, Ann.")
    owners = await bot.chat.answer("the time?", "owner", "team")
    site.gate.set()
    [anns] = await bot.chat.answers_to(ann)
    assert "the time?" in owners.text and "Let me look" not in owners.text
    assert anns.text.startswith("Let me look, Ann.") and "the time?" not in anns.text


async def test_a_turn_that_ends_while_the_owner_is_answered_ends_for_both(bot):
    bot.provider.default = lambda request: Stall()
    ann = await bot.chat.say("ramble", "ann", "team")
    await bot.provider.wait_for(1)
    owner = await bot.chat.say("you too", "owner", "team")
    bob = await bot.chat.say("apples?", "bob", "team")
    await bot.provider.wait_for(2)
    bot.provider.default = echo
    await bot.chat.say("/stop", "owner", "team")
    assert "apples?" in (await last_answer(bot, bob)).text
    assert [bot.chat.stop_reason(each) for each in (ann, owner)] == ["cancelled"] * 2

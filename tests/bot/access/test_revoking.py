import time

import pytest

from tests.fakes import workflows
from tests.fakes.bot import eventually
from tests.fakes.models.provider import Stall, echo
from tests.fakes.speech import Transcriptions, block, silence


@pytest.mark.parametrize(
    ("place", "identity"),
    [(["member"], "chat:member"), (["ann", "team"], "chat:team"), (["second"], "chat:second")],
)
async def test_revoke_ends_all_that_waits(new_bot, provider, place, identity):
    async with Transcriptions() as endpoint:
        new_bot.write("model.json", new_bot.read("model.json") | endpoint.role())
        new_bot.configure(owners=["chat:owner", "chat:second"])
        bot, provider.default = await new_bot.start(), lambda request: Stall()
        endpoint.gate.clear()
        receipts = [await bot.chat.say("running", *place)]
        await provider.wait_for(1)
        receipts.append(await bot.chat.say("in the inbox", *place))
        receipts.append(await bot.chat.say("", *place, blocks=[block(silence())]))
        receipts.append(await bot.chat.say("held behind it", *place))
        await bot.chat.ask("/new", *place, sent_at=time.time() - 7200)
        assert bot.rows("SELECT count(*) FROM requests") == [(1,)]

        await bot.chat.ask(f"/revoke {identity}")
        endpoint.gate.set()
        provider.default = echo
        for receipt in receipts:
            await bot.chat.answers_to(receipt)
        assert {bot.chat.stop_reason(each) for each in receipts} == {"cancelled"}
        for waiting in ("requests", "voice_notes", "inbox WHERE body IS NOT NULL"):
            assert bot.rows(f"SELECT * FROM {waiting}") == []
        answer = await bot.chat.ask("anything?")
        assert "inbox" not in answer and "held" not in answer and len(provider.requests) == 2
        await bot.close()


async def test_revoking_a_member_leaves_what_others_have_waiting_in_a_group(new_bot, provider):
    async with Transcriptions() as endpoint:
        new_bot.write("model.json", new_bot.read("model.json") | endpoint.role())
        bot = await new_bot.start()
        endpoint.gate.clear()
        await bot.chat.say("mine", "member", "team", blocks=[block(silence())])
        await bot.chat.say("hers", "ann", "team")
        await bot.chat.ask("/revoke chat:member")
        await eventually(lambda: provider.requests)
        assert "mine" not in (await bot.chat.gets("hers", "team")).text
        endpoint.gate.set()
        await bot.close()


async def test_revoking_the_member_whose_turn_runs_leaves_the_messages_behind_it(bot, provider):
    provider.script(Stall())
    provider.default = echo
    running = await bot.chat.say("mine", "member", "team")
    await provider.wait_for(1)
    behind = await bot.chat.say("hers", "ann", "team")
    await bot.chat.ask("/revoke chat:member")
    await bot.chat.answers_to(running)
    assert bot.chat.stop_reason(running) == "cancelled"
    [answer] = await bot.chat.answers_to(behind)
    assert "hers" in answer.text and bot.chat.stop_reason(behind) == "end_turn"


async def test_revoking_a_member_cancels_their_runs_in_a_group_and_no_others(bot, provider):
    provider.default = lambda request: Stall()
    bot.write("graphs/slow.json", workflows.graph({"a": ("agent_loop", {"messages": "work"})}))
    bot.configure(open_to_members={"graphs": ["slow"]})
    theirs, hers = [await workflows.start(bot, "slow", who, "team") for who in ("member", "ann")]
    await bot.chat.ask("/revoke chat:member")
    states = {run.id: run.state.name for run in await bot.parts.runs.listing(None)}
    assert states == {theirs: "CANCELLED", hers: "RUNNING"}

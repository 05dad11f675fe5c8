import pytest

from core.agent.resilience import outages
from tests.fakes.bot import eventually
from tests.fakes.models.provider import Fail
from tests.fakes.workflows import milestone, parsing, start, working


async def test_a_message_waits_with_one_word_through_a_restart_and_goes_on(outage, bot, provider):
    outage.pause(0.01)
    await bot.chat.ask("/bind")
    receipt = await bot.chat.say("plums?", "member")
    await bot.chat.gets("keep trying for up to 6 h", "dm-member")
    await bot.restart()
    await provider.wait_for(len(provider.requests) + 14)
    outage.end()
    word, answer = await bot.chat.answers_to(receipt)
    assert "127.0.0.1" not in word.text and answer.text.count("plums?") == 1
    assert sum("failed to run" in text for text in bot.chat.texts("dm-owner")) == 1


async def test_a_new_message_tries_at_once_and_gets_no_second_word(outage, bot, provider):
    await bot.chat.say("one")
    await bot.chat.gets("keep trying")
    await bot.chat.say("two")
    await eventually(lambda: provider.requests[-2].new_texts[-1].endswith("two"))
    outage.end()
    await bot.chat.ask("three")
    answers = "".join(text for text in bot.chat.texts() if text.startswith("echo"))
    assert [answers.count(f"Owner: {word}") for word in ("one", "two", "three")] == [1, 1, 1]
    assert len(outage.words()) == 1


async def test_a_change_of_the_models_tries_at_once(outage, bot, provider):
    await bot.chat.say("plums?")
    await bot.chat.gets("keep trying")
    outage.end()
    bot.write("model.json", provider.model_json(timeout=99))
    await bot.parts.models.refresh()
    await bot.chat.gets("plums?")


async def test_stop_ends_the_wait(outage, bot):
    receipt = await bot.chat.say("plums?")
    await bot.chat.gets("keep trying")
    await bot.chat.ask("/stop")
    await bot.settled()
    assert bot.chat.stop_reason(receipt) == "cancelled"


async def test_the_wait_ends_at_its_limit_which_counts_across_a_restart(outage, bot):
    bot.configure(limits={"outage_hours": 2})
    await bot.chat.say("plums?")
    await bot.chat.gets("up to 2 h")
    await bot.stop()
    bot.rows("UPDATE sessions SET turn = json_set(turn, '$.outage_since', unixepoch() - 7201)")
    await bot.start()
    await bot.chat.gets("stopped trying after 2 h")
    outage.end()
    assert "plums?" in await bot.chat.ask("and now?")


@pytest.mark.parametrize("status", [400, 401, 402, 404])
async def test_what_waiting_cannot_cure_is_told_at_once(bot, provider, status):
    provider.default = lambda request: Fail(status)
    [told] = await bot.chat.answers_to(await bot.chat.say("plums?"))
    assert told.meta["purrcat.stop"] == "refusal" and "keep trying" not in told.text


async def test_agent_nodes_wait_with_one_word_and_leave_their_slots_to_others(
    new_bot, outage, provider
):
    new_bot.configure(limits={"node_concurrency": 1})
    new_bot.write("graphs/work.json", working())
    new_bot.write("graphs/quick.json", parsing('{"a": 1}'))
    bot = await new_bot.start()
    runs = [await start(bot, "work") for _ in "ab"]
    for _ in ("before a restart", "after it"):
        await eventually(lambda: len(bot.parts.nodes.resting) == 2)
        await milestone(bot.chat, await start(bot, "quick"), ": done")
        await bot.restart()
    await eventually(lambda: len(bot.parts.nodes.resting) == 2)
    outage.end()
    bot.parts.agent.try_model_again()
    for run in runs:
        await milestone(bot.chat, run, ": done")
    assert len(outage.words()) == 1


async def test_sixty_queued_events_reach_the_model_whole_and_once(new_bot, outage, provider):
    feed, seen = new_bot.add_sensor("feed", capabilities={"observe": True}), []
    bot = await new_bot.start()
    await bot.chat.ask("/bind")
    events = [f"event {n}: " + "word " * 600 + "end" for n in range(60)]
    for text in events:
        await feed.say(text, None)
    await bot.chat.gets("Its events are kept")

    def note(request):
        if "replaced by a summary" not in request.new_texts[-1]:
            seen.extend(request.new_texts)
        return "Noted."

    outage.end(note)
    bot.parts.agent.try_model_again()
    await bot.settled()
    assert [str(seen).count(text) for text in events] == [1] * 60


async def test_no_history_is_cut_for_want_of_a_summary_in_an_outage(new_bot, provider, outage):
    new_bot.write("model.json", provider.model_json(max_token=10_000))
    down, provider.default = provider.default, lambda request: "Noted."
    bot = await new_bot.start()
    await bot.chat.ask("first " + "word " * 2000)
    provider.default = down
    receipt = await bot.chat.say("second " + "word " * 3400)
    await bot.chat.gets("keep trying")
    outage.end(lambda request: "Noted.")
    bot.parts.agent.try_model_again()
    await bot.chat.answers_to(receipt)
    assert b"purrcat-summary>" in provider.requests[-1].raw
    assert "no summary could be made" not in str(bot.chat.texts())


async def test_a_flood_behind_a_waiting_turn_does_not_pile_up(outage, bot, monkeypatch):
    monkeypatch.setattr(outages, "_MOST_QUEUED", 100_000)
    first = await bot.chat.say("plums?", "member")
    await bot.chat.gets("keep trying")
    await bot.chat.say("word " * 200_000, "member")
    assert "Your message is kept" in (await bot.chat.answers_to(first))[-1].text

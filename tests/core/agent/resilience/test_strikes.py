import asyncio

import pytest

from core.agent.resilience.strikes import CloseWatch, Suspects
from core.agent.state import TurnState
from core.base.rights import Role
from tests.fakes.bot import eventually
from tests.fakes.models.provider import Say, Stall, echo


async def crash(bot):
    """A stop stores nothing of a turn, so only this file tells it from a kill."""
    await bot.stop()
    bot.write("state/service.json", {})
    await bot.start()


def strikes(bot):
    return bot.rows("SELECT total(turn ->> 'crashes') FROM sessions")[0][0]


@pytest.fixture
def poisoned(bot, monkeypatch):
    """The words that crash a turn."""
    complete, words = bot.parts.models.complete, ["poison"]

    async def crashing(request):
        if any(word in each.text for each in request.transcript.messages for word in words):
            raise RuntimeError("a bug")
        return await complete(request)

    monkeypatch.setattr(bot.parts.models, "complete", crashing)
    return words


async def test_waiting_for_the_model_is_no_strike(bot, provider):
    provider.gate.clear()
    receipt = await bot.chat.say("patient")
    for requests in range(1, 6):
        await provider.wait_for(requests)
        await crash(bot)
    assert strikes(bot) == 0
    provider.gate.set()
    assert "patient" in (await bot.chat.answers_to(receipt))[0].text


async def test_waiting_for_a_person_or_a_command_is_no_strike(bot, provider):
    bot.configure(sandbox="host")
    provider.default = lambda request: Say(calls=[("Bash", {"command": "touch ran; sleep 600"})])
    await bot.chat.say("do it")
    asked = await bot.chat.until(lambda: [each for each in bot.chat.received if each.commands])
    for _ in range(4):
        await crash(bot)
        await eventually(lambda: bot.parts.requests._settled)
    await bot.chat.ask(asked[0].commands[0])
    await eventually((bot.home.root / "agent_vm/ran").exists)
    provider.default = echo
    assert bot.rows("SELECT turn ->> 'crashes', turn ->> 'at_work' FROM sessions") == [(0, 0)]


async def test_a_turn_on_its_last_try_holds_up_no_other(bot, provider, monkeypatch):
    monkeypatch.setattr("core.agent.resilience.strikes._CALM_SECONDS", 0)
    provider.default = lambda request: Stall()
    await bot.chat.say("slow", "member")
    await bot.chat.say("quick")
    await eventually(lambda: bot.rows("SELECT sum(busy) FROM sessions") == [(2,)])
    await bot.stop()
    bot.rows("UPDATE sessions SET turn = json_set(turn, '$.crashes', 2)")
    slow = asyncio.Event()

    async def answer(request):
        if b"slow" in request.raw:
            slow.set()
            return Stall()
        await slow.wait()
        return echo(request)

    provider.default = answer
    await bot.start()
    await bot.chat.gets("quick")


async def test_a_service_that_keeps_dying_early_uses_up_no_last_try(bot, provider):
    provider.gate.clear()
    await bot.chat.say("patient", "member")
    await eventually(lambda: bot.rows("SELECT 1 FROM sessions WHERE busy"))
    await bot.stop()
    bot.rows("UPDATE sessions SET turn = json_set(turn, '$.crashes', 2)")
    asked = len(provider.requests)
    provider.gate.set()
    await bot.start()
    for _ in range(2):
        assert "hello" in await bot.chat.ask("hello")
        await crash(bot)
    assert strikes(bot) == 2 and len(provider.requests) == asked + 2


async def test_turns_with_strikes_are_at_work_one_at_a_time():
    async def save():
        await asyncio.sleep(0)

    suspects, states = Suspects(), [TurnState(0, Role.OWNER, None, crashes=1) for _ in "ab"]
    first, second = (CloseWatch(state, save, suspects) for state in states)
    await first.begin()
    queueing = asyncio.create_task(second.begin())
    await asyncio.sleep(0.01)
    assert [state.at_work for state in states] == [True, False]
    async with first.waiting():
        await queueing
        assert [state.at_work for state in states] == [False, True]
        second.end()


async def test_what_is_set_aside_is_quoted_and_tried_again_once_by_its_sender(bot, poisoned):
    told = await bot.chat.answer("poison *ivy*", "member", "team")
    [button] = told.commands
    assert "> poison \\*ivy\\*" in told.text
    poisoned.clear()
    await bot.restart()
    for place in (("other", "team"), ("member",), ("owner",)):
        assert "Nothing of yours" in await bot.chat.ask(button, *place)
    answers = await asyncio.gather(*(bot.chat.ask(button, "member", "team") for _ in "abc"))
    assert sorted("Member: poison *ivy*" in text for text in answers) == [False, False, True]


async def test_recover_works_when_pasted_after_a_slow_command(bot, poisoned, monkeypatch):
    await bot.chat.ask("poison ivy")
    poisoned.clear()
    gate = asyncio.Event()
    monkeypatch.setattr(bot.parts.mcp, "refresh", gate.wait)
    await bot.chat.say("/mcp\n/recover")
    gate.set()
    await bot.chat.gets("Owner: poison ivy")


async def test_an_event_that_is_tried_again_has_no_more_rights_than_before(new_bot, monkeypatch):
    feed = new_bot.add_sensor("feed", capabilities={"observe": True})
    bot = await new_bot.start()
    await bot.chat.ask("/bind")
    with monkeypatch.context() as patch:
        patch.setattr(bot.parts.models, "complete", None)
        await feed.say("storm warning", None)
        [button] = (await bot.chat.gets("> storm warning")).commands
    assert "Nothing of yours" in await bot.chat.ask(button, "member")
    await bot.chat.ask(button)
    await bot.chat.gets('<purrcat-event source="feed"')
    roles = bot.rows("SELECT turn ->> 'role' FROM sessions WHERE turn IS NOT NULL")
    assert roles == [(Role.EVENT,)]

import asyncio
import re

import pytest

from tests.fakes.models.provider import Say


async def invitation(bot, kind=""):
    return re.search(r"/pair [\w-]+", await bot.chat.ask(f"/invite {kind}"))[0]


async def test_a_stranger_gets_one_notice_and_costs_no_model_call(bot, provider):
    for text in ("hello", "/help", "/invite owner"):
        assert not (await bot.chat.say(text, "eve"))["accepted"]
        await bot.restart()
    await bot.settled()
    assert bot.chat.texts() == ["I do not know you yet. If you have a code, send `/pair CODE`."]
    assert provider.requests == []


async def test_a_code_works_once_however_it_is_typed(bot):
    pair = await invitation(bot)
    assert "Paired" in await bot.chat.ask(pair.lower().replace("-", " ").replace("/", "／"), "ann")
    assert "wrong, used or expired" in await bot.chat.ask(pair, "eve")
    assert bot.read("settings.json")["members"] == ["chat:member", "chat:ann"]
    assert "echo" in await bot.chat.ask("hi", "ann")
    assert "Only the owner" in await bot.chat.ask("/users", "ann")
    await bot.chat.gets("Ann `chat:ann` has paired as a member", "dm-owner")


async def test_two_who_race_for_a_code_do_not_both_get_in(bot):
    pair = await invitation(bot, "owner")
    answers = await asyncio.gather(*(bot.chat.ask(pair, who) for who in ("ann", "eve")))
    assert sum("Paired" in answer for answer in answers) == 1
    assert len(bot.read("settings.json")["owners"]) == 2


async def test_a_code_expires(bot):
    bot.configure(limits={"pairing_code_seconds": 0.001})
    pair = await invitation(bot)
    await asyncio.sleep(0.01)
    assert "wrong, used or expired" in await bot.chat.ask(pair, "ann")


async def test_guessing_is_limited_for_each_person_and_in_all(bot):
    pair = await invitation(bot)
    for guess in range(5):
        await bot.chat.ask(f"/pair AAAA-000{guess}", "eve")
    assert "Too many codes" in (await bot.chat.say(pair, "eve"))["reason"]
    for number in range(95):
        await bot.chat.say("/pair AAAA-0000", f"eve{number}")
    assert "Too many codes" in (await bot.chat.say(pair, "eve-again"))["reason"]


async def test_a_group_is_served_once_an_owner_allows_it_and_only_when_addressed(bot, provider):
    assert not (await bot.chat.say("hi", "ann", "club"))["accepted"]
    assert not (await bot.chat.say("/allow", "member", "club"))["accepted"]
    assert "Everyone in this group" in await bot.chat.ask(
        "/allow", "owner", "club", mentioned=False
    )
    bot.chat.received.clear()
    for overheard in ("just chatting", "/weather today"):
        assert (await bot.chat.say(overheard, "ann", "club", mentioned=False))["accepted"]
    assert "Ann: hi" in await bot.chat.ask("hi", "ann", "club")
    assert len(provider.requests) == len(bot.chat.received) == 1
    assert not (await bot.chat.say("hi", "ann"))["accepted"]

    await bot.chat.ask("/revoke", "owner", "club")
    assert not (await bot.chat.say("hi", "ann", "club"))["accepted"]


async def test_each_chat_and_thread_has_its_own_history(bot, provider):
    places = [("owner",), ("member",), ("member", "team")]
    for number, place in enumerate(places):
        await bot.chat.ask(f"secret-{number}", *place)
    answer = await bot.chat.answer("secret-3", "member", "team", thread_id="t1")
    assert [request.raw.count(b"secret-") for request in provider.requests] == [1, 1, 1, 1]
    assert answer.meta["purrcat.target"]["thread_id"] == "t1"
    await bot.chat.ask("more", "ann", "team", thread_id="t1")
    assert b"secret-3" in provider.requests[-1].raw


@pytest.mark.parametrize("place", [("member",), ("owner", "team")])
async def test_the_owners_memory_and_files_stay_out_of_other_chats(bot, provider, place):
    bot.write("core/MEMORY.md", "The safe opens with 4711.")
    bot.write("agent_vm/diary.txt", "The safe opens with 4711.")
    provider.script(
        Say(calls=[("Memo", {"action": "add", "memo_data": {"cognition": "safe: 4711"}})])
    )
    await bot.chat.ask("remember that the safe opens with 4711")
    assert "4711" in await bot.chat.ask("/memory safe")

    searches = [
        ("Memo", {"action": "search", "query": "safe"}),
        ("Search", {"route": "memory", "query": "safe"}),
        ("FileSystem", {"action": "read", "path": "diary.txt"}),
        ("FileSystem", {"action": "read", "path": str(bot.home.root / "agent_vm/diary.txt")}),
        ("Bash", {"command": f"cat diary.txt {bot.home.root}/core/MEMORY.md; env"}),
    ]
    provider.script(Say(calls=searches))
    await bot.chat.ask("how does the safe open?", *place)
    assert b"4711" not in provider.requests[-1].raw
    assert "4711" not in await bot.chat.ask("/memory safe", *place)


async def test_revoking_ends_the_persons_turn_and_access(bot, provider):
    provider.gate.clear()
    receipt = await bot.chat.say("a long job", "member")
    assert (await bot.chat.answer("/revoke")).commands == [
        "/revoke chat:member",
        "/revoke chat:team",
    ]
    assert "no longer has access" in await bot.chat.ask("/revoke Member")
    assert await bot.chat.answers_to(receipt) == []
    assert not (await bot.chat.say("hello?", "member"))["accepted"]
    assert "cannot revoke the account" in await bot.chat.ask("/revoke chat:owner")


async def test_a_member_who_floods_is_told_once_and_can_still_stop(bot):
    bot.configure(limits={"member_messages_per_minute": 3})
    accepted = [(await bot.chat.say("/usage", "member"))["accepted"] for _ in range(6)]
    assert accepted == [True] * 3 + [False] * 3
    assert "Nothing is running" in await bot.chat.ask("/stop", "member")
    assert sum("more than 3 messages" in text for text in bot.chat.texts()) == 1


async def test_a_sensor_that_names_nobody_is_a_member_until_it_is_trusted(new_bot, provider):
    mic = new_bot.add_sensor("mic")
    bot = await new_bot.start()
    await bot.chat.ask("the plum is ripe")
    assert "Only the owner" in await mic.ask("/users", None)
    await mic.ask("what is ripe?", None)
    assert b"plum" not in provider.requests[-1].raw

    await bot.chat.ask("/sensor trust mic")
    await bot.restart()
    await mic.ask("what is ripe?", None)
    assert b"plum" in provider.requests[-1].raw
    assert not (await mic.say("me too", "eve"))["accepted"]


async def test_in_a_group_people_without_names_can_be_told_apart(bot, provider):
    for sender in ("ann", "bob", "ann"):
        await bot.chat.ask("hi", sender, "team", sender_name="")
    ann, bob, again = (request.new_texts[0].partition("] ")[2] for request in provider.requests)
    assert ann == again != bob


async def test_a_command_for_another_bot_is_left_to_it(bot):
    await bot.chat.say("@OtherBot /new", "ann", "team", mentioned=False)
    assert "New session" in await bot.chat.ask("@PurrCat /new", "ann", "team")
    assert len(bot.chat.received) == 1


@pytest.mark.parametrize("slip", ["empty", "move"])
async def test_an_emptied_or_moved_settings_file_locks_nobody_out(bot, slip):
    await bot.chat.ask("/bind")
    path = bot.home.root / "settings.json"
    path.write_text("") if slip == "empty" else path.unlink()
    assert "echo" in await bot.chat.ask("still there?")
    await bot.chat.gets("settings.json: it is empty or gone")
    pair = await invitation(bot)
    assert "settings.json" not in await bot.chat.ask(pair, "ann")
